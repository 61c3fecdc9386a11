//! Reading through: a cart that Redis lacks is read from MySQL, under the lease that the miss was given.

use std::sync::Arc;

use crate::batcher::{Batcher, Job, Lane};
use crate::cache::{Cache, CachedCart, Lease};
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::store::{Loaded, Store, StoreError};

type Load = Result<Arc<CachedCart>, Unavailable>;
type LoadJob = Job<(UserId, Lease), Load>;

#[derive(Clone)]
pub struct Loader {
    whole: Arc<Batcher<(UserId, Lease), Load>>,
    without_lines: Arc<Batcher<(UserId, Lease), Load>>,
}

impl Loader {
    pub fn new(cache: Cache, store: Store) -> Self {
        let shared = store.clone();
        Self {
            whole: Batcher::new(move |jobs| load_whole(cache.clone(), shared.clone(), jobs)),
            without_lines: Batcher::new(move |jobs| load_without_lines(store.clone(), jobs)),
        }
    }

    /// The cart is not in Redis yet. The request's next call installs it, if the lease still stands.
    pub async fn load(&self, user: &UserId, lease: Lease) -> Load {
        self.whole.submit(Lane::ONLY, (user.clone(), lease)).await?
    }

    /// Only an erasure may start from this. It works on a damaged cart too.
    pub async fn load_remains(&self, user: &UserId, lease: Lease) -> Load {
        self.without_lines.submit(Lane::ONLY, (user.clone(), lease)).await?
    }
}

/// Misses under one lease share a reading. Returns the jobs whose carts did not fit in this round trip.
async fn load_whole(cache: Cache, store: Store, jobs: Vec<LoadJob>) -> Vec<LoadJob> {
    let mut unread = Vec::with_capacity(jobs.len());
    for job in jobs {
        match cache.loaded_under(&job.request.0, job.request.1) {
            Some(cached) => job.answer(Ok(cached)),
            None => unread.push(job),
        }
    }
    unread.sort_by(|a, b| a.request.0.cmp(&b.request.0));
    let mut users: Vec<_> = unread.iter().map(|job| &job.request.0).collect();
    users.dedup();
    if users.is_empty() {
        return Vec::new();
    }

    let mut carts = match store.load_some(&users).await {
        Ok(carts) => carts,
        Err(error) => return fail_all(unread, &error),
    };
    let damaged = carts.iter().filter(|(_, loaded)| loaded.is_damaged);
    let damaged: Vec<_> = damaged.map(|(user, _)| (user.clone(), StoreError::Damaged.to_string())).collect();
    // The requests fail whether or not `status` gets to show why.
    let _ = cache.scripts.report(&damaged).await;

    let mut unanswered = Vec::new();
    let mut latest: Option<((UserId, Lease), Load)> = None;
    for job in unread {
        if let Some(Loaded { cart, is_damaged }) = carts.remove(&job.request.0) {
            let cached = Arc::new(CachedCart::leased(cart, job.request.1));
            let load = if is_damaged { Err(Unavailable::Damaged) } else { Ok(cached) };
            latest = Some((job.request.clone(), load.inspect(|cached| cache.share_load(cached))));
        }
        match &latest {
            Some((request, load)) if *request == job.request => job.answer(load.clone()),
            _ => unanswered.push(job),
        }
    }
    unanswered
}

/// Returns the second job for a cart, which gets a reading of its own.
async fn load_without_lines(store: Store, jobs: Vec<LoadJob>) -> Vec<LoadJob> {
    let users: Vec<_> = jobs.iter().map(|job| &job.request.0).collect();
    let mut carts = match store.load_without_lines(&users).await {
        Ok(carts) => carts,
        Err(error) => return fail_all(jobs, &error),
    };
    let mut unanswered = Vec::new();
    for job in jobs {
        let lease = job.request.1;
        match carts.remove(&job.request.0) {
            Some(loaded) => job.answer(Ok(Arc::new(CachedCart::leased(loaded.cart, lease)))),
            None => unanswered.push(job),
        }
    }
    unanswered
}

fn fail_all(jobs: Vec<LoadJob>, error: &Unavailable) -> Vec<LoadJob> {
    jobs.into_iter().for_each(|job| job.answer(Err(error.clone())));
    Vec::new()
}
