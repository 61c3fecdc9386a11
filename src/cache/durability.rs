//! Whether Redis, as it is set up right now, can lose a write that it has answered.

use std::collections::HashMap;

use anyhow::ensure;
use deadpool_redis::redis::{RedisResult, cmd};
use futures_util::future::try_join_all;

use super::info::Info;
use super::url::{Address, Topology};
use super::{Cache, Epoch};
use crate::outage::Unavailable;

#[derive(Clone, Debug, PartialEq)]
pub enum Durability {
    /// No primary can lose a write, for as long as it stays in its epoch.
    Durable(Vec<Epoch>),
    /// Why one can, and the setting that would change that.
    Volatile(&'static str),
}

impl Durability {
    pub fn covers(&self, epoch: Epoch) -> bool {
        matches!(self, Self::Durable(epochs) if epochs.contains(&epoch))
    }
}

impl Cache {
    pub async fn durability(&self, before: &Durability) -> Result<Durability, Unavailable> {
        if matches!(self.runner.primaries.url.topology, Topology::Sentinel { .. }) {
            return Ok(Durability::Volatile("Sentinel can promote a replica that lacks the latest writes"));
        }
        let nodes = self.runner.primaries.nodes();
        let checks: Vec<_> = nodes.iter().map(|node| self.check_node(node, before)).collect();
        let verdicts = try_join_all(checks).await.map_err(Unavailable::redis)?;
        Ok(verdicts.into_iter().collect::<Result<_, _>>().map_or_else(Durability::Volatile, Durability::Durable))
    }

    async fn check_node(&self, node: &Address, before: &Durability) -> RedisResult<Result<Epoch, &'static str>> {
        let link = &self.runner.link;
        let info = Info(link.query(node, &cmd("INFO")).await?);
        let settings = cmd("CONFIG").arg("GET").arg("appendfsync").arg("no-appendfsync-on-rewrite").clone();
        let settings: HashMap<String, String> = match link.query(node, &settings).await {
            Err(error) if !error.is_io_error() => HashMap::new(),
            reply => reply?,
        };
        let setting = |name| settings.get(name).map(String::as_str);
        // The backlog outlasts a replica's connection, and a disconnected replica can still be promoted.
        let mut has_replica = info.get("connected_slaves") != "0" || info.get("repl_backlog_active") != "0";
        if self.runner.primaries.url.topology == Topology::Cluster {
            has_replica |= link.query::<String>(node, cmd("CLUSTER").arg("NODES")).await?.contains("slave");
        }
        let Some(epoch) = Epoch::parse(info.get("master_replid")) else {
            return Ok(Err("Redis does not report a replication id"));
        };
        // A log that was just turned on protects nothing until its first rewrite is done.
        let rewriting = info.get("aof_rewrite_in_progress") != "0" || info.get("aof_rewrite_scheduled") != "0";
        let policy = info.get("maxmemory_policy");

        Ok(if info.get("aof_enabled") != "1" {
            Err("Redis keeps no append-only file: set `appendonly yes` and `appendfsync always`")
        } else if setting("appendfsync").is_none() {
            Err("Redis does not let us read `appendfsync`: allow CONFIG GET")
        } else if setting("appendfsync") != Some("always") {
            Err("Redis answers before its disk has the write: set `appendfsync always`")
        } else if setting("no-appendfsync-on-rewrite") != Some("no") {
            Err("Redis skips fsync during rewrites: set `no-appendfsync-on-rewrite no`")
        } else if policy != "noeviction" && !policy.starts_with("volatile-") {
            Err("Redis may evict dirty carts: set `maxmemory-policy volatile-lru`")
        } else if has_replica {
            Err(
                "Redis has a replica, or had one within `repl-backlog-ttl`, that could be promoted without the latest writes",
            )
        } else if rewriting && !before.covers(epoch) {
            Err("Redis is still writing its append-only file")
        } else {
            Ok(epoch)
        })
    }

    /// Catches a URL whose form does not fit the server it names.
    pub(super) async fn check_topology(&self) -> anyhow::Result<()> {
        let url = &self.runner.primaries.url;
        if url.topology == Topology::Standalone {
            let node = &url.seeds[0];
            let info = self.runner.link.query(node, &cmd("INFO")).await;
            let info = Info(info.map_err(|error| Unavailable::redis(format_args!("{node}: {error}")))?);
            ensure!(info.get("cluster_enabled") != "1", "{node} is a Cluster node: use redis+cluster://");
            ensure!(info.get("sentinel_masters").is_empty(), "{node} is a sentinel: use redis+sentinel://");
        }
        Ok(())
    }
}
