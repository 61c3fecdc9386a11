//! Which Redis node is the primary of each shard.
//!
//! Sentinel and Cluster differ only in whom we ask. We ask everyone and believe the highest
//! configuration epoch, so a node on the losing side of a partition cannot lead us back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, RwLock};

use deadpool_redis::redis::{ErrorKind, RedisResult, Value, cmd, from_redis_value};
use futures_util::future::join_all;

use super::info::Info;
use super::link::Link;
use super::url::{Address, RedisUrl, Topology};
use crate::batcher::Lane;
use crate::fence::{SHARDS, Shard};
use crate::outage::{REDIS, Unavailable};

/// For each shard, its primary and that primary's lane.
#[derive(Clone, PartialEq)]
pub struct Routes(Arc<[(Address, Lane)]>);

impl Routes {
    fn new(primaries: &[Address]) -> Self {
        let lane_of = |primary| Lane(primaries.iter().take_while(|other| *other != primary).count());
        Self(primaries.iter().map(|primary| (primary.clone(), lane_of(primary))).collect())
    }

    fn all_to(primary: Address) -> Self {
        Self::new(&vec![primary; SHARDS])
    }

    pub fn primary_of(&self, shard: Shard) -> &Address {
        &self.0[shard.index()].0
    }

    pub fn lane_of(&self, shard: Shard) -> Lane {
        self.0[shard.index()].1
    }

    pub fn nodes(&self) -> BTreeSet<Address> {
        Shard::all().map(|shard| self.primary_of(shard).clone()).collect()
    }

    pub fn shards_by_primary(&self) -> Vec<(Lane, Vec<Shard>)> {
        let mut shards = BTreeMap::<Lane, Vec<Shard>>::new();
        for shard in Shard::all() {
            shards.entry(self.lane_of(shard)).or_default().push(shard);
        }
        shards.into_iter().collect()
    }
}

pub struct Primaries {
    pub url: Arc<RedisUrl>,
    link: Link,
    routes: RwLock<Routes>,
    reconnects: Arc<AtomicU64>,
}

impl Primaries {
    pub async fn find(url: RedisUrl) -> Result<Self, Unavailable> {
        let url = Arc::new(url);
        let reconnects = Arc::<AtomicU64>::default();
        let link = Link::new(url.clone(), reconnects.clone());
        let routes = RwLock::new(Routes::all_to(url.seeds[0].clone()));
        let primaries = Self { url, link, routes, reconnects };
        *primaries.routes.write().unwrap() = primaries.ask_everyone().await?;
        Ok(primaries)
    }

    pub fn new_link(&self) -> Link {
        Link::new(self.url.clone(), self.reconnects.clone())
    }

    pub fn reconnect(&self) {
        self.reconnects.fetch_add(1, Ordering::Relaxed);
    }

    pub fn routes(&self) -> Routes {
        self.routes.read().unwrap().clone()
    }

    pub async fn refresh(&self) -> Result<(), Unavailable> {
        let routes = self.ask_everyone().await?;
        if routes != self.routes() {
            let primaries: Vec<_> = routes.nodes().iter().map(Address::to_string).collect();
            *self.routes.write().unwrap() = routes;
            tracing::info!(primaries = primaries.join(","), "Redis primaries changed");
        }
        Ok(())
    }

    async fn ask_everyone(&self) -> Result<Routes, Unavailable> {
        let mut witnesses: BTreeSet<_> = self.url.seeds.iter().cloned().collect();
        if self.url.topology == Topology::Cluster {
            witnesses.extend(self.routes().nodes());
        }
        let answers = join_all(witnesses.iter().map(|witness| self.ask(witness))).await;
        let newest = answers.iter().flatten().max_by_key(|(epoch, _)| *epoch);
        newest.map(|(_, routes)| routes.clone()).ok_or_else(|| {
            let errors = witnesses
                .iter()
                .zip(answers)
                .filter_map(|(witness, answer)| Some(format!("{witness}: {}", answer.err()?)));
            REDIS.record(errors.collect::<Vec<_>>().join("; "))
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
        Ok((epoch.unwrap_or(0), Routes::all_to(Address { host, port })))
    }

    async fn ask_cluster_node(&self, node: &Address) -> RedisResult<(u64, Routes)> {
        let info = Info(self.link.query(node, cmd("CLUSTER").arg("INFO")).await?);
        let epoch = info.get("cluster_current_epoch").parse().unwrap_or(0);
        let ranges: Vec<Vec<Value>> = self.link.query(node, cmd("CLUSTER").arg("SLOTS")).await?;
        if ranges.is_empty() {
            // A node that was removed from the Cluster keeps its epoch, and must not be believed for it.
            return Err((ErrorKind::Client, "it knows of no slots").into());
        }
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
        Ok((epoch, Routes::new(&routes)))
    }
}

fn leading<T: deadpool_redis::redis::FromRedisValue>(mut values: Vec<Value>, count: usize) -> RedisResult<T> {
    values.truncate(count);
    Ok(from_redis_value(Value::Array(values))?)
}
