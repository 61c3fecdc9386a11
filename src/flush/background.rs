//! Flushes that no request waits for: the loop, `cartback flush` and `cartback resync`.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Flusher, back_off};
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::store::{StoreError, Verdict};

/// Requests wait while Redis reads and cleans a batch, so batches are small.
const CARTS_PER_TRANSACTION: usize = 256;
const TRANSACTIONS_IN_FLIGHT: usize = 2;
/// A round for when throughput matters more than the requests beside it.
const LARGE_ROUND: usize = 8 * CARTS_PER_TRANSACTION;
/// How long we keep trying a cart whose row someone else holds, before we report it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Tally {
    /// Carts that this flush wrote to MySQL.
    pub stored_carts: u64,
    /// Carts that needed no write, usually because another flusher was quicker.
    pub current_carts: u64,
    #[serde(skip)]
    pub failed_carts: u64,
}

impl Tally {
    pub fn total(&self) -> u64 {
        self.stored_carts + self.current_carts + self.failed_carts
    }
}

impl Flusher {
    /// Stores each cart once it has been dirty for `interval`. Never returns.
    pub async fn run(self, interval: Duration) {
        let pause = (interval / 8).clamp(Duration::from_millis(5), Duration::from_millis(500));
        loop {
            // Outages are logged by the monitor, and a panic by its hook. The carts stay dirty.
            let _ = AssertUnwindSafe(self.flush_due(interval)).catch_unwind().await;
            tokio::time::sleep(pause).await;
        }
    }

    async fn flush_due(&self, age: Duration) -> Result<(), Unavailable> {
        let started = Instant::now();
        loop {
            let behind = started.elapsed() > age / 2;
            let claimed = self.cache.claim(age, if behind { LARGE_ROUND } else { CARTS_PER_TRANSACTION }).await;
            // Apart, so that a cart known to fail does not get the others split up again.
            let (mut tally, mut retried) = (Tally::default(), Tally::default());
            let (fresh, failed_before) = tokio::join!(
                self.flush_and_report(&claimed.users, &mut tally),
                self.flush_and_report(&claimed.failed_before, &mut retried),
            );
            fresh.and(failed_before)?;
            if !claimed.more {
                return Ok(());
            }
        }
    }

    /// Stores every cart that is dirty now, whoever has claimed it.
    pub async fn drain(&self, progress: impl Fn(Tally)) -> Result<Tally, Unavailable> {
        let mut cursor = self.cache.dirty_now().await?;
        let mut tally = Tally::default();
        loop {
            let users = self.cache.next_dirty(&cursor, LARGE_ROUND).await?;
            if users.is_empty() {
                return Ok(tally);
            }
            for failed in self.flush_and_report(&users, &mut tally).await? {
                cursor.step_over(&failed);
            }
            progress(tally);
        }
    }

    /// Stores every cached cart that is ahead of MySQL, dirty or not.
    pub async fn resync(&self, progress: impl Fn(Tally)) -> Result<Tally, Unavailable> {
        let mut pages = pin!(self.cache.scan());
        let mut tally = Tally::default();
        while let Some(mut users) = pages.try_next().await? {
            users.sort_unstable();
            users.dedup();
            self.flush_and_report(&users, &mut tally).await?;
            progress(tally);
        }
        Ok(tally)
    }

    /// Returns the users whose carts could not be stored, after recording why.
    async fn flush_and_report(&self, users: &[UserId], tally: &mut Tally) -> Result<Vec<UserId>, Unavailable> {
        let give_up = Instant::now() + PATIENCE;
        let (mut pending, mut failures) = (users.to_vec(), Vec::new());
        for attempt in 0.. {
            // Neighbours in the primary key share pages, and so should share a transaction.
            pending.sort_unstable();
            let batches: Vec<_> = pending.chunks(CARTS_PER_TRANSACTION).map(|batch| self.flush(batch)).collect();
            let outcomes: Vec<_> = stream::iter(batches).buffered(TRANSACTIONS_IN_FLIGHT).try_concat().await?;
            pending.clear();
            for (user, outcome) in outcomes {
                match outcome {
                    Ok(Verdict::Written) => tally.stored_carts += 1,
                    Ok(_) => tally.current_carts += 1,
                    Err(StoreError::Collided) if Instant::now() < give_up => pending.push(user),
                    Err(error) => failures.push((user, error.to_string())),
                }
            }
            if pending.is_empty() {
                break;
            }
            back_off(attempt).await;
        }

        tally.failed_carts += failures.len() as u64;
        let first_time = self.cache.postpone(&failures).await;
        if let Some(((user, _), _)) = failures.iter().zip(first_time).find(|(_, first_time)| *first_time) {
            // MySQL's message may quote the cart, so it goes to `status` and not to the log.
            tracing::warn!(%user, carts = failures.len(), "a cart cannot be stored: `cartback status` says why");
        }
        Ok(failures.into_iter().map(|(user, _)| user).collect())
    }

    /// One pass over these carts. An outage ends it.
    async fn flush(&self, users: &[UserId]) -> Result<Vec<(UserId, Result<Verdict, StoreError>)>, Unavailable> {
        let (mut unread, mut outcomes) = (users.to_vec(), Vec::new());
        // Redis returns only so many bytes at a time.
        while !unread.is_empty() {
            let (answers, mut batch) = (self.cache.find_some(&unread).await, Vec::new());
            for (user, answer) in std::mem::take(&mut unread).into_iter().zip(answers) {
                match answer {
                    Some(found) => batch.push(found?),
                    None => unread.push(user),
                }
            }
            let saved = self.save_and_clean(&batch).await;
            for (found, saved) in batch.into_iter().zip(saved) {
                match saved {
                    Err(StoreError::Unavailable(error)) => return Err(error),
                    saved => outcomes.push((found.user, saved.map(|outcome| outcome.verdict))),
                }
            }
        }
        Ok(outcomes)
    }
}
