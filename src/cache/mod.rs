//! All of Redis. The steps that must be atomic are the scripts in `lua/`.

mod call;
mod copies;
mod dirty;
mod durability;
mod hash;
mod heads;
mod info;
mod keys;
mod link;
mod load;
mod plan;
mod primaries;
mod read;
mod script;
mod turns;
mod url;
mod write;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use deadpool_redis::redis::cmd;
use futures_util::future::select_ok;

pub use self::dirty::{Backlog, Flushed};
pub use self::durability::Durability;
pub use self::hash::Cached;
pub use self::load::Lease;
pub use self::read::Found;
pub use self::url::RedisUrl;
pub use self::write::{Detail, Outcome, Written};

use self::call::{Call, Reply};
use self::copies::Copies;
use self::keys::{Keys, Shard};
use self::primaries::Primaries;
use self::script::Runner;
use self::turns::Turns;
use self::writer::Writer;
use crate::batcher::Batcher;
use crate::cart::Limits;
use crate::outage::Unavailable;

/// The start of a primary's replication id. A cart cached under another may be out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(u64);

impl Epoch {
    fn parse(replication_id: &str) -> Option<Self> {
        u64::from_str_radix(replication_id.get(..12)?, 16).ok().map(Self)
    }
}

#[derive(Clone)]
pub struct Cache {
    runner: Arc<Runner>,
    copies: Arc<Copies>,
    checks: Arc<heads::Checks>,
    reads: Arc<Batcher<Call, Reply>>,
    writer: Arc<Writer>,
    turns: Turns,
    ttl: Duration,
    limits: Limits,
}

impl Cache {
    pub async fn connect(url: RedisUrl, prefix: &str, ttl: Duration, limits: Limits) -> anyhow::Result<Self> {
        let primaries = Arc::new(Primaries::find(url).await?);
        let (runner, turns) = (Arc::new(Runner::new(primaries, Keys::new(prefix))), Turns::default());
        let copies = Arc::new(Copies::new(ttl));
        let cache = Self {
            checks: heads::batcher(runner.clone(), turns.clone()),
            reads: read::batcher(runner.clone(), ttl, turns.clone()),
            writer: Writer::spawn(runner.with_own_link(), copies.clone(), limits, turns.clone())?,
            copies,
            runner,
            turns,
            ttl,
            limits,
        };
        cache.check_topology().await?;
        let call = [Call::on_shard(Shard::FIRST, keys::LAYOUT)];
        let layout = cache.runner.run(&script::LAYOUT, "{}", &call).await.remove(0)?.text;
        ensure!(
            layout == keys::LAYOUT,
            "Redis holds carts in layout {layout}, and this release knows only layout {}: upgrade cartback",
            keys::LAYOUT
        );
        Ok(cache)
    }

    /// The same cache, with a connection on the calling thread's runtime.
    pub fn for_this_thread(&self) -> Self {
        let runner = Arc::new(self.runner.with_own_link());
        let checks = heads::batcher(runner.clone(), self.turns.clone());
        let reads = read::batcher(runner.clone(), self.ttl, self.turns.clone());
        Self { runner, checks, reads, ..self.clone() }
    }

    pub fn topology(&self) -> &'static str {
        self.runner.primaries.url.topology.name()
    }

    /// Follows a failover or a resharding.
    pub async fn find_primaries(&self) -> Result<(), Unavailable> {
        self.runner.primaries.refresh().await
    }

    /// Whether any primary answers.
    pub async fn answers(&self) -> bool {
        let (nodes, ping) = (self.runner.primaries.nodes(), cmd("PING"));
        let pings = nodes.iter().map(|node| Box::pin(self.runner.link.query::<()>(node, &ping)));
        select_ok(pings.collect::<Vec<_>>()).await.map_err(Unavailable::redis).is_ok()
    }
}
