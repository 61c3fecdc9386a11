//! Lets requests that are already waiting share one round trip.
//!
//! Unless it is paced, a lone request leaves at once, and a batch is whatever queued up while the one before it was
//! in flight. Each server has a lane of its own, so a slow one holds up only its own requests.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::fence::SHARDS;
use crate::outage::Unavailable;
use crate::pace::{Pace, Wait};

const QUEUE_LIMIT: usize = 4096;
const BATCH_LIMIT: usize = 256;

/// Names a server, by the first shard that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(pub usize);

impl Lane {
    /// For work that goes to MySQL alone.
    pub const ONLY: Self = Self(0);
}

pub struct Job<Request, Reply> {
    pub request: Request,
    caller: oneshot::Sender<Reply>,
}

impl<Request, Reply> Job<Request, Reply> {
    pub fn answer(self, reply: Reply) {
        let _ = self.caller.send(reply);
    }
}

type Queue<Request, Reply> = mpsc::Sender<Job<Request, Reply>>;

pub struct Batcher<Request, Reply> {
    queues: [OnceLock<Queue<Request, Reply>>; SHARDS],
    open_lane: Box<dyn Fn() -> Queue<Request, Reply> + Send + Sync>,
}

impl<Request: Send + 'static, Reply: Send + 'static> Batcher<Request, Reply> {
    /// Each lane runs one batch at a time, on this runtime. `run` returns the jobs that it did not answer, and
    /// those lead the lane's next batch.
    pub fn new<Unanswered>(
        run: impl Fn(Vec<Job<Request, Reply>>) -> Unanswered + Clone + Send + Sync + 'static,
    ) -> Arc<Self>
    where
        Unanswered: Future<Output = Vec<Job<Request, Reply>>> + Send + 'static,
    {
        Self::paced(Duration::ZERO, run)
    }

    /// A request waits up to `interval` for others to join its batch.
    pub fn paced<Unanswered>(
        interval: Duration,
        run: impl Fn(Vec<Job<Request, Reply>>) -> Unanswered + Clone + Send + Sync + 'static,
    ) -> Arc<Self>
    where
        Unanswered: Future<Output = Vec<Job<Request, Reply>>> + Send + 'static,
    {
        let runtime = Handle::current();
        let open_lane = move || {
            let (queue, jobs) = mpsc::channel(QUEUE_LIMIT);
            runtime.spawn(serve_lane(jobs, interval, run.clone()));
            queue
        };
        Arc::new(Self { queues: std::array::from_fn(|_| OnceLock::new()), open_lane: Box::new(open_lane) })
    }

    pub async fn submit(&self, lane: Lane, request: Request) -> Result<Reply, Unavailable> {
        let (caller, reply) = oneshot::channel();
        let queue = self.queues[lane.0].get_or_init(&self.open_lane);
        queue.try_send(Job { request, caller }).map_err(|_| Unavailable::Overloaded)?;
        reply.await.map_err(|_| Unavailable::Unconfirmed)
    }
}

async fn serve_lane<Request, Reply, Unanswered: Future<Output = Vec<Job<Request, Reply>>>>(
    mut queue: mpsc::Receiver<Job<Request, Reply>>,
    interval: Duration,
    run: impl Fn(Vec<Job<Request, Reply>>) -> Unanswered,
) {
    let mut pace = (!interval.is_zero()).then(|| Pace::new(interval, Instant::now()));
    let mut overlapped = false;
    let mut batch = Vec::new();
    while !batch.is_empty() || queue.recv_many(&mut batch, BATCH_LIMIT).await > 0 {
        let room = BATCH_LIMIT.saturating_sub(batch.len());
        batch.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
        if let Some(pace) = &mut pace {
            gather(&mut queue, &mut batch, pace.wait(overlapped, Instant::now())).await;
            pace.start(batch.len(), Instant::now());
        }
        batch.retain(|job| !job.caller.is_closed());
        if !batch.is_empty() {
            // A panic costs its batch a 503, and not the whole lane.
            batch = AssertUnwindSafe(run(batch)).catch_unwind().await.unwrap_or_default();
        }
        overlapped = !queue.is_empty();
    }
}

async fn gather<T>(queue: &mut mpsc::Receiver<T>, batch: &mut Vec<T>, wait: Wait) {
    if timeout_at(wait.rush_ends, fill(queue, batch, wait.enough)).await.is_err() {
        let _ = timeout_at(wait.deadline, fill(queue, batch, BATCH_LIMIT)).await;
    }
}

async fn fill<T>(queue: &mut mpsc::Receiver<T>, batch: &mut Vec<T>, size: usize) {
    while batch.len() < size.min(BATCH_LIMIT) && queue.recv_many(batch, BATCH_LIMIT - batch.len()).await > 0 {}
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Mutex;

    use super::*;

    type Batches = Arc<Mutex<Vec<Vec<&'static str>>>>;

    /// Echoes each request, but never answers a batch that starts with "hang".
    fn echo() -> (Arc<Batcher<&'static str, &'static str>>, Batches) {
        let batches = Batches::default();
        let log = batches.clone();
        let batcher = Batcher::new(move |jobs: Vec<Job<&'static str, _>>| {
            log.lock().unwrap().push(jobs.iter().map(|job| job.request).collect());
            async move {
                if jobs[0].request == "hang" {
                    std::future::pending::<()>().await;
                }
                for job in jobs {
                    let request = job.request;
                    job.answer(request);
                }
                Vec::new()
            }
        });
        (batcher, batches)
    }

    #[tokio::test]
    async fn waiting_requests_share_a_batch_unless_their_caller_has_left() {
        let (batcher, batches) = echo();
        assert!(batcher.submit(Lane::ONLY, "left").now_or_never().is_none());
        let replies = tokio::try_join!(batcher.submit(Lane::ONLY, "a"), batcher.submit(Lane::ONLY, "b"));
        assert_eq!(replies.unwrap(), ("a", "b"));
        assert_eq!(*batches.lock().unwrap(), [["a", "b"]]);
    }

    #[tokio::test]
    async fn enough_jobs_end_a_wait_only_during_the_rush() {
        let past = Instant::now() - Duration::from_secs(1);
        let deadline = past + Duration::from_secs(3600);
        for (rush_ends, leaves) in [(deadline, true), (past, false)] {
            let (jobs, mut queue) = mpsc::channel(1);
            let mut batch = vec!["first"];
            let mut gathering = pin!(gather(&mut queue, &mut batch, Wait { enough: 2, rush_ends, deadline }));
            assert!(gathering.as_mut().now_or_never().is_none());
            jobs.try_send("second").unwrap();
            assert_eq!(gathering.now_or_never().is_some(), leaves);
        }
    }

    #[tokio::test]
    async fn a_hung_lane_holds_up_no_other() {
        let (batcher, _) = echo();
        tokio::select! {
            biased;
            _ = batcher.submit(Lane(1), "hang") => panic!("it was answered"),
            reply = batcher.submit(Lane(2), "a") => assert_eq!(reply.unwrap(), "a"),
        }
    }
}
