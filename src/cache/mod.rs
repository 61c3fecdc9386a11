//! All of Redis, in five rooms. `docs/architecture.md` defines the words: head, lease, mark, seal and the others.
//!
//! | Room | Job |
//! |---|---|
//! | `topology` | Which servers there are, connections to them, and their health |
//! | `layout` | Key names, and a cart's hash and head as parsed types |
//! | `scripts` | The steps that must be atomic, each in Lua behind one typed function |
//! | `replicas` | Waiting until the replicas have a write |
//! | `carts` | Reading and writing carts, in batches, from this instance's local carts |

mod carts;
mod layout;
mod replicas;
mod scripts;
mod topology;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::{Stream, TryStreamExt};

pub use self::carts::{Answer, InTables, Obstacle, Request, Seen};
pub use self::layout::{CachedCart, Damaged, Head, Lease, StoredNote};
pub use self::scripts::{Backlog, DATABASE_CLAIM, Peeked, Rebuild, Rebuilt, RecoveryLease, Scripts, Seal};
pub use self::topology::RedisUrl;

use self::carts::{LocalCarts, Round};
use self::layout::{KeyNames, LAYOUT};
use self::replicas::{Lagging, Replicas};
use self::topology::{Primaries, Servers};
use crate::batcher::{Batcher, Lane};
use crate::cart::{Limits, UserId};
use crate::fault::Fault;
use crate::fence::{KnownFence, Shard};
use crate::outage::Unavailable;

pub struct CacheSettings {
    pub prefix: String,
    /// How long a clean, idle cart stays in Redis.
    pub ttl: Duration,
    pub limits: Limits,
    /// How long events are kept. With `None`, writes leave none.
    pub history: Option<Duration>,
    /// How many replicas have to confirm a write.
    pub replicas: u32,
    /// The memory for this instance's local carts.
    pub local_bytes: u64,
}

#[derive(Clone)]
pub struct Cache {
    pub scripts: Arc<Scripts>,
    pub fence: KnownFence,
    pub replicas: Replicas,
    settings: Arc<CacheSettings>,
    local: Arc<LocalCarts>,
    rounds: Arc<Batcher<Request, Result<Answer, Obstacle>>>,
}

impl Cache {
    /// It serves no cart until `fence` is set.
    pub async fn connect(url: RedisUrl, settings: CacheSettings) -> anyhow::Result<Self> {
        let servers = Servers::new(Arc::new(Primaries::find(url).await?));
        servers.check_kind().await?;
        let scripts = Scripts::new(servers, KeyNames::new(&settings.prefix));
        let layout = scripts.record_layout(LAYOUT).await?;
        ensure!(
            layout == LAYOUT,
            "Redis holds carts in layout {layout}, and this release knows only layouts up to {LAYOUT}: upgrade cartback"
        );
        let local = Arc::new(LocalCarts::new(settings.local_bytes));
        Ok(Self::new(scripts, KnownFence::unknown(), Arc::new(settings), local, Lagging::default()))
    }

    /// The same cache, with its own connections and lanes on the calling thread's runtime.
    pub fn for_this_thread(&self) -> Self {
        let scripts = Scripts::new(Servers::new(self.primaries().clone()), self.scripts.keys.clone());
        Self::new(scripts, self.fence.clone(), self.settings.clone(), self.local.clone(), self.replicas.lagging.clone())
    }

    fn new(
        scripts: Scripts,
        fence: KnownFence,
        settings: Arc<CacheSettings>,
        local: Arc<LocalCarts>,
        lagging: Lagging,
    ) -> Self {
        let servers = Servers::new(scripts.servers.primaries.clone());
        let replicas = Replicas::new(settings.replicas, servers, scripts.keys.clone(), lagging);
        let scripts = Arc::new(scripts);
        let rounds = Round::batcher(scripts.clone(), fence.clone(), settings.clone(), local.clone());
        Self { scripts, fence, replicas, settings, local, rounds }
    }

    pub fn limits(&self) -> Limits {
        self.settings.limits
    }

    pub fn history(&self) -> Option<Duration> {
        self.settings.history
    }

    pub fn topology(&self) -> &'static str {
        self.primaries().url.topology.name()
    }

    pub fn lane_of(&self, user: &UserId) -> Lane {
        self.primaries().routes().lane_of(Shard::of(user))
    }

    /// The lane of this shard's primary, and all of that primary's shards.
    pub fn primary_of(&self, shard: Shard) -> (Lane, Vec<Shard>) {
        let mut primaries = self.shards_by_primary().into_iter();
        primaries.find(|(_, shards)| shards.contains(&shard)).expect("every shard has a primary")
    }

    /// Each primary's lane, and its shards.
    pub fn shards_by_primary(&self) -> Vec<(Lane, Vec<Shard>)> {
        self.primaries().routes().shards_by_primary()
    }

    /// Follows a failover or a resharding.
    pub async fn find_primaries(&self) -> Result<(), Unavailable> {
        self.primaries().refresh().await
    }

    /// After a managed failover the same address leads to the new primary, but only on a new connection.
    pub fn reconnect(&self) {
        self.primaries().reconnect();
    }

    /// What keeps the primary of this shard from taking writes, if anything.
    pub async fn fault_of(&self, shard: Shard) -> Option<Fault> {
        fault_in(&self.scripts.probe(shard).await.err()?)
    }

    /// Every reason why Redis could lose a write that it has answered.
    pub async fn risks(&self) -> Result<Vec<&'static str>, Unavailable> {
        self.scripts.servers.risks(self.replicas.count).await
    }

    /// The user of every cart on these shards' primaries, a page at a time, some perhaps twice.
    pub fn scan(&self, shards: &[Shard]) -> impl Stream<Item = Result<Vec<UserId>, Unavailable>> + use<'_> {
        let pages = self.scripts.servers.scan(shards, self.scripts.keys.every_cart());
        pages.map_ok(|keys| keys.iter().filter_map(|key| KeyNames::user_of(key)).collect())
    }

    fn primaries(&self) -> &Arc<Primaries> {
        &self.scripts.servers.primaries
    }
}

pub fn fault_in(error: &Unavailable) -> Option<Fault> {
    let Unavailable::Redis(cause) = error else { return None };
    let named =
        [("MISCONF", Fault::REDIS_NOT_SAVING), ("NOREPLICAS", Fault::REDIS_LACKS_REPLICAS), ("OOM", Fault::REDIS_FULL)];
    let fault = named.into_iter().find(|(code, _)| cause.contains(code));
    Some(fault.map_or(Fault::REDIS_DOWN, |(_, fault)| fault))
}
