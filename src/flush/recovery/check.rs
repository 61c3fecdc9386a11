//! Compares one primary's seals with the fence, until they agree.

use std::sync::Arc;
use std::time::Duration;

use super::steps::Attempt;
use super::{Cause, stranger_in};
use crate::cache::{Cache, Seal, fault_in};
use crate::fault::Fault;
use crate::fence::{Fence, Shard};
use crate::flush::journal::trim;
use crate::outage::{REDIS, Unavailable};
use crate::retry::back_off;
use crate::store::Store;

/// Before taking shards back from another Redis. Without a pause, two of them would only ever recover.
const DEPOSED_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Checker {
    pub cache: Cache,
    pub store: Store,
}

impl Checker {
    /// Returns a fence that agrees with the seals.
    pub async fn seal_all(&self, shards: &[Shard]) -> Result<Arc<Fence>, Unavailable> {
        let mut looks_for_primary = 0;
        let mut even_when_full = false;
        for attempt in 0.. {
            let (fence, mut unsealed) = self.read_seals_and_fence(shards).await?;
            let cause_of = |(shard, seal): &(Shard, Seal)| Cause::of(seal, fence.generation(*shard));
            unsealed.retain(|shard| cause_of(shard).is_some());
            let Some(cause) = unsealed.first().and_then(cause_of) else { return Ok(fence) };

            let deposed = unsealed.iter().find(|shard| cause_of(shard) == Some(Cause::DEPOSED));
            // A seal that MySQL does not name may be that of a former primary. Where replicas acknowledge writes, even
            // one that has come back empty must not be taken for the primary.
            let looks_needed = if deposed.is_some() { 2 } else { u32::from(self.cache.replicas.count > 0) };
            if looks_for_primary < looks_needed {
                tokio::time::sleep(DEPOSED_PAUSE * looks_for_primary).await;
                self.cache.reconnect();
                self.cache.find_primaries().await?;
                looks_for_primary += 1;
                continue;
            }
            // Writes that replicas have confirmed are not in the journal, so a former primary would lose them.
            if let Some((shard, _)) = deposed
                && self.cache.replicas.count > 0
                && !self.cache.replicas.keep_up(*shard).await
            {
                return Err(REDIS.record("this primary has lost its replicas, and MySQL names another"));
            }

            let recovery = Attempt { cache: &self.cache, store: &self.store, before: &fence, unsealed, even_when_full };
            match recovery.run(cause).await {
                Ok(Some(fence)) => return Ok(fence),
                Ok(None) => back_off(attempt).await,
                Err(error) if fault_in(&error) == Some(Fault::REDIS_FULL) && !even_when_full => {
                    // After this, only the carts that MySQL refuses need room.
                    trim(&self.store, Duration::ZERO).await?;
                    even_when_full = true;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Unavailable::TimedOut)
    }

    /// Makes the fence the known one, if this primary serves its database. A shard that is out of reach, as while its
    /// slot moves, is left for later.
    async fn read_seals_and_fence(&self, shards: &[Shard]) -> Result<(Arc<Fence>, Vec<(Shard, Seal)>), Unavailable> {
        let replies = self.cache.scripts.inspect(shards).await;
        if replies.iter().all(Result::is_err) {
            replies[0].clone()?;
        }
        let seals: Vec<_> = shards.iter().zip(replies).filter_map(|(&shard, seal)| Some((shard, seal.ok()?))).collect();
        // After the seals, so that the fence is at least as new as they are.
        let fence = Arc::new(self.store.fence().await?);

        let mut stranger = stranger_in(seals.iter().map(|(_, seal)| seal), &fence);
        // A Redis that refuses writes takes no claim, and still serves reads.
        if stranger != Some(Fault::OTHER_SHOP)
            && let Ok(is_ours) = self.cache.scripts.claim_primary(seals[0].0, &fence.database).await
        {
            stranger = (!is_ours).then_some(Fault::OTHER_DATABASE);
        }
        if let Some(fault) = stranger {
            self.cache.fence.set(Arc::new(fence.without_generations()));
            return Err(REDIS.record(fault));
        }
        self.cache.fence.set(fence.clone());
        Ok((fence, seals))
    }
}
