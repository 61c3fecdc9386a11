//! Flushes that no request waits for: the loop, `cartback flush` and `cartback resync`.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;

use super::journal::trim;
use super::{Flusher, Tally};
use crate::fence::Shard;
use crate::outage::Unavailable;
use crate::retry::repeat;
use crate::store::StoreError;

const CARTS_PER_ROUND: usize = 2048;
/// For when throughput matters more than the requests beside it.
const HURRIED: usize = 2;
/// How many changes of the fence a trim starts over for.
const TRIM_ATTEMPTS: usize = 10;

impl Flusher {
    /// Stores each cart once it has been dirty for `interval`, and trims the journal behind that. Never returns.
    pub async fn run(self, interval: Duration) {
        let pause = (interval / 8).clamp(Duration::from_millis(5), Duration::from_millis(500));
        let trim_pause = interval.clamp(Duration::from_millis(100), Duration::from_secs(5));
        let flush_every_primary = || {
            let primaries = self.cache.shards_by_primary().into_iter();
            join_all(primaries.map(|(_, shards)| self.flush_due(shards, interval)).collect::<Vec<_>>())
        };
        tokio::join!(
            repeat(pause, flush_every_primary),
            repeat(trim_pause, || trim(&self.store, 2 * interval)),
            repeat(Duration::from_millis(500), || self.finish_resync_if_due()),
        );
    }

    async fn flush_due(&self, shards: Vec<Shard>, age: Duration) -> Result<(), Unavailable> {
        let limit = CARTS_PER_ROUND / shards.len();
        let mut in_flight = 1;
        loop {
            let due = self.cache.scripts.claim(&self.cache.fence.get(), &shards, age, limit).await;
            // Apart, so that a cart known to fail does not get the others split up again.
            let (waiting, failing) = tokio::join!(self.flush(due.waiting, in_flight), self.flush(due.failing, 1));
            if !due.more || waiting.is_err() || failing.is_err() {
                self.cache.scripts.claim(&self.cache.fence.get(), &due.shards, age, 0).await;
                return waiting.and(failing).map(drop);
            }
            in_flight = HURRIED;
        }
    }

    /// Stores every cart that is dirty now, whoever has claimed its shard, and then trims the whole journal.
    pub async fn drain(&self, progress: impl Fn(Tally)) -> Result<Tally, Unavailable> {
        self.recovery.ensure_all_sealed().await?;
        let shards: Vec<_> = Shard::all().collect();
        let mut pages = pin!(self.cache.scripts.list_marks(&shards));
        let mut tally = Tally::default();
        while let Some(users) = pages.try_next().await? {
            tally += self.flush(users, HURRIED).await?;
            progress(tally);
        }
        for _ in 0..TRIM_ATTEMPTS {
            match trim(&self.store, Duration::ZERO).await {
                Err(StoreError::Fenced | StoreError::Collided | StoreError::Locked) => {}
                stored_carts => {
                    tally.stored_carts += stored_carts?;
                    return Ok(tally);
                }
            }
        }
        Err(Unavailable::Unconfirmed)
    }

    /// While a resync is due, a recovery makes every cached cart dirty. So this has only to store them, and end it.
    pub async fn finish_resync(&self, progress: impl Fn(Tally)) -> Result<Tally, Unavailable> {
        let due = self.cache.fence.get().resync_due.unwrap_or_default();
        let tally = self.drain(progress).await?;
        self.store.finish_resync(due).await?;
        Ok(tally)
    }

    async fn finish_resync_if_due(&self) -> Result<(), Unavailable> {
        if self.cache.fence.get().resync_due.is_some() {
            let tally = self.finish_resync(|_| {}).await?;
            tracing::info!(stored = tally.stored_carts, failed = tally.failed_carts, "the resync is done");
            self.recovery.ensure_all_sealed().await?;
        }
        Ok(())
    }
}
