//! Flushes a list of carts: takes each from Redis, saves it, retries what is busy, and reports what fails.

use std::ops::AddAssign;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Flusher;
use super::save::{clean, save};
use crate::cache::Obstacle;
use crate::cart::UserId;
use crate::fence::Shard;
use crate::outage::Unavailable;
use crate::retry::back_off;
use crate::store::{StoreError, Verdict};

/// Requests wait while Redis reads and cleans a batch, so batches are small.
const CARTS_PER_TRANSACTION: usize = 256;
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

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.stored_carts += other.stored_carts;
        self.current_carts += other.current_carts;
        self.failed_carts += other.failed_carts;
    }
}

/// Why one try did not store a cart.
enum Setback {
    Damaged(String),
    Store(StoreError),
}

impl Flusher {
    /// `in_flight` is how many transactions run side by side.
    pub async fn flush(&self, mut pending: Vec<UserId>, in_flight: usize) -> Result<Tally, Unavailable> {
        let mut tally = Tally::default();
        let mut failures = Vec::new();
        let mut outage = None;
        let mut first_try_ended = None;
        for attempt in 0.. {
            // Neighbours in the primary key share pages, and so should share a transaction.
            pending.sort_unstable();
            pending.dedup();
            let batches: Vec<_> =
                pending.chunks(CARTS_PER_TRANSACTION).map(|users| self.try_flush(users.to_vec())).collect();
            let results: Vec<_> = stream::iter(batches).buffered(in_flight).concat().await;
            let is_patient = first_try_ended.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
            pending.clear();
            for (user, result) in results {
                match result {
                    Ok(Verdict::Written) => tally.stored_carts += 1,
                    Ok(Verdict::Current) => tally.current_carts += 1,
                    Err(Setback::Store(StoreError::Collided | StoreError::Fenced)) if is_patient => pending.push(user),
                    Err(Setback::Store(error)) if !error.is_about_carts() => outage = Some(error.into()),
                    Err(Setback::Store(error)) => failures.push((user, error.to_string())),
                    Err(Setback::Damaged(reason)) => failures.push((user, reason)),
                }
            }
            let Some(user) = pending.first() else { break };
            self.recovery.ensure_sealed(Shard::of(user)).await?;
            back_off(attempt).await;
        }
        tally.failed_carts = failures.len() as u64;
        self.cache.scripts.report(&failures).await?;
        outage.map_or(Ok(tally), Err)
    }

    async fn try_flush(&self, mut untaken: Vec<UserId>) -> Vec<(UserId, Result<Verdict, Setback>)> {
        let mut results = Vec::with_capacity(untaken.len());
        // Redis hands over only so many bytes at a time.
        while !untaken.is_empty() {
            let fence = self.cache.fence.get();
            let replies = self.cache.take(&fence, &untaken).await;
            let mut taken = Vec::new();
            for (user, reply) in std::mem::take(&mut untaken).into_iter().zip(replies) {
                match reply {
                    Ok(Some(cached)) => taken.push(cached),
                    Ok(None) => results.push((user, Ok(Verdict::Current))),
                    Err(Obstacle::NoRoom) => untaken.push(user),
                    Err(Obstacle::Damaged(damage)) => results.push((user, Err(Setback::Damaged(damage.to_string())))),
                    Err(Obstacle::Unavailable(error)) => results.push((user, Err(Setback::Store(error.into())))),
                    Err(_) => results.push((user, Err(Setback::Store(StoreError::Fenced)))),
                }
            }
            let carts: Vec<_> = taken.iter().map(|cached| &**cached).collect();
            let verdicts = save(&self.store, &carts, fence.revision).await;
            let cleaned = clean(&self.cache, &carts, &verdicts).await.map_err(StoreError::from);
            for (cached, verdict) in carts.into_iter().zip(verdicts) {
                results.push((cached.cart.user_id.clone(), cleaned.clone().and(verdict).map_err(Setback::Store)));
            }
        }
        results
    }
}
