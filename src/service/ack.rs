//! When a write may be answered.

use std::fmt;

use futures_util::future::join_all;
use serde::Serialize;
use utoipa::ToSchema;

use super::Carts;
use crate::cache::{Cache, Seen};
use crate::cart::UserId;
use crate::fence::{Generation, Shard};
use crate::flush::fits_journal;
use crate::outage::Unavailable;
use crate::store::StoreError;

/// What has a write by the time it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Ack {
    /// Once MySQL has committed it to the journal
    #[value(name = "auto", alias = "journal")]
    Journal,
    /// Once Redis has it
    Redis,
    /// Once the tables hold it
    Mysql,
}

impl Ack {
    pub const ALL: [Self; 3] = [Self::Journal, Self::Redis, Self::Mysql];

    pub fn name(self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Redis => "redis",
            Self::Mysql => "mysql",
        }
    }

    /// What this ack rests on.
    pub(super) async fn reason(self, cache: &Cache) -> Result<String, Unavailable> {
        Ok(match self {
            Self::Journal => "writes are committed to MySQL's journal, whatever Redis's settings".into(),
            Self::Mysql => "set by CARTBACK_ACK".into(),
            Self::Redis => redis_reason(cache).await?,
        })
    }
}

/// The monitor asks for this every second, which is also how writes come to wait for the replicas again.
async fn redis_reason(cache: &Cache) -> Result<String, Unavailable> {
    let replicas = &cache.replicas;
    let risks = cache.risks().await?.join(". ");
    if replicas.count == 0 {
        return Ok(match risks.as_str() {
            "" => "Redis syncs every write to disk, keeps dirty carts and has no replica".into(),
            risks => format!("set by CARTBACK_ACK, and writes can be lost. {risks}"),
        });
    }
    let primaries = cache.shards_by_primary();
    let keep_up = join_all(primaries.iter().map(|(_, shards)| replicas.keep_up(shards[0]))).await;
    let state = if keep_up.contains(&false) {
        "Redis's replicas do not confirm writes, so the journal takes their place"
    } else {
        "Redis's replicas confirm each write"
    };
    Ok(if risks.is_empty() { state.into() } else { format!("{state}. Writes can still be lost. {risks}") })
}

impl fmt::Display for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Carts {
    /// Refuses a write that could not be acknowledged, before it changes Redis.
    pub(super) fn check_can_acknowledge(&self) -> Result<(), Unavailable> {
        if self.ack == Ack::Redis { Ok(()) } else { self.faults.check_can_commit() }
    }

    /// A refusal passes the fence like a write, or it could rest on the old cart of a deposed Redis.
    pub(super) async fn refusal_stands(&self, user: &UserId, generation: &Generation) -> Result<bool, Unavailable> {
        if self.redis_is_enough(user, generation).await {
            return Ok(true);
        }
        self.passed_fence(user, self.store.pass_fence(self.revision_for(user, generation)).await).await
    }

    /// The revision at which to pass the fence with what Redis showed of the user in that generation. If the known
    /// fence names another, it is one that passes no fence.
    pub(super) fn revision_for(&self, user: &UserId, generation: &Generation) -> u64 {
        let fence = self.cache.fence.get();
        if fence.names(user, generation) { fence.revision } else { u64::MAX }
    }

    /// If it did not, this brings the user's shard up to date for another try.
    pub(super) async fn passed_fence(&self, user: &UserId, check: Result<(), StoreError>) -> Result<bool, Unavailable> {
        match check {
            Ok(()) => Ok(true),
            Err(StoreError::Fenced) => self.recovery.ensure_sealed(Shard::of(user)).await.map(|_| false),
            Err(error) => Err(error.of_one_cart()),
        }
    }

    /// Returns once the write that left the cart like this cannot be lost.
    pub(super) async fn acknowledge(&self, seen: &Seen) -> Result<(), Unavailable> {
        if self.redis_is_enough(&seen.cart().user_id, seen.generation()).await {
            Ok(())
        } else if self.ack != Ack::Mysql && fits_journal(seen) {
            self.journal.commit(seen).await
        } else {
            self.committer.commit(seen).await
        }
    }

    /// A primary that is cut off has lost its replicas, so its answers go on to meet the fence.
    async fn redis_is_enough(&self, user: &UserId, generation: &Generation) -> bool {
        let replicas = &self.cache.replicas;
        self.ack == Ack::Redis && (replicas.count == 0 || replicas.confirm(Shard::of(user), generation).await)
    }
}
