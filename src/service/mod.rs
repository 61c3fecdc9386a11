//! The use cases: read through, write, merge, check out, and the operator's jobs.

mod ack;
mod admin;
mod checkout;
mod import;
mod load;
mod merge;
mod monitor;
mod purge;
mod write;

use std::sync::Arc;

pub use self::ack::{Ack, AckMode, AckPolicy};
pub use self::admin::Status;
pub use self::checkout::Origin;
pub use self::import::Imported;
pub use self::purge::Purged;
pub use crate::cache::{Detail, Written};
pub use crate::flush::Tally;
pub use crate::store::IdleCart;

use self::load::Loader;
use self::monitor::Health;
use crate::cache::Cache;
use crate::cart::Refusal;
use crate::flush::{Committer, Flusher};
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
    cache: Cache,
    pub ack: Arc<AckPolicy>,
    health: Arc<Health>,
    loader: Loader,
    /// For loads and the operator's queries.
    store: Store,
    pub flusher: Flusher,
    committer: Committer,
    /// Checkout has its own connections, so it never queues behind a backlog.
    checkout_store: Store,
    checkout_committer: Committer,
}

impl Carts {
    pub async fn connect(cache: Cache, mysql: &MySqlUrl, ack: AckMode) -> Result<Self, Unavailable> {
        let pool = || Store::connect(mysql);
        let (store, flush_store, checkout_store) = tokio::try_join!(pool(), pool(), pool())?;
        let flusher = Flusher::new(cache.clone(), flush_store);
        Ok(Self {
            ack: Arc::new(AckPolicy::decide(ack, &cache).await?),
            health: Arc::default(),
            loader: Loader::spawn(cache.clone(), store.clone()),
            committer: Committer::spawn(flusher.clone()),
            checkout_committer: Committer::spawn(Flusher::new(cache.clone(), checkout_store.clone())),
            cache,
            store,
            flusher,
            checkout_store,
        })
    }

    /// The same service, whose warm reads never leave the calling thread.
    pub fn for_this_thread(&self) -> Self {
        Self { cache: self.cache.for_this_thread(), ..self.clone() }
    }
}

/// For a step that is safe to repeat: starts it over if its copy of the cart turned out to be lost.
async fn until_confirmed<T, Attempt: Future<Output = Result<T, Error>>>(
    attempt: impl Fn() -> Attempt,
) -> Result<T, Error> {
    match attempt().await {
        Err(Error::Unavailable(Unavailable::Unconfirmed)) => attempt().await,
        settled => settled,
    }
}
