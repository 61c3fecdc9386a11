//! The thread that sends an instance's writes to Redis.
//!
//! There is one, because a batch costs Redis an fsync however small it is, and because writes to
//! one cart can then share a call instead of racing each other.

use std::sync::Arc;
use std::time::Duration;

use super::call::Answer;
use super::copies::{Copies, Seen};
use super::hash;
use super::plan::Plan;
use super::script::{self, Runner};
use super::turns::Turns;
use super::write::{Outcome, WriteJob, Writes};
use crate::batcher::by_cart;
use crate::cart::Limits;

/// How long others wait for an instance that lost a race for a cart, should it never come back.
const TURN: Duration = Duration::from_millis(250);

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
        let run = move || {
            let round = |jobs| self.round(&settings, jobs);
            runtime.block_on(self.queue.clone().run_overlapping(|| self.turns.let_reads_go(), round));
        };
        std::thread::Builder::new().name("writer".into()).spawn(run).map(drop)
    }

    /// Returns the jobs that need another.
    async fn round(&self, settings: &str, jobs: Vec<WriteJob>) -> Vec<WriteJob> {
        let plan = |queue: &[WriteJob]| {
            let oldest = &queue[0].request;
            let plan = Plan::new(queue, oldest.fetched.clone().or_else(|| self.copies.get(&oldest.user)), self.limits);
            (plan.call(queue), plan)
        };
        let (calls, plans): (Vec<_>, Vec<_>) = by_cart(&jobs).map(plan).unzip();
        let answers = self.runner.run(&script::WRITE, settings, &calls).await;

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
