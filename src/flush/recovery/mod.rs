//! Makes sure that Redis serves a shard only in the generation that MySQL names.
//!
//! Whoever finds a shard without such a seal recovers it, in four steps:
//!
//! 1. Take a lease in Redis.
//! 2. Name a new generation in the fence. From then on, nothing from an earlier one can be committed.
//! 3. Rebuild the shard's dirty carts in that generation: see `rebuild.rs`.
//! 4. Seal the shard, if the lease is still there.

mod cause;
mod check;
mod rebuild;
mod steps;

use std::sync::Arc;

use futures_util::future::join_all;

pub use self::cause::{Cause, stranger_in};

use self::check::Checker;
use crate::batcher::{Batcher, Job};
use crate::cache::Cache;
use crate::cart::UserId;
use crate::fence::{Fence, Generation, Shard};
use crate::outage::Unavailable;
use crate::store::Store;

type Checked = Result<Arc<Fence>, Unavailable>;

#[derive(Clone)]
pub struct Recovery {
    cache: Cache,
    checks: Arc<Batcher<Shard, Checked>>,
}

impl Recovery {
    pub fn new(cache: Cache, store: Store) -> Self {
        let checker = Checker { cache: cache.clone(), store };
        Self { cache, checks: Batcher::new(move |jobs| check_batch(checker.clone(), jobs)) }
    }

    /// Brings the known fence up to date, and recovers whichever shards of this one's primary need it.
    pub async fn ensure_sealed(&self, shard: Shard) -> Checked {
        self.checks.submit(self.cache.primary_of(shard).0, shard).await?
    }

    pub async fn ensure_all_sealed(&self) -> Result<(), Unavailable> {
        let primaries = self.cache.shards_by_primary();
        let checks = join_all(primaries.iter().map(|(_, shards)| self.ensure_sealed(shards[0]))).await;
        checks.into_iter().try_for_each(|checked| checked.map(drop))
    }

    /// For whoever was fenced: says whether what Redis showed of the user in that generation can still be committed.
    pub async fn still_counts(&self, user: &UserId, generation: &Generation) -> Result<bool, Unavailable> {
        Ok(self.ensure_sealed(Shard::of(user)).await?.names(user, generation))
    }
}

async fn check_batch<Unanswered>(checker: Checker, jobs: Vec<Job<Shard, Checked>>) -> Vec<Unanswered> {
    let checked = checker.seal_all(&checker.cache.primary_of(jobs[0].request).1).await;
    jobs.into_iter().for_each(|job| job.answer(checked.clone()));
    Vec::new()
}
