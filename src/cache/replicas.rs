//! Asks whether a primary's replicas have all that it has done so far.
//!
//! `WAIT` covers only its own connection's writes, and blocks that connection. So this has connections of its own,
//! and makes a small write first, which replicates after everything that came before it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deadpool_redis::redis::pipe;

use super::layout::{Key, KeyNames};
use super::topology::{Info, Servers};
use crate::batcher::{Batcher, Job};
use crate::fence::{Generation, SHARDS, Shard};

const WAIT_MS: u64 = 100;

/// For each primary's lane, whether its replicas failed to confirm at the last try. All threads share it.
#[derive(Clone)]
pub struct Lagging(Arc<[AtomicBool; SHARDS]>);

impl Default for Lagging {
    fn default() -> Self {
        Self(Arc::new(std::array::from_fn(|_| AtomicBool::new(false))))
    }
}

/// The replication id of the primary whose replicas confirmed.
type Confirmed = Option<Arc<str>>;

#[derive(Clone)]
pub struct Replicas {
    pub count: u32,
    pub(super) lagging: Lagging,
    servers: Arc<Servers>,
    waits: Arc<Batcher<Shard, Confirmed>>,
}

impl Replicas {
    pub(super) fn new(count: u32, servers: Servers, keys: KeyNames, lagging: Lagging) -> Self {
        let servers = Arc::new(servers);
        let shared = servers.clone();
        let waits = Batcher::new(move |jobs| wait_for_batch(shared.clone(), keys.clone(), count, jobs));
        Self { count, lagging, servers, waits }
    }

    /// Whether they have what Redis showed in this generation. While they lag it says no at once.
    pub async fn confirm(&self, shard: Shard, generation: &Generation) -> bool {
        if self.lagging_flag(shard).load(Ordering::Relaxed) {
            return false;
        }
        self.wait(shard).await.is_some_and(|replication_id| generation.began_under(&replication_id))
    }

    /// Whether they keep up. Only this finds out that they have stopped lagging.
    pub async fn keep_up(&self, shard: Shard) -> bool {
        self.wait(shard).await.is_some()
    }

    async fn wait(&self, shard: Shard) -> Confirmed {
        let lane = self.servers.primaries.routes().lane_of(shard);
        let confirmed = self.waits.submit(lane, shard).await.ok().flatten();
        self.lagging_flag(shard).store(confirmed.is_none(), Ordering::Relaxed);
        confirmed
    }

    fn lagging_flag(&self, shard: Shard) -> &AtomicBool {
        &self.lagging.0[self.servers.primaries.routes().lane_of(shard).0]
    }
}

async fn wait_for_batch<Unanswered>(
    servers: Arc<Servers>,
    keys: KeyNames,
    count: u32,
    jobs: Vec<Job<Shard, Confirmed>>,
) -> Vec<Unanswered> {
    let shard = jobs[0].request;
    let mut key = String::new();
    keys.name(Key::Replicated, shard, None, &mut key);
    let mut commands = pipe();
    commands.cmd("SET").arg(key).arg(1).arg("EX").arg(60).ignore();
    commands.cmd("WAIT").arg(count).arg(WAIT_MS);
    commands.cmd("INFO").arg("replication");

    let primary = servers.primaries.routes().primary_of(shard).clone();
    let reply = servers.link.pipeline::<(u32, String)>(&primary, &commands).await;
    let confirmed = reply.ok().filter(|(replicas, _)| *replicas >= count);
    let replication_id: Confirmed = confirmed.map(|(_, info)| Info(info).get("master_replid").into());
    jobs.into_iter().for_each(|job| job.answer(replication_id.clone()));
    Vec::new()
}
