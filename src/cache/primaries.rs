//! Which Redis node is the primary of each shard.
//!
//! Sentinel and Cluster differ only in whom we ask. We ask everyone and believe the highest
//! configuration epoch, so a node on the losing side of a partition cannot lead us back.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use deadpool_redis::redis::{RedisResult, Value, cmd, from_redis_value};
use futures_util::future::join_all;

use super::info::Info;
use super::keys::{SHARDS, Shard};
use super::link::Link;
use super::url::{Address, RedisUrl, Topology};
use crate::outage::Unavailable;

/// A primary for each shard.
pub type Routes = Arc<[Address]>;

pub struct Primaries {
    pub url: Arc<RedisUrl>,
    link: Link,
    routes: RwLock<(Routes, Option<Instant>)>,
}

impl Primaries {
    pub async fn find(url: RedisUrl) -> Result<Self, Unavailable> {
        let url = Arc::new(url);
        let unknown = (vec![url.seeds[0].clone(); SHARDS].into(), None);
        let primaries = Self { link: Link::new(url.clone()), url, routes: RwLock::new(unknown) };
        *primaries.routes.write().unwrap() = (primaries.ask_everyone().await?, None);
        Ok(primaries)
    }

    pub fn routes(&self) -> Routes {
        self.routes.read().unwrap().0.clone()
    }

    pub fn nodes(&self) -> BTreeSet<Address> {
        self.routes().iter().cloned().collect()
    }

    pub fn changed_within(&self, period: Duration) -> bool {
        self.routes.read().unwrap().1.is_some_and(|at| at.elapsed() < period)
    }

    pub async fn refresh(&self) -> Result<(), Unavailable> {
        let routes = self.ask_everyone().await?;
        if routes != self.routes() {
            *self.routes.write().unwrap() = (routes, Some(Instant::now()));
            let primaries: Vec<_> = self.nodes().iter().map(Address::to_string).collect();
            tracing::info!(primaries = primaries.join(","), "Redis primaries changed");
        }
        Ok(())
    }

    async fn ask_everyone(&self) -> Result<Routes, Unavailable> {
        let mut witnesses: BTreeSet<_> = self.url.seeds.iter().cloned().collect();
        if self.url.topology == Topology::Cluster {
            witnesses.extend(self.nodes());
        }
        let answers = join_all(witnesses.iter().map(|witness| self.ask(witness))).await;
        let newest = answers.iter().flatten().max_by_key(|(epoch, _)| *epoch);
        newest.map(|(_, routes)| routes.clone()).ok_or_else(|| {
            let errors = witnesses
                .iter()
                .zip(answers)
                .filter_map(|(witness, answer)| Some(format!("{witness}: {}", answer.err()?)));
            Unavailable::redis(errors.collect::<Vec<_>>().join("; "))
        })
    }

    async fn ask(&self, witness: &Address) -> RedisResult<(u64, Routes)> {
        match &self.url.topology {
            Topology::Standalone => Ok((0, self.routes())),
            Topology::Sentinel { service } => self.ask_sentinel(witness, service).await,
            Topology::Cluster => self.ask_cluster_node(witness).await,
        }
    }

    async fn ask_sentinel(&self, sentinel: &Address, service: &str) -> RedisResult<(u64, Routes)> {
        let state: HashMap<String, String> =
            self.link.query(sentinel, cmd("SENTINEL").arg("MASTER").arg(service)).await?;
        let epoch = state.get("config-epoch").and_then(|epoch| epoch.parse().ok());
        // During a failover only this command names the promoted replica.
        let primary = cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service).clone();
        let (host, port) = self.link.query(sentinel, &primary).await?;
        Ok((epoch.unwrap_or(0), vec![Address { host, port }; SHARDS].into()))
    }

    async fn ask_cluster_node(&self, node: &Address) -> RedisResult<(u64, Routes)> {
        let info = Info(self.link.query(node, cmd("CLUSTER").arg("INFO")).await?);
        let epoch = info.get("cluster_current_epoch").parse().unwrap_or(0);
        let ranges: Vec<Vec<Value>> = self.link.query(node, cmd("CLUSTER").arg("SLOTS")).await?;
        // A shard that nobody serves stays with this node, which will say so.
        let mut routes = vec![node.clone(); SHARDS];
        for range in ranges {
            let (first, last, primary): (u16, u16, Vec<Value>) = leading(range, 3)?;
            let (host, port): (Option<String>, u16) = leading(primary, 2)?;
            let host = host.filter(|host| !host.is_empty()).unwrap_or_else(|| node.host.clone());
            for shard in Shard::all().filter(|shard| (first..=last).contains(&shard.slot())) {
                routes[shard.index()] = Address { host: host.clone(), port };
            }
        }
        Ok((epoch, routes.into()))
    }
}

fn leading<T: deadpool_redis::redis::FromRedisValue>(mut values: Vec<Value>, count: usize) -> RedisResult<T> {
    values.truncate(count);
    Ok(from_redis_value(Value::Array(values))?)
}
