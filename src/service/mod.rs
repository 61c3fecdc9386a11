//! The use cases: read through, write, merge, check out, and the operator's jobs.

mod abandoned;
mod ack;
mod checkout;
mod decide;
mod erase;
mod erase_events;
mod export;
mod history;
mod import;
mod load;
mod merge;
mod monitor;
mod products;
mod purge;
mod queues;
mod retention;
mod status;
mod submit;
mod write;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

pub use self::ack::Ack;
pub use self::checkout::Origin;
pub use self::export::Export;
pub use self::import::{Imported, Source};
pub use self::products::Replaced;
pub use self::purge::Purged;
pub use self::status::Status;
pub use self::submit::Written;
pub use crate::fault::Fault;
pub use crate::flush::Tally;
pub use crate::store::{EventId, EventsJson, FeedCursor, FeedPage, IdleCart, IdleFilter};

use self::load::Loader;
use self::monitor::KnownFaults;
use self::queues::Queues;
use crate::cache::{Cache, DATABASE_CLAIM};
use crate::cart::Refusal;
use crate::flush::{Committer, Flusher, Recovery, Target};
use crate::outage::Unavailable;
use crate::store::{MySqlUrl, Store};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// Methods that retry do so until their caller's deadline drops them. Every step is safe to drop.
#[derive(Clone)]
pub struct Carts {
    pub ack: Ack,
    pub flusher: Flusher,
    cache: Cache,
    recovery: Recovery,
    faults: Arc<KnownFaults>,
    /// For the fence and the operator's queries.
    store: Store,
    loader: Loader,
    journal: Committer,
    commit_interval: Duration,
    committer: Committer,
    /// Checkout has its own connections, so it never queues behind a backlog.
    checkout_store: Store,
    checkout_committer: Committer,
    decisions: Arc<Queues>,
}

impl Carts {
    /// Checks both servers, and recovers the shards that need it.
    pub async fn connect(cache: Cache, mysql: &MySqlUrl, ack: Ack, commit_interval: Duration) -> anyhow::Result<Self> {
        let pool = || Store::connect(mysql);
        let (store, flush_store, checkout_store) = tokio::try_join!(pool(), pool(), pool())?;
        if let Some(fault) = store.faults().await.into_iter().find(|fault| fault.stops_commits()) {
            bail!("{fault}");
        }
        let recovery = Recovery::new(cache.clone(), store.clone());
        let flusher_on =
            |store: &Store| Flusher { cache: cache.clone(), store: store.clone(), recovery: recovery.clone() };
        let tables_interval = if ack == Ack::Mysql { commit_interval } else { Duration::ZERO };
        let carts = Self {
            commit_interval,
            ack,
            flusher: flusher_on(&flush_store),
            loader: Loader::new(cache.clone(), store.clone()),
            journal: Committer::new(flusher_on(&store), Target::Journal, commit_interval),
            committer: Committer::new(flusher_on(&flush_store), Target::Tables, tables_interval),
            checkout_committer: Committer::new(flusher_on(&checkout_store), Target::Tables, Duration::ZERO),
            faults: Arc::default(),
            decisions: Arc::default(),
            cache,
            recovery,
            store,
            checkout_store,
        };
        carts.recover_at_start().await?;
        Ok(carts)
    }

    async fn recover_at_start(&self) -> anyhow::Result<()> {
        let fence = self.store.fence().await?;
        self.cache.fence.set(Arc::new(fence.without_generations()));
        // Instances that were stopped just now, to move to this database, have left their claim behind.
        let deadline = Instant::now() + DATABASE_CLAIM + Duration::from_secs(1);
        while let Some(fault) = status::stranger(&self.cache, &fence).await {
            if let Some(other) = status::other_shop(&self.cache, &fence.shop_id).await {
                bail!(
                    "{fault}. Only if this database is a restored copy of that one, run: UPDATE cartback_fence SET shop_id = '{other}'"
                );
            }
            ensure!(Instant::now() < deadline, "{}: {fault}", fault.name);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        match self.recovery.ensure_all_sealed().await {
            // One primary of several may be away. The monitor names the fault, and recovers its shards later.
            Ok(()) | Err(Unavailable::Redis(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The same service, whose calls to Redis and loads never leave the calling thread, which is one of `threads`.
    pub fn for_this_thread(&self, threads: usize) -> Self {
        let cache = self.cache.for_this_thread();
        let store = self.store.for_this_thread();
        let loader = Loader::new(cache.clone(), store.clone());
        // An instance paces its commits as a whole. Several threads append on the main one, which outlives them all.
        let journal = if threads == 1 {
            let flusher = Flusher { cache: cache.clone(), store, recovery: self.recovery.clone() };
            Committer::new(flusher, Target::Journal, self.commit_interval)
        } else {
            self.journal.clone()
        };
        Self { cache, loader, journal, ..self.clone() }
    }
}
