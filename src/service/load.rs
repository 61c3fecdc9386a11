//! Reading through: a miss takes a lease, reads MySQL, and installs the cart.

use std::sync::Arc;
use std::time::Duration;

use super::Carts;
use crate::batcher::Batcher;
use crate::cache::{Cache, Cached, Lease};
use crate::cart::{ProductId, UserId};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::store::Store;

const FENCE_POLL: Duration = Duration::from_millis(20);

/// Misses on one cart share a read, or find it cached by their turn.
#[derive(Clone)]
pub struct Loader(Arc<Batcher<UserId, Lease>>);

impl Loader {
    pub fn spawn(cache: Cache, store: Store) -> Self {
        Self(Batcher::spawn_for_carts(
            |_| 0,
            move |users: Vec<UserId>| {
                let (cache, store) = (cache.clone(), store.clone());
                async move { load(&cache, &store, &users).await }
            },
        ))
    }
}

/// Users must differ.
pub async fn load(cache: &Cache, store: &Store, users: &[UserId]) -> Vec<Result<Lease, Unavailable>> {
    let leases = cache.lease(users).await;
    let mut outcomes = leases.clone();
    let granted = leases.iter().enumerate().filter_map(|(index, lease)| match lease {
        Ok(Lease::Granted(lease)) => Some((index, lease.as_str())),
        _ => None,
    });
    let mut waiting: Vec<_> = granted.collect();
    while !waiting.is_empty() {
        let wanted: Vec<_> = waiting.iter().map(|&(index, _)| &users[index]).collect();
        let records = match store.load_some(&wanted).await {
            Ok(records) => records,
            Err(error) => {
                waiting.iter().for_each(|&(index, _)| outcomes[index] = Err(error.clone()));
                break;
            }
        };
        let (mut indexes, mut leased) = (Vec::new(), Vec::new());
        for ((index, lease), record) in std::mem::take(&mut waiting).into_iter().zip(records) {
            let Some(record) = record else {
                waiting.push((index, lease));
                continue;
            };
            indexes.push(index);
            leased.push((lease, record));
        }
        for (index, installed) in indexes.into_iter().zip(cache.install(leased).await) {
            outcomes[index] = installed.map(Lease::Cached);
        }
    }
    outcomes
}

impl Carts {
    /// The cart; with `only`, perhaps just its version and that product's line without attributes.
    pub async fn read(&self, user: &UserId, only: Option<&ProductId>) -> Result<Arc<Cached>, Unavailable> {
        let mut misses = 0;
        loop {
            if let Some(cached) = self.cache.read(user, only).await? {
                count_lookup(misses);
                return Ok(cached);
            }
            misses += 1;
            if let Some(cached) = self.load(user).await? {
                count_lookup(misses);
                return Ok(cached);
            }
        }
    }

    /// Does one step toward having the cart cached. Unless that gives the cart, the caller looks again.
    pub(super) async fn load(&self, user: &UserId) -> Result<Option<Arc<Cached>>, Unavailable> {
        match self.loader.0.submit(user.clone()).await? {
            Lease::Unflushed => self.committer.flush(user).await?,
            Lease::Fenced => tokio::time::sleep(FENCE_POLL).await,
            Lease::Cached(cached) => return Ok(cached),
            Lease::Granted(_) => {}
        }
        Ok(None)
    }
}

pub fn count_lookup(misses: u32) {
    if misses == 0 { &METRICS.cache_hits } else { &METRICS.cache_misses }.inc();
}
