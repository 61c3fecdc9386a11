//! Lets requests that are already waiting share one round trip.
//!
//! There is no timer: a lone request leaves at once, and a batch is whatever queued up
//! while the one before it was in flight.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use tokio::sync::{Notify, oneshot};

use crate::outage::Unavailable;

const QUEUE_LIMIT: usize = 4096;
const BATCH_LIMIT: usize = 256;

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

    /// Runs one batch at a time, on this runtime. `run` answers each request, in order.
    pub fn spawn<Replies>(run: impl Fn(Vec<Request>) -> Replies + Send + 'static) -> Arc<Self>
    where
        Replies: Future<Output = Vec<Result<Reply, Unavailable>>> + Send,
    {
        let batcher = Self::new();
        let queue = batcher.clone();
        tokio::spawn(async move {
            loop {
                queue.wait_for(1).await;
                let jobs = queue.take(|_| true).into_iter();
                let (requests, waiters): (_, Vec<_>) = jobs.map(|job| (job.request, job.waiter)).unzip();
                // A panic costs its batch a 503, and not the whole service.
                let replies = AssertUnwindSafe(run(requests)).catch_unwind().await.unwrap_or_default();
                for (waiter, reply) in waiters.into_iter().zip(replies) {
                    let _ = waiter.send(reply);
                }
            }
        });
        batcher
    }

    pub async fn submit(&self, request: Request) -> Result<Reply, Unavailable> {
        let (waiter, reply) = oneshot::channel();
        self.push(Job { request, waiter })?;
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
    pub async fn wait_for(&self, count: usize) {
        let is_too_early = || {
            let mut queue = self.queue.lock().unwrap();
            queue.awaited = if queue.jobs.len() < count { count } else { 0 };
            queue.awaited > 0
        };
        while is_too_early() {
            self.enough.notified().await;
        }
    }

    /// A batch of the oldest requests that are `ready`, and that someone still waits for.
    pub fn take(&self, ready: impl Fn(&Request) -> bool) -> Vec<Job<Request, Reply>> {
        let mut queue = self.queue.lock().unwrap();
        let mut batch = Vec::with_capacity(queue.jobs.len().min(BATCH_LIMIT));
        let jobs = queue.jobs.extract_if(.., |job| ready(&job.request));
        batch.extend(jobs.filter(|job| !job.waiter.is_closed()).take(BATCH_LIMIT));
        batch
    }

    /// Makes these the oldest again.
    pub fn put_back(&self, jobs: Vec<Job<Request, Reply>>) {
        self.queue.lock().unwrap().jobs.splice(..0, jobs);
    }
}

/// Has `run` answer one request for each key: the one that `key_and_rank` puts first. The others share its answer.
pub async fn once_for_each<Request, Key: Ord, Rank: Ord, Reply: Clone, Replies: Future<Output = Vec<Reply>>>(
    mut requests: Vec<Request>,
    key_and_rank: impl Fn(&Request) -> (Key, Rank),
    run: impl FnOnce(Vec<Request>) -> Replies,
) -> Vec<Reply> {
    let key = |request: &Request| key_and_rank(request).0;
    let asked: Vec<_> = requests.iter().map(key).collect();
    requests.sort_by_cached_key(&key_and_rank);
    requests.dedup_by_key(|request| key(request));
    let keys: Vec<_> = requests.iter().map(key).collect();
    let replies = run(requests).await;
    asked.iter().map(|key| replies[keys.partition_point(|other| other < key)].clone()).collect()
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
