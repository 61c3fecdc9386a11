//! One round trip to Redis for a batch of reads and writes: plan, swap, answer.

use std::sync::Arc;

use super::plan::Plan;
use super::{Copies, Obstacle, Outcome, Request, Unstored};
use crate::batcher::{Batcher, Job};
use crate::cache::layout::HashEdit;
use crate::cache::scripts::{Swap, Swapped};
use crate::cache::{CacheSettings, CachedCart, Lease, Scripts, fault_in};
use crate::cart::{Effect, UserId};
use crate::fault::Fault;
use crate::fence::{Fence, KnownFence, Shard};
use crate::outage::Unavailable;

type CartJob = Job<Request, Result<Outcome, Obstacle>>;

pub struct Round {
    scripts: Arc<Scripts>,
    fence: KnownFence,
    settings: Arc<CacheSettings>,
    copies: Arc<Copies>,
    /// Names this thread to the other writers, when it is its turn at a cart.
    writer: String,
}

/// The reads of one cart, or the writes to it, which share one call.
struct Group {
    jobs: usize,
    /// `None` without a copy to start from. Then the call only fetches the cart.
    plan: Option<Plan>,
    /// The cart stays clean, and is installed or has been in use for a while: give it this long in Redis.
    ttl_ms: Option<u64>,
}

impl Round {
    pub fn batcher(
        scripts: Arc<Scripts>,
        fence: KnownFence,
        settings: Arc<CacheSettings>,
        copies: Arc<Copies>,
    ) -> Arc<Batcher<Request, Result<Outcome, Obstacle>>> {
        let round = Arc::new(Self { scripts, fence, settings, copies, writer: Lease::new_token() });
        Batcher::new(move |jobs| round.clone().run(jobs))
    }

    /// Returns the jobs that need another round.
    async fn run(self: Arc<Self>, mut jobs: Vec<CartJob>) -> Vec<CartJob> {
        let fence = self.fence.get();
        jobs.sort_by(|a, b| group_key(a).cmp(&group_key(b)));
        let jobs_by_group = || jobs.chunk_by(|a, b| group_key(a) == group_key(b));
        let groups: Vec<_> = jobs_by_group().map(|jobs| self.plan(jobs, &fence)).collect();
        let swaps = groups.iter().zip(jobs_by_group()).map(|(group, jobs)| swap_for(group, jobs, &fence)).collect();

        let replies = self.scripts.swap(&self.writer, fence.resync_due.is_some(), swaps).await;
        if replies.iter().any(|reply| reply.as_ref().is_err_and(|error| fault_in(error) == Some(Fault::REDIS_FULL))) {
            // If this fails, they expire soon anyway.
            let _ = self.scripts.evict(&self.copies.blanks.give_way(), false).await;
        }

        let mut jobs = jobs.into_iter();
        let mut unanswered = Vec::new();
        for (group, reply) in groups.into_iter().zip(replies) {
            let mut group_jobs = jobs.by_ref().take(group.jobs);
            self.answer(group, reply, &mut group_jobs, fence.revision, &mut unanswered);
            unanswered.extend(group_jobs);
        }
        unanswered
    }

    fn plan(&self, jobs: &[CartJob], fence: &Fence) -> Group {
        let oldest = &jobs[0].request;
        let copy = self.copies.get(&oldest.user);
        let is_due_for_renewal = copy.as_ref().is_some_and(|copy| copy.kept_at.elapsed() > self.settings.ttl / 4);
        let generation = fence.generation(Shard::of(&oldest.user));
        let start = later_of(oldest.known.as_ref(), copy.map(|copy| copy.cached));
        let start = start.filter(|cached| cached.head.generation == generation);

        let plan = start.map(|start| Plan::new(start, jobs.iter().map(|job| &job.request), self.settings.limits));
        let needs_ttl = |plan: &&Plan| !plan.changes_cart() && (is_due_for_renewal || !plan.before.is_installed());
        let ttl =
            plan.as_ref().filter(needs_ttl).map(|plan| self.copies.blanks.ttl_for(&plan.after.cart, self.settings.ttl));
        Group { jobs: jobs.len(), plan, ttl_ms: ttl.map(|ttl| ttl.as_millis() as u64) }
    }

