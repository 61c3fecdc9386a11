//! The journal: acknowledged states of carts that the tables may lack.

mod listing;
mod row;
mod trim;

use std::time::Instant;

pub use self::listing::Listing;
pub use self::trim::trim;

use self::row::Entry;
use crate::cache::{InTables, Seen};
use crate::metrics::METRICS;
use crate::runs::runs_of;
use crate::store::{Store, StoreError};

/// An entry is the whole cart, so past this size it costs less to store the lines that changed.
const LARGEST_CART_BYTES: usize = 128 << 10;
/// Before compression.
const ROW_BYTES: usize = 1 << 20;

pub fn fits_journal(seen: &Seen) -> bool {
    seen.in_tables == InTables::All || seen.cart().bytes() <= LARGEST_CART_BYTES
}

/// A cart that the tables have needs no entry. It still has to pass the fence, or it could be from a deposed Redis.
pub async fn append(store: &Store, batch: &[&Seen], revision: u64) -> Result<(), StoreError> {
    let entry = |seen: &&Seen| match seen.in_tables {
        InTables::All => None,
        InTables::Only(note) => Some(Entry::new(&seen.cached, note)),
    };
    let entries: Vec<_> = batch.iter().filter_map(entry).collect();
    if entries.is_empty() { store.pass_fence(revision).await } else { append_entries(store, &entries, revision).await }
}

async fn append_entries(store: &Store, entries: &[Entry], revision: u64) -> Result<(), StoreError> {
    for entries in runs_of(entries, ROW_BYTES, Entry::bytes) {
        let started = Instant::now();
        store.append(row::encode(entries), revision).await?;
        METRICS.journal_carts.observe(entries.len() as f64);
        METRICS.journal_append_duration_seconds.observe(started.elapsed().as_secs_f64());
    }
    Ok(())
}
