//! What an operator asks of Redis: `backlog.lua`, `probe.lua` and `layout.lua`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Call, Nothing, ONLY_READS, READS_AND_WRITES, Scripts, WRITES, script};
use crate::cache::layout::Key;
use crate::fence::Shard;
use crate::outage::Unavailable;

/// What the tables do not have yet.
#[derive(Default, Serialize, ToSchema)]
pub struct Backlog {
    pub dirty_carts: u64,
    /// The age of the oldest change that is not stored; 0 if there is none.
    pub oldest_dirty_seconds: f64,
    /// How many carts MySQL refused or kept locked, or are damaged.
    pub failing_carts: u64,
    /// Up to 64 of those.
    pub failing: Vec<FailingCart>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FailingCart {
    #[schema(example = "ada")]
    pub user_id: String,
    pub attempts: u32,
    #[schema(example = "its row is locked")]
    pub reason: String,
}

#[derive(Deserialize)]
struct ShardBacklog {
    dirty_carts: u64,
    oldest_us: u64,
    failing_carts: u64,
    failing: Option<FailingCart>,
}

impl Scripts {
    /// Of the shards that are in reach, and the error of one that is not.
    pub async fn backlog(&self) -> (Backlog, Option<Unavailable>) {
        let calls: Vec<_> = Shard::all().map(|shard| Call::on_shard(shard, Nothing {})).collect();
        let mut backlog = Backlog::default();
        let mut outage = None;
        for shard in self.run(script!("backlog", ONLY_READS, [Key::Dirty, Key::Failures]), Nothing {}, &calls).await {
            let shard: ShardBacklog = match shard {
                Ok(shard) => shard,
                Err(error) => {
                    outage = Some(error);
                    continue;
                }
            };
            backlog.dirty_carts += shard.dirty_carts;
            backlog.oldest_dirty_seconds = backlog.oldest_dirty_seconds.max(shard.oldest_us as f64 / 1e6);
            backlog.failing_carts += shard.failing_carts;
            backlog.failing.extend(shard.failing);
        }
        (backlog, outage)
    }

    /// Fails as a write to this shard would.
    pub(in crate::cache) async fn probe(&self, shard: Shard) -> Result<bool, Unavailable> {
        self.run(script!("probe", WRITES, [Key::Dirty]), Nothing {}, &[Call::on_shard(shard, Nothing {})])
            .await
            .remove(0)
    }

    /// Returns the version that Redis has then.
    pub(in crate::cache) async fn record_layout(&self, version: u32) -> Result<u32, Unavailable> {
        let calls: Vec<_> = Shard::all().take(1).map(|shard| Call::on_shard(shard, version)).collect();
        self.run(script!("layout", READS_AND_WRITES, [Key::Layout]), Nothing {}, &calls).await.remove(0)
    }
}