    /// Leaves in `jobs` those that the reply does not concern.
    fn answer(
        &self,
        group: Group,
        reply: Result<Swapped, Unavailable>,
        jobs: &mut impl Iterator<Item = CartJob>,
        revision: u64,
        unanswered: &mut Vec<CartJob>,
    ) {
        let obstacle = match reply {
            Ok(Swapped::Same) => return self.answer_as_planned(group, jobs, revision, Unstored::Nothing),
            Ok(Swapped::Dirty(new_keys)) => {
                return self.answer_as_planned(group, jobs, revision, Unstored::Changes { new_keys });
            }
            Ok(Swapped::Cart(text)) => return self.answer_from_hash(&text, jobs, revision, unanswered),
            Ok(Swapped::NoRoom) => return,
            Ok(Swapped::Lease(text)) => Lease::parse(&text).map_or(Unavailable::Damaged.into(), Obstacle::Cold),
            Ok(Swapped::Unflushed) => Obstacle::Unflushed,
            Ok(Swapped::Unsealed) => Obstacle::Unsealed,
            Ok(Swapped::Wait) => Obstacle::OthersTurn,
            Err(error) => error.into(),
        };
        jobs.for_each(|job| job.answer(Err(obstacle.clone())));
    }

    fn answer_as_planned(
        &self,
        Group { plan, ttl_ms, .. }: Group,
        jobs: &mut impl Iterator<Item = CartJob>,
        revision: u64,
        unstored: Unstored,
    ) {
        let Some(plan) = plan else { return };
        if plan.changes_cart() || ttl_ms.is_some() {
            self.copies.keep(&plan.after);
        }
        for (step, job) in plan.steps.into_iter().zip(jobs) {
            // Redis tells only a write whether the cart is dirty.
            let unstored = if job.request.write.is_some() { unstored } else { Unstored::Anything };
            let outcome = step.map(|(cached, effect)| Outcome { cached, effect, revision, unstored, read_at: None });
            job.answer(outcome.map_err(Obstacle::Refused));
        }
    }

    /// The cart answers the reads. The writes start from it in the next round.
    fn answer_from_hash(
        &self,
        text: &[u8],
        jobs: &mut impl Iterator<Item = CartJob>,
        revision: u64,
        unanswered: &mut Vec<CartJob>,
    ) {
        let mut fetched = None;
        for mut job in jobs {
            let fetch =
                || CachedCart::from_text(&job.request.user, text).map(Arc::new).inspect(|new| self.copies.keep(new));
            match fetched.get_or_insert_with(fetch).clone() {
                Err(unreadable) => job.answer(Err(Obstacle::Unreadable(unreadable))),
                Ok(cached) if job.request.write.is_some() => {
                    job.request.known = Some(cached);
                    unanswered.push(job);
                }
                Ok(cached) => {
                    let effect = Effect::Applied;
                    job.answer(Ok(Outcome { cached, effect, revision, unstored: Unstored::Anything, read_at: None }));
                }
            }
        }
    }
}

/// Reads stand apart from writes, so that they go on when a write has to wait or is refused.
fn group_key(job: &CartJob) -> (&UserId, bool) {
    (&job.request.user, job.request.write.is_some())
}

/// Another thread may have moved the cart on since a request came to know it.
fn later_of(known: Option<&Arc<CachedCart>>, copy: Option<Arc<CachedCart>>) -> Option<Arc<CachedCart>> {
    let Some(known) = known else { return copy };
    let is_later = |copy: &Arc<CachedCart>| copy.head.load == known.head.load && copy.head.stamp > known.head.stamp;
    copy.filter(is_later).or_else(|| Some(known.clone()))
}

fn swap_for<'a>(group: &'a Group, jobs: &'a [CartJob], fence: &'a Fence) -> (&'a UserId, Swap<'a>) {
    let Request { user, write, known, ignores_turn } = &jobs[0].request;
    let plan = group.plan.as_ref();
    let HashEdit { set, remove } = plan.map(Plan::edit).unwrap_or_default();
    let swap = Swap {
        expected: plan.map_or(&fence.generations[Shard::of(user).index()], |plan| plan.before.head.as_str()),
        set,
        remove,
        ttl_ms: group.ttl_ms,
        new_keys: write.as_ref().map(|_| plan.map_or(0, |plan| plan.new_keys)),
        // It starts from what the last round fetched, so if it loses, it has lost twice.
        claims_turn: write.is_some() && known.as_ref().is_some_and(|known| known.is_installed()),
        ignores_turn: *ignores_turn,
    };
    (user, swap)
}
