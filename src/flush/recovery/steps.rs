//! One attempt at the four steps of a recovery.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Cause;
use crate::cache::{Cache, RecoveryLease, Seal};
use crate::clock;
use crate::fence::{Fence, Generation, Shard};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::store::{LastRecovery, Store};

const HEARTBEAT: Duration = Duration::from_millis(400);

pub struct Attempt<'a> {
    pub cache: &'a Cache,
    pub store: &'a Store,
    /// As it was read after the seals.
    pub before: &'a Fence,
    pub unsealed: Vec<(Shard, Seal)>,
    pub even_when_full: bool,
}

impl Attempt<'_> {
    /// Returns the new fence, or `None` if someone else has taken some of the shards on.
    pub async fn run(self, cause: Cause) -> Result<Option<Arc<Fence>>, Unavailable> {
        let started = Instant::now();
        let lease = self.cache.scripts.begin_recovery(&self.before.shop_id, &self.unsealed).await?;
        let Some(&shard) = lease.shards.first() else { return Ok(None) };
        let name_and_rebuild = async {
            let Some(fence) = self.name_generation(&lease).await? else { return Ok(None) };
            Ok::<_, Unavailable>(self.rebuild(&lease, &fence).await?.then_some(fence))
        };
        let fence = tokio::select! {
            fence = name_and_rebuild => fence?,
            () = self.heartbeat(&lease) => None,
        };
        let shards = lease.shards.len();
        match fence {
            Some(fence) if self.cache.scripts.seal(lease, fence.generation(shard)).await? => {
                self.report(cause, shards, started.elapsed().as_secs_f64()).await;
                Ok((shards == self.unsealed.len()).then_some(fence))
            }
            _ => Ok(None),
        }
    }

    /// `None` if another recovery has moved any of the shards on meanwhile.
    async fn name_generation(&self, lease: &RecoveryLease) -> Result<Option<Arc<Fence>>, Unavailable> {
        let sealed_number = |seal: &Seal| seal.generation().map_or(0, |generation| generation.number);
        let highest_sealed = self.unsealed.iter().map(|(_, seal)| sealed_number(seal)).max().unwrap_or_default();
        let mut fence = self.before.clone();
        let is_unchanged = |fence: &Fence, &shard| fence.generation(shard) == self.before.generation(shard);
        while fence.database == self.before.database && lease.shards.iter().all(|shard| is_unchanged(&fence, shard)) {
            // The clock keeps a restored database from counting through old revisions again.
            let revision = clock::now().micros().max(fence.revision.max(highest_sealed) + 1);
            let mut next = Fence { revision, ..fence.clone() };
            for shard in &lease.shards {
                next.generations[shard.index()] = Generation::new(&self.unsealed[0].1.replication_id, revision);
            }
            // Redis has seen a later generation than MySQL has, so MySQL was restored.
            if self.unsealed.iter().any(|(shard, seal)| sealed_number(seal) > fence.generation(*shard).number) {
                next.resync_due.get_or_insert(revision);
            }
            if self.store.replace_fence(fence.revision, &next).await? {
                let next = Arc::new(next);
                self.cache.fence.set(next.clone());
                return Ok(Some(next));
            }
            fence = self.store.fence().await?;
        }
        Ok(None)
    }

    /// Returns if the lease is lost.
    async fn heartbeat(&self, lease: &RecoveryLease) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            // The check that renews this is waiting for us.
            let (_, shards) = self.cache.primary_of(lease.shards[0]);
            let _ = self.cache.scripts.claim_primary(shards[0], &self.before.database).await;
            if let Ok(false) = self.cache.scripts.continue_recovery(lease).await {
                return;
            }
        }
    }

    async fn report(&self, Cause { name, meaning }: Cause, shards: usize, seconds: f64) {
        METRICS.recoveries.get_or_create(&[("cause", name)]).inc();
        METRICS.recovery_duration_seconds.observe(seconds);
        tracing::info!(cause = name, shards, seconds, "recovered. {meaning}");
        // The shards are served whether or not `status` gets to show this.
        let _ = self.store.record_recovery(&LastRecovery { cause: name.into(), seconds, at: clock::now() }).await;
    }
}
