//! Commits for requests that wait: at once, and shared by all who are waiting.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Flusher, back_off, journal};
use crate::batcher::{Batcher, Job, Lane};
use crate::cache::{Obstacle, Outcome};
use crate::cart::UserId;
use crate::fence::{Fence, Shard};
use crate::outage::Unavailable;
use crate::store::{StoreError, Verdict};

type CommitJob = Job<Outcome, Result<Verdict, StoreError>>;

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Journal,
    Tables,
}

#[derive(Clone)]
pub struct Committer {
    flusher: Flusher,
    target: Target,
    commits: Arc<Batcher<Outcome, Result<Verdict, StoreError>>>,
}

impl Committer {
    pub fn to_journal(flusher: Flusher) -> Self {
        Self::new(flusher, Target::Journal)
    }

    pub fn to_tables(flusher: Flusher) -> Self {
        Self::new(flusher, Target::Tables)
    }

    fn new(flusher: Flusher, target: Target) -> Self {
        let shared = Arc::new(flusher.clone());
        Self { flusher, target, commits: Batcher::new(move |jobs| commit_batch(shared.clone(), target, jobs)) }
    }

    /// Succeeds once MySQL has committed this state of the cart or a later one, in the generation that served it.
    pub async fn commit(&self, outcome: &Outcome) -> Result<(), Unavailable> {
        let mut latest = outcome.clone();
        // The request's deadline ends this if the row stays locked.
        for attempt in 0.. {
            match self.submit(latest.clone()).await? {
                Ok(Verdict::Written | Verdict::Current) => return Ok(()),
                Err(StoreError::Collided) => back_off(attempt).await,
                Err(StoreError::Fenced) => latest = Box::pin(self.read_again(&latest)).await?,
                Ok(Verdict::Beaten | Verdict::Busy) => break,
                // The background flusher reports a cart that MySQL refuses. It is no outage.
                Err(StoreError::Refused { .. }) if self.target == Target::Tables => return Err(Unavailable::Refused),
                Err(error) => return Err(error.into()),
            }
        }
        Err(Unavailable::Unconfirmed)
    }

    /// One try at storing whatever Redis holds of the cart, of any generation. The caller looks again.
    pub async fn store_leftover(&self, user: &UserId) -> Result<(), Obstacle> {
        let Some(taken) = self.take(user).await? else { return Ok(()) };
        match self.submit(taken).await? {
            Ok(_) | Err(StoreError::Collided) => Ok(()),
            Err(StoreError::Fenced) => Err(Obstacle::Unsealed),
            Err(StoreError::Refused { .. }) => Err(Obstacle::Unavailable(Unavailable::Refused)),
            Err(error) => Err(Unavailable::from(error).into()),
        }
    }

    async fn submit(&self, outcome: Outcome) -> Result<Result<Verdict, StoreError>, Unavailable> {
        let lane = match self.target {
            Target::Journal => Lane::ONLY,
            // The batch goes on to mark its carts clean.
            Target::Tables => self.flusher.cache.lane_of(&outcome.cached.cart.user_id),
        };
        self.commits.submit(lane, outcome).await
    }

    /// After the fence has changed, a write stands only if Redis still holds it, in the generation that counts.
    async fn read_again(&self, fenced: &Outcome) -> Result<Outcome, Unavailable> {
        let Flusher { cache, recovery, .. } = &self.flusher;
        let user = &fenced.cached.cart.user_id;
        let head = fenced.cached.head;
        if cache.fence.get().revision == fenced.revision {
            recovery.ensure_sealed(Shard::of(user)).await?;
        }
        let still_counts = |taken: &Outcome| {
            let fence = cache.fence.get();
            let is_same_load = taken.cached.head.load == head.load && taken.cached.head.stamp >= head.stamp;
            is_same_load && fence.generation(Shard::of(user)) == head.generation
        };
        match self.take(user).await {
            Ok(Some(taken)) if still_counts(&taken) => Ok(taken),
            Err(Obstacle::Unavailable(error)) => Err(error),
            _ => Err(Unavailable::Unconfirmed),
        }
    }

    async fn take(&self, user: &UserId) -> Result<Option<Outcome>, Obstacle> {
        let cache = &self.flusher.cache;
        cache.take(&cache.fence.get(), std::slice::from_ref(user)).await.remove(0)
    }
}

/// A cart's latest state stands for all who wait on that cart.
async fn commit_batch(flusher: Arc<Flusher>, target: Target, mut jobs: Vec<CommitJob>) -> Vec<CommitJob> {
    let fence = flusher.cache.fence.get();
    for job in jobs.extract_if(.., |job| job.request.revision != fence.revision) {
        job.answer(Err(StoreError::Fenced));
    }
    jobs.sort_by(|a, b| latest_first(a).cmp(&latest_first(b)));
    let by_cart = || jobs.chunk_by(|a, b| latest_first(a).0 == latest_first(b).0);
    let latest: Vec<_> = by_cart().map(|jobs| jobs[0].request.clone()).collect();
    let counts: Vec<_> = by_cart().map(<[_]>::len).collect();

    let verdicts = commit(&flusher, target, &latest, &fence).await;

    let mut jobs = jobs.into_iter();
    let mut unanswered = Vec::new();
    for ((committed, count), verdict) in latest.iter().zip(counts).zip(verdicts) {
        for job in jobs.by_ref().take(count) {
            if job.request.cached.head.load == committed.cached.head.load {
                job.answer(verdict.clone());
            } else {
                unanswered.push(job);
            }
        }
    }
    unanswered
}

fn latest_first(job: &CommitJob) -> (&UserId, Reverse<u64>) {
    let cart = &job.request.cached.cart;
    (&cart.user_id, Reverse(cart.stamp))
}

async fn commit(
    flusher: &Flusher,
    target: Target,
    batch: &[Outcome],
    fence: &Fence,
) -> Vec<Result<Verdict, StoreError>> {
    match target {
        _ if batch.is_empty() => Vec::new(),
        Target::Tables => flusher.save_and_clean(batch, fence).await.0,
        Target::Journal => {
            let appended = journal::append(&flusher.store, batch, fence.revision).await;
            vec![appended.map(|()| Verdict::Written); batch.len()]
        }
    }
}
