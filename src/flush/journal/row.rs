//! What a row of the journal holds, in MessagePack: its entries, compressed with Zstandard, and a label for each.
//!
//! An entry is one state of one cart, as the text of its hash, so that no entry depends on another. It leaves out
//! only the idempotency keys that the tables are known to have.

use std::cell::RefCell;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize};
use zstd::bulk::Compressor;

use crate::cache::{CachedCart, StoredNote};
use crate::cart::{Markers, Stamp, UserId};
use crate::store::JournalRow;

/// Says what an entry is of. It is cheap to read, and outlasts damage to the entries.
#[derive(Serialize, Deserialize)]
pub struct Label {
    #[serde(deserialize_with = "stored_id")]
    pub user: UserId,
    pub stamp: Stamp,
    pub generation: u64,
    pub bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(deserialize_with = "stored_id")]
    pub user: UserId,
    pub stamp: Stamp,
    /// The cart's older keys are those in its row.
    pub lacks_stored_keys: bool,
    text: String,
}

impl Entry {
    pub fn new(cached: &CachedCart, stored: StoredNote) -> Self {
        let cart = &cached.cart;
        let keys = cart.markers.keys.newest(cart.markers.key_count().saturating_sub(stored.key_count) as usize);
        let lacks_stored_keys = keys.count() < cart.markers.keys.count();
        let text = cached.to_text(&Markers { keys, ..cart.markers.clone() });
        Self { user: cart.user_id.clone(), stamp: cart.stamp, lacks_stored_keys, text }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn label(&self) -> Label {
        let generation = CachedCart::head_in(&self.text).map_or(0, |head| head.generation.number);
        Label { user: self.user.clone(), stamp: self.stamp, generation, bytes: self.bytes() }
    }

    /// `None` if it is damaged.
    pub fn cached_cart(&self) -> Option<CachedCart> {
        CachedCart::from_text(&self.user, self.text.as_bytes()).ok()
    }
}

/// An id's own `Deserialize` is for the JSON of requests.
fn stored_id<'de, D: Deserializer<'de>>(text: D) -> Result<UserId, D::Error> {
    CompactString::deserialize(text).map(UserId::stored)
}

pub fn encode(entries: &[Entry]) -> JournalRow {
    thread_local! {
        /// Setting one up costs as much as compressing a row.
        static COMPRESSOR: RefCell<Compressor<'static>> = {
            let mut compressor = Compressor::new(1).expect("the quickest of the ordinary levels");
            compressor.include_checksum(true).expect("a valid option");
            compressor.into()
        };
    }
    let labels: Vec<_> = entries.iter().map(Entry::label).collect();
    let packed = rmp_serde::to_vec(entries).expect("plain data");
    JournalRow {
        users: rmp_serde::to_vec(&labels).expect("plain data"),
        entries: COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&packed)).expect("it is in memory"),
    }
}

pub fn decode_labels(users: &[u8]) -> Option<Vec<Label>> {
    rmp_serde::from_slice(users).ok()
}

pub fn decode_entries(entries: &[u8]) -> Option<Vec<Entry>> {
    rmp_serde::from_slice(&zstd::decode_all(entries).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::Cart;
    use crate::cart::examples::random_history;
    use crate::fence::Generation;

    fn entry(cart: &Cart, stored: StoredNote) -> Entry {
        Entry::new(&CachedCart::in_generation(cart.clone(), Generation::new("0123456789ab", 7)), stored)
    }

    #[test]
    fn a_row_gives_back_its_carts_and_says_what_they_are() {
        let history = random_history(6, 300);
        let row = encode(&history.iter().map(|cart| entry(cart, StoredNote::default())).collect::<Vec<_>>());
        let labels = decode_labels(&row.users).unwrap();
        assert!(
            labels.iter().map(|label| (label.stamp, label.generation)).eq(history.iter().map(|cart| (cart.stamp, 7)))
        );
        assert!(
            decode_entries(&row.entries).unwrap().iter().map(|entry| entry.cached_cart().unwrap().cart).eq(history)
        );
        assert!(decode_entries(b"not a row").is_none());
    }

    #[test]
    fn an_entry_and_any_stored_state_since_its_note_have_all_the_keys() {
        for states in random_history(7, 600).windows(9) {
            let entry = entry(&states[8], StoredNote::of(&states[0]));
            let keys = entry.cached_cart().unwrap().cart.markers.keys;
            assert!(keys.count() <= 8);
            for stored in states {
                let whole = if entry.lacks_stored_keys { stored.markers.keys.followed_by(&keys) } else { keys.clone() };
                assert_eq!(whole, states[8].markers.keys);
            }
        }
    }
}
