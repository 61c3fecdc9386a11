//! Copies carts from Redis to MySQL. Background flushes, `sync`, checkout and `mysql` ack all
//! come through [`Flusher::flush`].
//!
//! We commit first and mark clean second, so a crash in between costs a repeated flush,
//! which the version guard makes harmless.

mod background;
mod committer;

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

pub use self::background::Tally;
pub use self::committer::Committer;

use crate::cache::{Cache, Cached, Flushed, Found};
use crate::cart::{UserId, Version};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::store::{Store, StoreError, Verdict};

const COLLISION_RETRIES: usize = 3;
/// A lock wait costs a second at each level of splitting, so the levels are few and wide.
const SPLIT_INTO: usize = 8;

/// What became of one cart.
#[derive(Clone, Debug)]
pub enum Outcome {
    Stored {
        token: u64,
        version: Version,
        /// Whether this flush wrote it, and did not find it there.
        written: bool,
        /// Whether every later read is sure to show it.
        confirmed: bool,
    },
    /// Redis does not hold the cart, or held a copy that had to be dropped.
    Gone,
    /// The cart stays dirty.
    Failed(StoreError),
}

#[derive(Clone)]
pub struct Flusher {
    cache: Cache,
    store: Store,
}

impl Flusher {
    pub fn new(cache: Cache, store: Store) -> Self {
        Self { cache, store }
    }

    /// Stores the carts as Redis holds them now. Users must differ.
    pub async fn flush(&self, users: &[UserId]) -> Vec<Outcome> {
        let mut outcomes = vec![Outcome::Gone; users.len()];
        let mut unread: Vec<_> = (0..users.len()).collect();
        // Redis returns only so many bytes at a time, which also bounds each transaction.
        while !unread.is_empty() {
            let asked: Vec<_> = unread.iter().map(|&index| users[index].clone()).collect();
            let answers = self.cache.read_some(&asked).await;
            let (mut indexes, mut batch) = (Vec::new(), Vec::new());
            for ((index, user), answer) in std::mem::take(&mut unread).into_iter().zip(asked).zip(answers) {
                match answer {
                    None => unread.push(index),
                    Some(Err(error)) => outcomes[index] = Outcome::Failed(error.into()),
                    Some(Ok(found)) => {
                        indexes.push(index);
                        batch.push((user, found));
                    }
                }
            }
            for (index, outcome) in indexes.into_iter().zip(self.store_and_clean(batch).await) {
                outcomes[index] = outcome;
            }
        }
        outcomes
    }

    async fn store_and_clean(&self, batch: Vec<(UserId, Found)>) -> Vec<Outcome> {
        let carts: Vec<_> = batch.iter().filter_map(|(_, found)| found.cached.as_ref()).collect();
        let mut verdicts = self.save(&carts).await.into_iter();

        let mut outcomes = Vec::with_capacity(batch.len());
        let mut flushed = Vec::with_capacity(batch.len());
        for (user, Found { cached, read_at }) in batch {
            let (token, version) =
                cached.as_ref().map_or((0, 0), |cached| (cached.load.token, cached.record.cart.version));
            let outcome = match cached.and_then(|_| verdicts.next()) {
                None => Outcome::Gone,
                Some(Err(error)) => Outcome::Failed(error),
                Some(Ok(Verdict::Busy)) => Outcome::Failed(StoreError::Collided),
                Some(Ok(Verdict::Beaten)) => {
                    METRICS.dropped_carts.inc();
                    tracing::warn!(%user, "dropped a cached cart: MySQL holds a newer one from another load");
                    Outcome::Gone
                }
                Some(Ok(verdict)) => {
                    Outcome::Stored { token, version, written: verdict == Verdict::Written, confirmed: false }
                }
            };
            match outcome {
                Outcome::Stored { .. } => flushed.push(Flushed { user, token, stored: Some(version), read_at }),
                Outcome::Gone => flushed.push(Flushed { user, token, stored: None, read_at }),
                Outcome::Failed(_) => {}
            }
            outcomes.push(outcome);
        }

        let settled = outcomes.iter_mut().filter(|outcome| !matches!(outcome, Outcome::Failed(_)));
        for (outcome, cleaned) in settled.zip(self.cache.clean(&flushed).await) {
            match (cleaned, &mut *outcome) {
                (Err(error), _) => *outcome = Outcome::Failed(error.into()),
                (Ok(cleaned), Outcome::Stored { confirmed, .. }) => *confirmed = cleaned,
                (Ok(_), _) => {}
            }
        }
        outcomes
    }

    /// Splits a batch that fails for its content, so that one cart holds up no other.
    fn save<'a>(&'a self, carts: &'a [&Cached]) -> BoxFuture<'a, Vec<Result<Verdict, StoreError>>> {
        async move {
            if carts.is_empty() {
                return Vec::new();
            }
            match self.save_together(carts).await {
                Ok(verdicts) => verdicts.into_iter().map(Ok).collect(),
                Err(error) if carts.len() == 1 || matches!(error, StoreError::Unavailable(_)) => {
                    vec![Err(error); carts.len()]
                }
                Err(_) => {
                    let parts = carts.chunks(carts.len().div_ceil(SPLIT_INTO)).map(|part| self.save(part));
                    join_all(parts.collect::<Vec<_>>()).await.concat()
                }
            }
        }
        .boxed()
    }

    async fn save_together(&self, carts: &[&Cached]) -> Result<Vec<Verdict>, StoreError> {
        let carts: Vec<_> = carts.iter().map(|cached| (&cached.record, cached.load)).collect();
        let started = Instant::now();
        let mut saved = self.store.save(&carts).await;
        for _ in 0..COLLISION_RETRIES {
            if matches!(saved, Err(StoreError::Collided)) {
                saved = self.store.save(&carts).await;
            }
        }
        METRICS.flush_carts.observe(carts.len() as f64);
        METRICS.flush_duration_seconds.observe(started.elapsed().as_secs_f64());
        METRICS.flush_failures.inc_by(saved.is_err().into());
        saved
    }
}

/// Waits a little longer each time, and not in step with whoever we collided with.
pub async fn back_off(attempt: u32) {
    let longest_ms = 2_u64.pow(attempt.min(6)) + 1;
    tokio::time::sleep(std::time::Duration::from_millis(rand::random_range(1..=longest_ms))).await;
}

impl Outcome {
    fn unavailable(&self) -> Option<&Unavailable> {
        match self {
            Self::Failed(StoreError::Unavailable(error)) => Some(error),
            _ => None,
        }
    }
}
