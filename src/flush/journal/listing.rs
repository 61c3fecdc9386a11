//! Finds the carts whose latest state only the journal has, and reads them in pages that are bounded in bytes.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};

use super::row::{self, Label};
use crate::cache::CachedCart;
use crate::cart::UserId;
use crate::fence::Generation;
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::View;

/// A recovery has several pages under way, and its heartbeat waits behind them.
const PAGE_BYTES: usize = 1 << 20;
/// What a cart takes in memory besides its text.
const CART_BYTES: usize = 2 << 10;

/// A cart's latest entry.
pub struct Latest {
    pub label: Label,
    row_id: u64,
    row_bytes: usize,
}

#[derive(Default)]
pub struct Listing {
    /// Only those that are later than the tables.
    pub latest: HashMap<UserId, Latest>,
    /// Every row that was understood.
    pub row_ids: Vec<u64>,
}

impl Listing {
    /// Of the rows that are at least so old.
    pub async fn read(view: &mut View, age: Duration, wants: impl Fn(&UserId) -> bool) -> Result<Self, Unavailable> {
        let mut listing = Self::default();
        let mut after = 0;
        while let rows @ [.., (last_id, ..)] = &view.list_journal(after, age).await?[..] {
            after = *last_id;
            for &(row_id, row_bytes, ref users) in rows {
                let labels = match users.as_deref().and_then(row::decode_labels) {
                    None => labels_from_entries(view, row_id).await?,
                    labels => labels,
                };
                listing.row_ids.extend(labels.is_some().then_some(row_id));
                for label in labels.into_iter().flatten().filter(|label| wants(&label.user)) {
                    if listing.latest.get(&label.user).is_none_or(|latest| latest.label.stamp < label.stamp) {
                        listing.latest.insert(label.user.clone(), Latest { label, row_id, row_bytes });
                    }
                }
            }
        }
        let mut users: Vec<_> = listing.latest.keys().collect();
        users.sort_unstable();
        let stored = view.stored_carts(&users).await?;
        listing.latest.retain(|user, latest| latest.label.stamp > stored.get(user).map_or(0, |cart| cart.stamp));
        Ok(listing)
    }

    /// The cart of each latest entry, a page at a time.
    pub fn carts<'a>(&'a self, view: &'a mut View) -> BoxStream<'a, Result<Vec<CachedCart>, Unavailable>> {
        Box::pin(stream::try_unfold((view, self.pages()), |(view, mut pages)| async move {
            let Some(page) = pages.pop_front() else { return Ok(None) };
            Ok(Some((Self::read_page(view, &page).await?, (view, pages))))
        }))
    }

    /// A page takes whole rows, so that none is read twice.
    fn pages(&self) -> VecDeque<Vec<&Latest>> {
        let mut entries: Vec<_> = self.latest.values().collect();
        entries.sort_unstable_by_key(|latest| latest.row_id);
        let rows: Vec<_> = entries.chunk_by(|a, b| a.row_id == b.row_id).collect();
        let cart_bytes = |latest: &&Latest| CART_BYTES + latest.label.bytes;
        let bytes = |row: &&[&Latest]| row[0].row_bytes + row.iter().map(cart_bytes).sum::<usize>();
        runs_of(&rows, PAGE_BYTES, bytes).map(<[_]>::concat).collect()
    }

    /// The page's carts, with the keys that their entries left out. One whose entry is damaged is `lost`.
    async fn read_page(view: &mut View, page: &[&Latest]) -> Result<Vec<CachedCart>, Unavailable> {
        let stamps: HashMap<_, _> = page.iter().map(|latest| (&latest.label.user, latest.label.stamp)).collect();
        let mut row_ids: Vec<_> = page.iter().map(|latest| latest.row_id).collect();
        row_ids.dedup();
        let mut read = HashMap::with_capacity(page.len());
        for entries in view.read_journal(&row_ids).await? {
            let entries = row::decode_entries(&entries).into_iter().flatten();
            for entry in entries.filter(|entry| stamps.get(&entry.user) == Some(&entry.stamp)) {
                read.extend(entry.cached_cart().map(|cached| (entry.user, (cached, entry.lacks_stored_keys))));
            }
        }

        let needs_row = |user| read.get(user).is_none_or(|&(_, lacks_stored_keys)| lacks_stored_keys);
        let users: Vec<_> = stamps.into_keys().filter(|&user| needs_row(user)).collect();
        let mut stored = view.load_without_lines(&users).await?;
        let mut carts = Vec::with_capacity(page.len());
        for Latest { label, .. } in page {
            let stored = stored.remove(&label.user).map(|loaded| loaded.cart);
            carts.extend(match (read.remove(&label.user), stored) {
                (Some((mut cached, _)), Some(stored)) => {
                    cached.cart.markers.keys = stored.markers.keys.followed_by(&cached.cart.markers.keys);
                    Some(cached)
                }
                (Some((cached, _)), None) => Some(cached),
                (None, stored) => {
                    let generation = Generation::numbered(label.generation);
                    stored.map(|stored| CachedCart::lost(stored, label.stamp, generation))
                }
            });
        }
        Ok(carts)
    }
}

/// For a row of schema 2, or one whose labels are damaged.
async fn labels_from_entries(view: &mut View, row_id: u64) -> Result<Option<Vec<Label>>, Unavailable> {
    let entries = view.read_journal(&[row_id]).await?.pop().and_then(|entries| row::decode_entries(&entries));
    if entries.is_none() {
        tracing::error!(row_id, "a row of cartback_journal is damaged beyond telling whose writes it held: delete it");
    }
    Ok(entries.map(|entries| entries.iter().map(row::Entry::label).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_on_one_page_and_pages_stay_small() {
        let entry = |number: u64| {
            let label = Label { user: UserId::stored(number.to_string()), stamp: 1, generation: 1, bytes: 2000 };
            (label.user.clone(), Latest { label, row_id: number / 100, row_bytes: 100_000 })
        };
        let listing = Listing { latest: (0..1000).map(entry).collect(), row_ids: Vec::new() };

        let pages = listing.pages();

        assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [300, 300, 300, 100]);
        assert!(pages.iter().flatten().is_sorted_by_key(|latest| latest.row_id));
    }
}
