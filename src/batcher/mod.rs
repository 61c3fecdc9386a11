//! Lets requests that are already waiting share one round trip.
//!
//! There is no timer: a lone request leaves at once, and a batch is whatever queued up
//! while the one before it was in flight.

mod lanes;

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, oneshot};

pub use self::lanes::{OnCart, by_cart};
use crate::outage::Unavailable;

const QUEUE_LIMIT: usize = 4096;
const BATCH_LIMIT: usize = 256;
/// A batch this large gains little by waiting for more.
const AMPLE_BATCH: usize = 32;

/// A queue of requests, for one task to take in batches.
pub struct Batcher<Request, Reply> {
    queue: Mutex<Queue<Request, Reply>>,
    enough: Notify,
}

struct Queue<Request, Reply> {
    jobs: Vec<Job<Request, Reply>>,
    /// Waking a thread costs more than a request does, so it sleeps until there are this many.
    awaited: usize,
}

pub struct Job<Request, Reply> {
    pub request: Request,
    waiter: oneshot::Sender<Result<Reply, Unavailable>>,
}

impl<Request, Reply> Job<Request, Reply> {
    pub fn answer(self, reply: Result<Reply, Unavailable>) {
        let _ = self.waiter.send(reply);
    }
}

impl<Request: Send + 'static, Reply: Send + 'static> Batcher<Request, Reply> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { queue: Mutex::new(Queue { jobs: Vec::new(), awaited: 0 }), enough: Notify::new() })
    }

    pub async fn submit(&self, request: Request) -> Result<Reply, Unavailable> {
        let (waiter, reply) = oneshot::channel();
        self.push(Job { request, waiter })?;
        reply.await.unwrap_or(Err(Unavailable::Unconfirmed))
    }

    /// Like `submit`, but for as long as the request `is_alone`, the caller runs each `round` itself.
    /// That spares it two changes of thread.
    pub async fn submit_or_run<Left: Future<Output = Vec<Job<Request, Reply>>>>(
        &self,
        request: Request,
        is_alone: impl Fn() -> bool,
        round: impl Fn(Vec<Job<Request, Reply>>) -> Left,
    ) -> Result<Reply, Unavailable> {
        let (waiter, reply) = oneshot::channel();
        let mut unanswered = Some(Job { request, waiter });
        while let Some(job) = unanswered.take_if(|_| is_alone()) {
            unanswered = Box::pin(round(vec![job])).await.pop();
        }
        unanswered.map_or(Ok(()), |job| self.push(job))?;
        reply.await.unwrap_or(Err(Unavailable::Unconfirmed))
    }

    fn push(&self, job: Job<Request, Reply>) -> Result<(), Unavailable> {
        let mut queue = self.queue.lock().unwrap();
        if queue.jobs.len() >= QUEUE_LIMIT {
            return Err(Unavailable::Overloaded);
        }
        queue.jobs.push(job);
        let is_enough = queue.jobs.len() == queue.awaited;
        drop(queue);
        if is_enough {
            self.enough.notify_one();
        }
        Ok(())
    }

    /// Returns once `count` requests are waiting.
    async fn wait_for(&self, count: usize) {
        let is_too_early = || {
            let mut queue = self.queue.lock().unwrap();
            queue.awaited = if queue.jobs.len() < count { count } else { 0 };
            queue.awaited > 0
        };
        while is_too_early() {
            self.enough.notified().await;
        }
    }

    /// Lets every thread and task that is ready to run go first, since a round trip costs more than a request.
    /// With a core to spare and nothing else to do, this returns at once.
    async fn let_others_join(&self) {
        std::thread::yield_now();
        let (waiting, mut before) = (|| self.queue.lock().unwrap().jobs.len(), 0);
        while (before + 1..AMPLE_BATCH).contains(&waiting()) {
            before = waiting();
            tokio::task::yield_now().await;
        }
    }

    /// A batch of the oldest requests that are `ready`, and that someone still waits for.
    fn take(&self, ready: impl Fn(&Request) -> bool) -> Vec<Job<Request, Reply>> {
        let mut queue = self.queue.lock().unwrap();
        let mut batch = Vec::with_capacity(queue.jobs.len().min(BATCH_LIMIT));
        let jobs = queue.jobs.extract_if(.., |job| ready(&job.request));
        batch.extend(jobs.filter(|job| !job.waiter.is_closed()).take(BATCH_LIMIT));
        batch
    }

    /// Makes these the oldest again.
    fn put_back(&self, jobs: Vec<Job<Request, Reply>>) {
        self.queue.lock().unwrap().jobs.splice(..0, jobs);
    }
}

/// The leading items, up to and including the one that brings their size to `full`.
pub fn take_until_full<T>(items: impl Iterator<Item = T>, full: usize, size: impl Fn(&T) -> usize) -> Vec<T> {
    let mut filled = 0;
    let has_room = |item: &T| {
        let had_room = filled < full;
        filled += size(item);
        had_room
    };
    items.take_while(has_room).collect()
}
