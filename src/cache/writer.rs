//! The thread that sends an instance's writes to Redis.
//!
//! There is one, because a batch costs Redis an fsync however small it is, and because writes to
//! one cart can then share a call instead of racing each other.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::call::{Answer, Call};
use super::copies::{Copies, Seen};
use super::hash;
use super::plan::Plan;
use super::script::{self, Runner};
use super::turns::Turns;
use super::write::{Outcome, WriteJob, Writes};
use crate::cart::{Limits, UserId};

/// How long others wait for an instance that lost a race for a cart, should it never come back.
const TURN: Duration = Duration::from_millis(250);
/// Fewer writes than this are not worth a call of their own while another is in flight.
const SMALLEST_EARLY_BATCH: usize = 8;

pub struct Writer {
    pub queue: Arc<Writes>,
    pub runner: Runner,
    pub copies: Arc<Copies>,
    pub limits: Limits,
    pub turns: Turns,
}

impl Writer {
    pub fn spawn(self) -> std::io::Result<()> {
        let id = format!("{:016x}", rand::random::<u64>());
        let settings = serde_json::json!({"writer": id, "turn_ms": TURN.as_millis()}).to_string();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("writer".into()).spawn(move || {
            loop {
                // A panic costs the batches in flight a 503, and not the whole service.
                let _ = runtime.block_on(AssertUnwindSafe(self.run(&settings)).catch_unwind());
            }
        })?;
        Ok(())
    }

    /// A second batch follows the first as soon as it is of the usual size, so Redis need not wait for it.
    async fn run(&self, settings: &str) {
        let mut in_flight = FuturesUnordered::new();
        let (mut busy_carts, mut usual_size) = (Vec::<UserId>::new(), 0);
        let mut has_room = true;
        loop {
            let size = if in_flight.is_empty() { 1 } else { SMALLEST_EARLY_BATCH.max(usual_size * 7 / 8) };
            tokio::select! {
                biased;
                Some(landed) = in_flight.next() => {
                    let Landed { plans, jobs, answers } = landed;
                    busy_carts.retain(|user| plans.binary_search_by(|plan| plan.user.cmp(user)).is_err());
                    self.conclude_all(plans, jobs, answers);
                    has_room = true;
                }
                () = self.gather(size), if has_room => {
                    let jobs = self.queue.take(|request| busy_carts.binary_search(&request.user).is_err());
                    has_room = in_flight.is_empty();
                    if !jobs.is_empty() {
                        usual_size = (usual_size + jobs.len()).div_ceil(2);
                        busy_carts.extend(jobs.iter().map(|job| job.request.user.clone()));
                        busy_carts.sort_unstable();
                        in_flight.push(self.send(settings, jobs));
                    }
                }
            }
        }
    }

    async fn gather(&self, size: usize) {
        self.queue.wait_for(size).await;
        self.turns.let_reads_go().await;
    }

    async fn send(&self, settings: &str, mut jobs: Vec<WriteJob>) -> Landed {
        jobs.sort_by(|a, b| a.request.user.cmp(&b.request.user));
        let plan = |queue: &[WriteJob]| {
            let oldest = &queue[0].request;
            let plan = Plan::new(queue, oldest.fetched.clone().or_else(|| self.copies.get(&oldest.user)), self.limits);
            (plan.call(queue), plan)
        };
        let (calls, plans): (Vec<Call>, _) = jobs.chunk_by(|a, b| a.request.user == b.request.user).map(plan).unzip();
        Landed { plans, jobs, answers: self.runner.run(&script::WRITE, settings, &calls).await }
    }

    fn conclude_all(&self, plans: Vec<Plan>, jobs: Vec<WriteJob>, answers: Vec<Answer>) {
        let (mut jobs, mut left) = (jobs.into_iter(), Vec::new());
        for (plan, answer) in plans.into_iter().zip(answers) {
            let queue = jobs.by_ref().take(plan.writes);
            self.conclude(plan, answer, queue, &mut left);
        }
        self.queue.put_back(left);
    }

    /// Answers the writes to one cart, or leaves them for another try.
    fn conclude(
        &self,
        plan: Plan,
        answer: Answer,
        mut queue: impl Iterator<Item = WriteJob>,
        left: &mut Vec<WriteJob>,
    ) {
        let reply = match answer {
            Ok(reply) => reply,
            Err(error) => return queue.for_each(|job| job.answer(Err(error.clone()))),
        };
        let fetched = match &*reply.text {
            "cold" => return queue.for_each(|job| job.answer(Ok(Outcome::Cold))),
            "wait" => return left.extend(queue),
            "written" => {
                if let Some(cached) = plan.changed_cart() {
                    self.copies.keep(cached, reply.clock);
                }
                plan.outcomes.into_iter().zip(&mut queue).for_each(|(outcome, job)| job.answer(Ok(outcome)));
                None
            }
            text => match hash::decode(&plan.user, text) {
                Ok(cached) => cached.inspect(|cached| self.copies.keep(cached, reply.clock)),
                Err(error) => return queue.for_each(|job| job.answer(Err(error.clone()))),
            },
        };
        for mut job in queue {
            job.request.fetched = fetched.clone().map(|cached| Seen { cached, clock: reply.clock });
            left.push(job);
        }
    }
}

/// A batch that Redis has answered, in the order of its users.
struct Landed {
    plans: Vec<Plan>,
    jobs: Vec<WriteJob>,
    answers: Vec<Answer>,
}
