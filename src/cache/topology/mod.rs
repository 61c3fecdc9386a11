//! Which Redis servers there are, connections to them, and their settings.

mod info;
mod link;
mod primaries;
mod risks;
mod url;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{bail, ensure};
use deadpool_redis::redis::cmd;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};

pub use self::info::Info;
pub use self::primaries::Primaries;
pub use self::url::{Address, RedisUrl, Topology};

use self::link::Link;
use crate::fence::Shard;
use crate::outage::{REDIS, Unavailable};

const KEYS_PER_SCAN: usize = 500;

/// The primaries, and one runtime's connections to them.
pub struct Servers {
    pub primaries: Arc<Primaries>,
    pub link: Link,
}

impl Servers {
    pub fn new(primaries: Arc<Primaries>) -> Self {
        Self { link: primaries.new_link(), primaries }
    }

    /// Catches a URL whose form does not fit the server it names, and a Redis that bars what the scripts need.
    pub async fn check_kind(&self) -> anyhow::Result<()> {
        let url = &self.primaries.url;
        let Some(node) = self.primaries.routes().nodes().pop_first() else { return Ok(()) };
        if url.topology == Topology::Standalone {
            let info = self.link.query(&node, &cmd("INFO")).await;
            let info = Info(info.map_err(|error| REDIS.record(format_args!("{node}: {error}")))?);
            ensure!(info.get("cluster_enabled") != "1", "{node} is a Cluster node: use redis+cluster://");
            ensure!(info.get("sentinel_masters").is_empty(), "{node} is a sentinel: use redis+sentinel://");
        }
        let ask = cmd("EVAL").arg("return redis.call('INFO', 'replication')").arg(0).take();
        let cause = match self.link.query(&node, &ask).await {
            Ok(info) if !Info(String::clone(&info)).get("master_replid").is_empty() => return Ok(()),
            Ok(_) => "it reports none".to_owned(),
            // That one primary is away says nothing about its kind.
            Err(error) if error.is_io_error() => return Ok(()),
            Err(error) if error.to_string().contains("without any input keys") => bail!(
                "{node} takes no script without a key, which marks ElastiCache Serverless. That service hides its \
                 shards, so cartback could miss a failover: use a node-based ElastiCache cluster"
            ),
            Err(error) => error.to_string(),
        };
        bail!(
            "{node} does not give scripts its replication id through INFO ({cause}), so cartback could not tell \
             when it has gone back in time: allow INFO, or use another Redis service"
        )
    }

    /// The keys that match, on these shards' primaries, a page at a time.
    pub fn scan(
        &self,
        shards: &[Shard],
        pattern: String,
    ) -> impl Stream<Item = Result<Vec<String>, Unavailable>> + use<'_> {
        let routes = self.primaries.routes();
        let nodes: BTreeSet<_> = shards.iter().map(|&shard| routes.primary_of(shard).clone()).collect();
        stream::iter(nodes).flat_map(move |node| {
            let pattern = pattern.clone();
            stream::try_unfold(Some(0_u64), move |cursor| {
                let node = node.clone();
                let pattern = pattern.clone();
                async move {
                    let Some(cursor) = cursor else { return Ok(None) };
                    let scan = cmd("SCAN").arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(KEYS_PER_SCAN).take();
                    let (next, keys): (u64, _) =
                        self.link.query(&node, &scan).await.map_err(|error| REDIS.record(error))?;
                    Ok(Some((keys, (next != 0).then_some(next))))
                }
            })
        })
    }
}

/// Fails if a server refuses this URL's logins, or if none answers.
async fn check_logins(url: RedisUrl) -> anyhow::Result<()> {
    // The URL's own servers come first, because a search for the primaries that fails is logged as an outage.
    let link = Link::new(Arc::new(url.clone()), Arc::default());
    ping(&link, &url.seeds).await?;
    let primaries = Primaries::find(url).await?;
    ping(&link, &Vec::from_iter(primaries.routes().nodes())).await
}

async fn ping(link: &Link, nodes: &[Address]) -> anyhow::Result<()> {
    let ping = cmd("PING");
    let replies = join_all(nodes.iter().map(|node| link.query::<()>(node, &ping))).await;
    for (node, reply) in nodes.iter().zip(&replies) {
        match reply {
            Err(error) if !error.is_io_error() => bail!("{node}: {error}"),
            _ => {}
        }
    }
    ensure!(replies.iter().any(Result::is_ok), "Redis does not answer");
    Ok(())
}
