//! A shard's seal, and a recovery's lease on it: `inspect.lua`, `claim_primary.lua`, `begin_recovery.lua` and
//! `continue_recovery.lua`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Call, EVEN_WHEN_FULL, Nothing, ONLY_READS, Replies, Scripts, script};
use crate::cache::layout::{EarlierSeal, Key, new_token};
use crate::fence::{Generation, Shard};
use crate::outage::Unavailable;

/// A primary serves only one database until it has not heard from that one for this long.
pub const DATABASE_CLAIM: Duration = Duration::from_secs(5);
/// A recovery that has shown no sign of life for this long is taken over.
const RECOVERY_CLAIM_MS: u64 = 2000;

/// What a shard in Redis says about its own history.
#[derive(Clone, Debug, Deserialize)]
pub struct Seal {
    /// The primary's, now.
    pub replication_id: String,
    /// A generation, or a recovery's lease. It is missing once the seal is broken.
    pub name: Option<String>,
    pub shop_id: Option<String>,
    /// The database that has claimed the primary. Only one of its shards has this.
    pub database: Option<String>,
    pub earlier: Option<EarlierSeal>,
}

impl Seal {
    pub fn generation(&self) -> Option<Generation> {
        Generation::parse(self.name.as_ref()?)
    }

    pub fn is_lease(&self) -> bool {
        self.name.is_some() && self.generation().is_none()
    }

    pub fn shop_id(&self) -> Option<&String> {
        self.shop_id.as_ref().or(self.earlier.as_ref().map(|earlier| &earlier.shop_id))
    }
}

/// The right to recover some shards of one primary. Its name stands in the place of their seals.
#[derive(Serialize)]
pub struct RecoveryLease {
    #[serde(skip)]
    pub shards: Vec<Shard>,
    pub(super) lease: String,
    shop_id: String,
    holder: String,
    claim_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<String>,
}

impl Scripts {
    pub async fn inspect(&self, shards: &[Shard]) -> Replies<Seal> {
        let calls: Vec<_> = shards.iter().map(|&shard| Call::on_shard(shard, Nothing {})).collect();
        self.run(script!("inspect", ONLY_READS, [Key::Dirty, Key::Database]), Nothing {}, &calls).await
    }

    /// Says whether the shard's primary serves this database.
    pub async fn claim_primary(&self, shard: Shard, database: &str) -> Result<bool, Unavailable> {
        let call = Call::on_shard(shard, (database, DATABASE_CLAIM.as_millis() as u64));
        self.run(script!("claim_primary", EVEN_WHEN_FULL, [Key::Database]), Nothing {}, &[call]).await.remove(0)
    }

    /// Leases the shards whose seals are still as they were found. There must be one at least.
    pub async fn begin_recovery(&self, shop_id: &str, found: &[(Shard, Seal)]) -> Result<RecoveryLease, Unavailable> {
        let mut lease = RecoveryLease {
            shards: Vec::new(),
            lease: format!("{}-{}", found[0].1.replication_id, new_token()),
            shop_id: shop_id.into(),
            holder: self.holder.clone(),
            claim_ms: RECOVERY_CLAIM_MS,
            generation: None,
        };
        let call = |(shard, seal): &(Shard, Seal)| (*shard, (seal.name.clone().unwrap_or_default(), seal.is_lease()));
        let calls: Vec<_> = found.iter().map(call).map(|(shard, found)| Call::on_shard(shard, found)).collect();
        let script = script!("begin_recovery", EVEN_WHEN_FULL, [Key::Dirty, Key::Failures, Key::Claim]);
        for (is_leased, call) in self.run::<_, bool>(script, &lease, &calls).await.into_iter().zip(calls) {
            lease.shards.extend(is_leased?.then_some(call.shard));
        }
        Ok(lease)
    }

    /// Says whether the recovery still has its lease on every shard.
    pub async fn continue_recovery(&self, lease: &RecoveryLease) -> Result<bool, Unavailable> {
        let calls: Vec<_> = lease.shards.iter().map(|&shard| Call::on_shard(shard, Nothing {})).collect();
        let script = match lease.generation {
            None => script!("continue_recovery", EVEN_WHEN_FULL, [Key::Dirty, Key::Claim]),
            Some(_) => script!("seal" in "continue_recovery", EVEN_WHEN_FULL, [Key::Dirty, Key::Claim]),
        };
        self.run::<_, bool>(script, lease, &calls)
            .await
            .into_iter()
            .try_fold(true, |all, has_lease| Ok(all & has_lease?))
    }

    /// Seals each shard that is still under the lease, and says whether they all were.
    pub async fn seal(&self, lease: RecoveryLease, generation: &Generation) -> Result<bool, Unavailable> {
        self.continue_recovery(&RecoveryLease { generation: Some(generation.as_str().into()), ..lease }).await
    }
}
