//! Why Redis, as it is set up right now, could lose a write that it has answered. Only the `redis` ack cares.

use std::collections::{BTreeSet, HashMap};

use deadpool_redis::redis::{RedisResult, cmd};
use futures_util::future::try_join_all;

use super::info::Info;
use super::{Address, Servers, Topology};
use crate::outage::{REDIS, Unavailable};

const NO_LOG: &str = "Redis keeps no append-only file: set `appendonly yes`";
const SETTINGS_HIDDEN: &str = "Redis does not let us read `appendfsync`: allow CONFIG GET";
const LATE_SYNC: &str = "Redis answers before its disk has the write: set `appendfsync always`";
const NO_SYNC_IN_REWRITES: &str = "Redis skips fsync during rewrites: set `no-appendfsync-on-rewrite no`";
const EVICTS: &str = "Redis may evict dirty carts: set `maxmemory-policy volatile-lru`";
const REPLICA: &str = "Redis has a replica, or had one lately, that could be promoted without the latest writes: \
                       set CARTBACK_REDIS_REPLICAS";
const MORE_REPLICAS: &str = "Redis has more replicas than writes wait for: raise CARTBACK_REDIS_REPLICAS";

impl Servers {
    /// `confirming` is how many replicas a write waits for.
    pub async fn risks(&self, confirming: u32) -> Result<Vec<&'static str>, Unavailable> {
        let nodes = self.primaries.routes().nodes();
        let checks: Vec<_> = nodes.iter().map(|node| self.risks_of(node, confirming)).collect();
        let risks = try_join_all(checks).await.map_err(|error| REDIS.record(error))?;
        Ok(risks.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn risks_of(&self, node: &Address, confirming: u32) -> RedisResult<Vec<&'static str>> {
        let info = Info(self.link.query(node, &cmd("INFO")).await?);
        let ask = cmd("CONFIG").arg("GET").arg("appendfsync").arg("no-appendfsync-on-rewrite").take();
        let settings: HashMap<String, String> = match self.link.query(node, &ask).await {
            Err(error) if !error.is_io_error() => HashMap::new(),
            reply => reply?,
        };
        let differs = |name, wanted| settings.get(name).is_some_and(|value| value != wanted);
        let policy = info.get("maxmemory_policy");
        let risks = [
            (info.get("aof_enabled") != "1", NO_LOG),
            (settings.is_empty(), SETTINGS_HIDDEN),
            (differs("appendfsync", "always"), LATE_SYNC),
            (differs("no-appendfsync-on-rewrite", "no"), NO_SYNC_IN_REWRITES),
            (policy != "noeviction" && !policy.starts_with("volatile-"), EVICTS),
            (confirming == 0 && self.has_replica(node, &info).await?, REPLICA),
            (
                confirming > 0 && info.get("connected_slaves").parse().is_ok_and(|all: u32| all > confirming),
                MORE_REPLICAS,
            ),
        ];
        Ok(risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect())
    }

    async fn has_replica(&self, node: &Address, info: &Info) -> RedisResult<bool> {
        Ok(match self.primaries.url.topology {
            // The backlog outlasts a replica's connection, and a disconnected replica can still be promoted.
            Topology::Standalone => info.get("connected_slaves") != "0" || info.get("repl_backlog_active") != "0",
            Topology::Sentinel { .. } => true,
            Topology::Cluster => self.link.query::<String>(node, cmd("CLUSTER").arg("NODES")).await?.contains("slave"),
        })
    }
}
