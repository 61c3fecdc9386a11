//! Flushes that no request waits for: the loop, `cartback flush` and `cartback resync`.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, TryStreamExt};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Flusher, Outcome, back_off};
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::store::StoreError;

const CARTS_PER_TRANSACTION: usize = 512;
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
        loop {
            let claimed = self.cache.claim(age).await;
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
            let users = self.cache.next_dirty(&cursor).await?;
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
            let outcomes = join_all(batches).await.concat();
            if let Some(error) = outcomes.iter().find_map(Outcome::unavailable) {
                return Err(error.clone());
            }
            for (user, outcome) in std::mem::take(&mut pending).into_iter().zip(outcomes) {
                match outcome {
                    Outcome::Stored { written: true, .. } => tally.stored_carts += 1,
                    Outcome::Stored { .. } | Outcome::Gone => tally.current_carts += 1,
                    Outcome::Failed(StoreError::Collided) if Instant::now() < give_up => pending.push(user),
                    Outcome::Failed(error) => failures.push((user, error.to_string())),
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
}
