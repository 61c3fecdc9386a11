//! Copies carts from Redis to MySQL: read, [`Flusher::save`], [`Cache::clean`]. Background
//! flushes, `sync`, checkout and `mysql` ack all take these steps.
//!
//! We commit first and mark clean second, so a crash in between costs a repeated flush,
//! which the version guard makes harmless.

mod background;
mod committer;

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

pub use self::background::Tally;
pub use self::committer::Committer;

use crate::batcher::take_until_full;
use crate::cache::{Cache, Flushed, Found};
use crate::metrics::METRICS;
use crate::store::{Candidate, Store, StoreError, Verdict};

/// A transaction takes no more carts once they are this large.
const TRANSACTION_BYTES: usize = 4 << 20;
const COLLISION_RETRIES: usize = 3;
/// A lock wait costs a second at each level of splitting, so the levels are few and wide.
const SPLIT_INTO: usize = 8;

/// A cart that both servers are done with.
#[derive(Clone)]
struct Outcome {
    flushed: Flushed,
    verdict: Verdict,
    /// Later reads are sure to show what was stored.
    confirmed: bool,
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

    /// Users must differ. After an error a cart stays dirty.
    async fn save_and_clean(&self, batch: &[Found]) -> Vec<Result<Outcome, StoreError>> {
        let saved = self.save(batch).await;
        let mut confirmations = self.cache.clean(saved.iter().flatten().map(|(flushed, _)| flushed)).await.into_iter();
        let mut outcome = |(flushed, verdict)| {
            Ok(Outcome { flushed, verdict, confirmed: confirmations.next().expect("one for each saved cart")? })
        };
        saved.into_iter().map(|saved| outcome(saved?)).collect()
    }

    async fn save(&self, batch: &[Found]) -> Vec<Result<(Flushed, Verdict), StoreError>> {
        let carts = batch.iter().filter_map(|found| {
            let (cached, before) = (found.cached.as_ref()?, found.before.as_ref());
            Some(Candidate {
                record: &cached.record,
                load: cached.load,
                before: before.map(|before| &before.record.cart),
            })
        });
        let carts: Vec<_> = carts.collect();
        let mut verdicts = Vec::with_capacity(carts.len());
        while verdicts.len() < carts.len() {
            let fitting =
                take_until_full(carts[verdicts.len()..].iter().copied(), TRANSACTION_BYTES, |cart| cart.record.size());
            verdicts.extend(self.save_or_split(&fitting).await);
        }

        let mut verdicts = verdicts.into_iter();
        let saved = |Found { user, cached, read_at, .. }: &Found| {
            let gone = Flushed { user: user.clone(), token: 0, stored: None, read_at: *read_at };
            // Redis no longer holds the cart, so only its dirty mark is left to clear.
            let Some(cached) = cached else { return Ok((gone, Verdict::Current)) };
            let (token, verdict) = (cached.load.token, verdicts.next().expect("one for each cart")?);
            match verdict {
                Verdict::Busy => Err(StoreError::Collided),
                Verdict::Beaten => {
                    METRICS.dropped_carts.inc();
                    tracing::warn!(%user, "dropped a cached cart: MySQL holds a newer one from another load");
                    Ok((Flushed { token, ..gone }, verdict))
                }
                _ => Ok((Flushed { token, stored: Some(cached.record.cart.version), ..gone }, verdict)),
            }
        };
        batch.iter().map(saved).collect()
    }

    /// Splits a batch that fails for its content, so that one cart holds up no other.
    fn save_or_split<'a>(&'a self, carts: &'a [Candidate<'a>]) -> BoxFuture<'a, Vec<Result<Verdict, StoreError>>> {
        async move {
            match self.save_together(carts).await {
                Ok(verdicts) => verdicts.into_iter().map(Ok).collect(),
                Err(error) if carts.len() == 1 || matches!(error, StoreError::Unavailable(_)) => {
                    vec![Err(error); carts.len()]
                }
                Err(_) => {
                    let parts = carts.chunks(carts.len().div_ceil(SPLIT_INTO)).map(|part| self.save_or_split(part));
                    join_all(parts.collect::<Vec<_>>()).await.concat()
                }
            }
        }
        .boxed()
    }

    async fn save_together(&self, carts: &[Candidate<'_>]) -> Result<Vec<Verdict>, StoreError> {
        let started = Instant::now();
        let mut saved = self.store.save(carts).await;
        for _ in 0..COLLISION_RETRIES {
            if matches!(saved, Err(StoreError::Collided)) {
                saved = self.store.save(carts).await;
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
    tokio::time::sleep(Duration::from_millis(rand::random_range(1..=longest_ms))).await;
}
