//! Commits for requests that wait, shared by all who are waiting.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::save::{clean, save};
use super::{Flusher, journal};
use crate::batcher::{Batcher, Job, Lane};
use crate::cache::Seen;
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::retry::back_off;
use crate::store::StoreError;

type Committed = Result<(), StoreError>;

#[derive(Clone, Copy)]
pub enum Target {
    Journal,
    Tables,
}

#[derive(Clone)]
pub struct Committer {
    flusher: Arc<Flusher>,
    target: Target,
    commits: Arc<Batcher<Seen, Committed>>,
}

impl Committer {
    /// A commit waits up to `interval` for others to share it.
    pub fn new(flusher: Flusher, target: Target, interval: Duration) -> Self {
        let flusher = Arc::new(flusher);
        let shared = flusher.clone();
        Self {
            flusher,
            target,
            commits: Batcher::paced(interval, move |jobs| commit_batch(shared.clone(), target, jobs)),
        }
    }

    /// Succeeds once MySQL has committed this state of the cart or a later one, while its generation still counts.
    pub async fn commit(&self, seen: &Seen) -> Result<(), Unavailable> {
        let user = &seen.cart().user_id;
        let lane = match self.target {
            Target::Journal => Lane::ONLY,
            // The batch goes on to mark its carts clean.
            Target::Tables => self.flusher.cache.lane_of(user),
        };
        // The request's deadline ends this if the row stays locked.
        for attempt in 0.. {
            match self.commits.submit(lane, seen.clone()).await? {
                Ok(()) => return Ok(()),
                Err(StoreError::Fenced) if !self.flusher.recovery.still_counts(user, seen.generation()).await? => break,
                Err(StoreError::Fenced | StoreError::Collided) => back_off(attempt).await,
                Err(error) if matches!(self.target, Target::Tables) => return Err(error.of_one_cart()),
                Err(error) => return Err(error.into()),
            }
        }
        Err(Unavailable::Unconfirmed)
    }
}

/// A cart's latest state stands for all who wait on that cart.
async fn commit_batch<Unanswered>(
    flusher: Arc<Flusher>,
    target: Target,
    mut jobs: Vec<Job<Seen, Committed>>,
) -> Vec<Unanswered> {
    let Flusher { cache, store, .. } = &*flusher;
    let fence = cache.fence.get();
    for job in jobs.extract_if(.., |job| !fence.names(&job.request.cart().user_id, job.request.generation())) {
        job.answer(Err(StoreError::Fenced));
    }
    jobs.sort_by(|a, b| latest_first(a).cmp(&latest_first(b)));
    let by_cart = || jobs.chunk_by(|a, b| latest_first(a).0 == latest_first(b).0);
    let latest: Vec<_> = by_cart().map(|jobs| &jobs[0].request).collect();
    let counts: Vec<_> = by_cart().map(<[_]>::len).collect();

    let results = match target {
        _ if latest.is_empty() => Vec::new(),
        Target::Journal => vec![journal::append(store, &latest, fence.revision).await; latest.len()],
        Target::Tables => {
            let carts: Vec<_> = latest.iter().map(|seen| &*seen.cached).collect();
            let verdicts = save(store, &carts, fence.revision).await;
            // The commit stands even if this fails. The carts then stay dirty.
            let _ = clean(cache, &carts, &verdicts).await;
            verdicts.into_iter().map(|verdict| verdict.map(drop)).collect()
        }
    };

    let mut jobs = jobs.into_iter();
    for (count, result) in counts.into_iter().zip(results) {
        jobs.by_ref().take(count).for_each(|job| job.answer(result.clone()));
    }
    Vec::new()
}

fn latest_first(job: &Job<Seen, Committed>) -> (&UserId, Reverse<u64>) {
    let cart = job.request.cart();
    (&cart.user_id, Reverse(cart.stamp))
}
