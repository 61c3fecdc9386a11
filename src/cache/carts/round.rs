//! One round trip to Redis for a batch of reads and writes: plan, swap, answer.

use std::sync::Arc;

use super::plan::{Plan, Untaken};
use super::{Answer, InTables, LocalCarts, Obstacle, Request, Seen};
use crate::batcher::{Batcher, Job};
use crate::cache::layout::HashEdit;
use crate::cache::scripts::{Swap, Swapped};
use crate::cache::{CacheSettings, CachedCart, Lease, Scripts, StoredNote, fault_in};
use crate::cart::UserId;
use crate::fault::Fault;
use crate::fence::{Fence, KnownFence, Shard};
use crate::outage::Unavailable;

type CartJob = Job<Request, Result<Answer, Obstacle>>;

pub struct Round {
    scripts: Arc<Scripts>,
    fence: KnownFence,
    settings: Arc<CacheSettings>,
    local: Arc<LocalCarts>,
}

/// The reads of one cart, or the writes to it, which share one call.
struct Group {
    jobs: usize,
    /// `None` without a cart to start from. Then the call only fetches the cart.
    plan: Option<Plan>,
    /// The cart stays clean, and is installed or has been in use for a while: give it this long in Redis.
    ttl_ms: Option<u64>,
}

impl Round {
    pub fn batcher(
        scripts: Arc<Scripts>,
        fence: KnownFence,
        settings: Arc<CacheSettings>,
        local: Arc<LocalCarts>,
    ) -> Arc<Batcher<Request, Result<Answer, Obstacle>>> {
        let round = Arc::new(Self { scripts, fence, settings, local });
        Batcher::new(move |jobs| round.clone().run(jobs))
    }

    /// Returns the jobs that need another round.
    async fn run(self: Arc<Self>, mut jobs: Vec<CartJob>) -> Vec<CartJob> {
        let fence = self.fence.get();
        jobs.sort_by(|a, b| group_key(a).cmp(&group_key(b)));
        let jobs_by_group = || jobs.chunk_by(|a, b| group_key(a) == group_key(b));
        let groups: Vec<_> = jobs_by_group().map(|jobs| self.plan(jobs, &fence)).collect();
        let swaps = groups.iter().zip(jobs_by_group()).map(|(group, jobs)| swap_for(group, jobs, &fence)).collect();

        let replies = self.scripts.swap(swaps).await;
        if replies.iter().any(|reply| reply.as_ref().is_err_and(|error| fault_in(error) == Some(Fault::REDIS_FULL))) {
            // If this fails, they expire soon anyway.
            let _ = self.scripts.evict(&self.local.blanks.give_way(), false).await;
        }

        let mut jobs = jobs.into_iter();
        let mut unanswered = Vec::new();
        for (group, reply) in groups.into_iter().zip(replies) {
            let mut group_jobs = jobs.by_ref().take(group.jobs);
            self.answer(group, reply, &mut group_jobs, &mut unanswered);
            unanswered.extend(group_jobs);
        }
        unanswered
    }

    fn plan(&self, jobs: &[CartJob], fence: &Fence) -> Group {
        let oldest = &jobs[0].request;
        let local = self.local.get(&oldest.user);
        let is_due_for_renewal = local.as_ref().is_some_and(|local| local.kept_at.elapsed() > self.settings.ttl / 4);
        let generation = fence.generation(Shard::of(&oldest.user));
        let start = later_of(oldest.known.as_ref(), local.map(|local| local.cached));
        let start = start.filter(|cached| cached.head.generation == *generation);

        let requests = jobs.iter().map(|job| &job.request);
        let plan = start.map(|start| Plan::new(start, requests, self.settings.limits, self.settings.history.is_some()));
        let needs_ttl = |plan: &&Plan| !plan.changes_cart() && (is_due_for_renewal || !plan.before.is_installed());
        let ttl =
            plan.as_ref().filter(needs_ttl).map(|plan| self.local.blanks.ttl_for(&plan.after.cart, self.settings.ttl));
        Group { jobs: jobs.len(), plan, ttl_ms: ttl.map(|ttl| ttl.as_millis() as u64) }
    }

