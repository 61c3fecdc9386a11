//! Sends an instance's writes to Redis.
//!
//! One thread does that, because a batch costs Redis an fsync however small it is, and because
//! writes to one cart can then share a call instead of racing each other.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::call::Answer;
use super::copies::{Copies, Seen};
use super::hash;
use super::plan::Plan;
use super::script::{self, Runner};
use super::turns::Turns;
use super::write::{Outcome, Request, WriteJob};
use crate::batcher::{Batcher, by_cart};
use crate::cart::Limits;
use crate::outage::Unavailable;

/// How long others wait for an instance that lost a race for a cart, should it never come back.
const TURN: Duration = Duration::from_millis(250);

pub struct Writer {
    queue: Arc<Batcher<Box<Request>, Outcome>>,
    copies: Arc<Copies>,
    limits: Limits,
    settings: String,
    /// Each write in progress holds a clone.
    in_progress: Arc<()>,
    /// Under load too a write is alone now and then, and would waste an fsync by leaving at once.
    last_was_alone: AtomicBool,
}

impl Writer {
    pub fn spawn(runner: Runner, copies: Arc<Copies>, limits: Limits, turns: Turns) -> std::io::Result<Arc<Self>> {
        let id = format!("{:016x}", rand::random::<u64>());
        let settings = serde_json::json!({"writer": id, "turn_ms": TURN.as_millis()}).to_string();
        let (in_progress, last_was_alone) = Default::default();
        let writer = Arc::new(Self { queue: Batcher::new(), copies, limits, settings, in_progress, last_was_alone });
        let (runtime, shared) = (tokio::runtime::Builder::new_current_thread().enable_all().build()?, writer.clone());
        let run = move || {
            let (noticed, round) = (Cell::new(0), |jobs| shared.round(&runner, jobs));
            runtime.block_on(shared.queue.clone().run_overlapping(|| turns.let_reads_go(&noticed), round));
        };
        std::thread::Builder::new().name("writer".into()).spawn(run)?;
        Ok(writer)
    }

    /// On a quiet instance, a write leaves from the caller's thread, through `runner`.
    pub async fn write(&self, runner: &Runner, request: Box<Request>) -> Result<Outcome, Unavailable> {
        let in_progress = self.in_progress.clone();
        // It queues as soon as there is company, or it could lose every race against the queue.
        let is_only_write = || Arc::strong_count(&in_progress) == 2;
        let is_quiet = self.last_was_alone.swap(is_only_write(), Ordering::Relaxed);
        self.queue.submit_or_run(request, || is_quiet && is_only_write(), |jobs| self.round(runner, jobs)).await
    }

    /// Returns the jobs that need another.
    async fn round(&self, runner: &Runner, jobs: Vec<WriteJob>) -> Vec<WriteJob> {
        let plan = |queue: &[WriteJob]| {
            let oldest = &queue[0].request;
            let plan = Plan::new(queue, oldest.fetched.clone().or_else(|| self.copies.get(&oldest.user)), self.limits);
            (plan.call(queue), plan)
        };
        let (calls, plans): (Vec<_>, Vec<_>) = by_cart(&jobs).map(plan).unzip();
        let answers = runner.run(&script::WRITE, &self.settings, &calls).await;

        let (mut jobs, mut left) = (jobs.into_iter(), Vec::new());
        for (plan, answer) in plans.into_iter().zip(answers) {
            let queue = jobs.by_ref().take(plan.writes);
            self.conclude(plan, answer, queue, &mut left);
        }
        left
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