    /// Leaves in `jobs` those that the reply does not concern.
    fn answer(
        &self,
        group: Group,
        reply: Result<Swapped, Unavailable>,
        jobs: &mut impl Iterator<Item = CartJob>,
        unanswered: &mut Vec<CartJob>,
    ) {
        let obstacle = match reply {
            Ok(Swapped::Same) => return self.answer_as_planned(group, jobs, InTables::All),
            Ok(Swapped::Dirty(note)) => return self.answer_as_planned(group, jobs, InTables::Only(note)),
            Ok(Swapped::Cart(text)) => return self.answer_from_hash(&text, jobs, unanswered),
            Ok(Swapped::NoRoom) => return,
            Ok(Swapped::Lease(text)) => Lease::parse(&text).map_or(Unavailable::Damaged.into(), Obstacle::Cold),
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
        in_tables: InTables,
    ) {
        let Some(plan) = plan else { return };
        if plan.changes_cart() || ttl_ms.is_some() {
            self.local.keep(&plan.after);
        }
        for (step, job) in plan.steps.into_iter().zip(jobs) {
            job.answer(match step {
                Ok((cached, None)) => Ok(Answer { seen: Seen::by_read(cached), effect: None }),
                Ok((cached, effect)) => Ok(Answer { seen: Seen::by_write(cached, in_tables), effect }),
                Err(Untaken::Refused(refusal)) => Err(Obstacle::Refused(refusal, plan.before.head.generation)),
                Err(Untaken::FullOfEvents) => {
                    Err(Obstacle::FullOfEvents(Seen::by_write(plan.after.clone(), in_tables)))
                }
            });
        }
    }

    /// The cart answers the reads. The writes start from it in the next round.
    fn answer_from_hash(&self, text: &[u8], jobs: &mut impl Iterator<Item = CartJob>, unanswered: &mut Vec<CartJob>) {
        let mut fetched = None;
        for mut job in jobs {
            let fetch =
                || CachedCart::from_text(&job.request.user, text).map(Arc::new).inspect(|new| self.local.keep(new));
            match fetched.get_or_insert_with(fetch).clone() {
                Err(damaged) => job.answer(Err(Obstacle::Damaged(damaged))),
                Ok(cached) if job.request.write.is_some() => {
                    job.request.known = Some(cached);
                    unanswered.push(job);
                }
                Ok(cached) => job.answer(Ok(Answer { seen: Seen::by_read(cached), effect: None })),
            }
        }
    }
}

/// Reads stand apart from writes, so that they go on when a write has to wait or is refused.
fn group_key(job: &CartJob) -> (&UserId, bool) {
    (&job.request.user, job.request.write.is_some())
}

/// Another thread may have moved the cart on since a request came to know it.
fn later_of(known: Option<&Arc<CachedCart>>, local: Option<Arc<CachedCart>>) -> Option<Arc<CachedCart>> {
    let Some(known) = known else { return local };
    let is_later = |local: &Arc<CachedCart>| {
        known.is_installed() && local.head.generation == known.head.generation && local.head.stamp > known.head.stamp
    };
    local.filter(is_later).or_else(|| Some(known.clone()))
}

fn swap_for<'a>(group: &'a Group, jobs: &'a [CartJob], fence: &'a Fence) -> (&'a UserId, Swap<'a>) {
    let Request { user, write, known, ignores_turn } = &jobs[0].request;
    let plan = group.plan.as_ref();
    let HashEdit { set, remove } = plan.map(Plan::edit).unwrap_or_default();
    let swap = Swap {
        expected: plan.map_or(fence.generation(Shard::of(user)).as_str(), |plan| plan.before.head.as_str()),
        set,
        remove,
        ttl_ms: group.ttl_ms,
        stored: write.as_ref().map(|_| plan.map(|plan| StoredNote::of(&plan.before.cart)).unwrap_or_default()),
        // It starts from what the last round fetched, so if it loses, it has lost twice.
        claims_turn: write.is_some() && known.as_ref().is_some_and(|known| known.is_installed()),
        ignores_turn: *ignores_turn,
    };
    (user, swap)
}
