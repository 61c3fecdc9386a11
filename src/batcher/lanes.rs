//! The loops that take batches from a queue and run them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::{Batcher, Job};
use crate::cart::UserId;
use crate::outage::Unavailable;

/// Fewer requests than this are not worth a round trip of their own while another is in flight.
const SMALLEST_SECOND_BATCH: usize = 8;

/// A request that has to do with one cart.
pub trait OnCart {
    fn user(&self) -> &UserId;
}

impl OnCart for UserId {
    fn user(&self) -> &UserId {
        self
    }
}

impl<Request: Send + 'static, Reply: Send + 'static> Batcher<Request, Reply> {
    /// Runs one batch at a time, on this runtime. `run` answers each request, in order.
    pub fn spawn<Replies>(run: impl Fn(Vec<Request>) -> Replies + Send + 'static) -> Arc<Self>
    where
        Replies: Future<Output = Vec<Result<Reply, Unavailable>>> + Send,
    {
        let batcher = Self::new();
        let queue = batcher.clone();
        tokio::spawn(async move {
            let mut is_busy = false;
            loop {
                queue.wait_for(1).await;
                if is_busy {
                    queue.let_others_join().await;
                }
                let jobs = queue.take(|_| true).into_iter();
                let (requests, waiters): (Vec<_>, Vec<_>) = jobs.map(|job| (job.request, job.waiter)).unzip();
                is_busy = requests.len() > 1;
                for (waiter, reply) in waiters.into_iter().zip(nothing_on_panic(run(requests)).await) {
                    let _ = waiter.send(reply);
                }
            }
        });
        batcher
    }
}

impl<Request: OnCart + Send + 'static, Reply: Clone + Send + 'static> Batcher<Request, Reply> {
    /// Has `run` answer one request for each cart, the one with the highest `rank`. The others share its answer.
    pub fn spawn_for_carts<Replies>(
        rank: fn(&Request) -> u64,
        run: impl Fn(Vec<Request>) -> Replies + Send + Sync + 'static,
    ) -> Arc<Self>
    where
        Request: Clone,
        Replies: Future<Output = Vec<Result<Reply, Unavailable>>> + Send + 'static,
    {
        let round = move |jobs: Vec<Job<Request, Reply>>| {
            let best = |jobs: &[Job<Request, _>]| {
                jobs.iter().map(|job| &job.request).max_by_key(|request| rank(request)).cloned()
            };
            let (requests, counts): (_, Vec<_>) =
                by_cart(&jobs).filter_map(|jobs| Some((best(jobs)?, jobs.len()))).unzip();
            run(requests).map(move |replies| {
                let mut jobs = jobs.into_iter();
                for (reply, count) in replies.into_iter().zip(counts) {
                    jobs.by_ref().take(count).for_each(|job| job.answer(reply.clone()));
                }
                Vec::new()
            })
        };
        let batcher = Self::new();
        tokio::spawn(batcher.clone().run_overlapping(|| async {}, round));
        batcher
    }
}

impl<Request: OnCart + Send + 'static, Reply: Send + 'static> Batcher<Request, Reply> {
    /// Runs up to two batches at a time, sorted by user, and never one cart in both. The second leaves as
    /// soon as it is of about the usual size, so that the server need not wait for it. Each waits for `turn`.
    /// `round` returns the jobs that it did not answer, for the next batch.
    pub async fn run_overlapping<Turn: Future<Output = ()>, Left: Future<Output = Vec<Job<Request, Reply>>>>(
        self: Arc<Self>,
        turn: impl Fn() -> Turn,
        round: impl Fn(Vec<Job<Request, Reply>>) -> Left,
    ) {
        let (mut in_flight, mut busy_carts) = (FuturesUnordered::new(), Vec::<UserId>::new());
        let (mut usual_size, mut has_room) = (0, true);
        loop {
            let size = if in_flight.is_empty() { 1 } else { SMALLEST_SECOND_BATCH.max(usual_size * 7 / 8) };
            tokio::select! {
                biased;
                Some((users, left)) = in_flight.next() => {
                    let users: Vec<UserId> = users;
                    busy_carts.retain(|user| users.binary_search(user).is_err());
                    self.put_back(left);
                    has_room = true;
                }
                () = self.wait_for(size).then(|()| turn()), if has_room => {
                    let mut jobs = self.take(|request| busy_carts.binary_search(request.user()).is_err());
                    has_room = in_flight.is_empty();
                    if !jobs.is_empty() {
                        usual_size = (usual_size + jobs.len()).div_ceil(2);
                        jobs.sort_by(|a, b| a.request.user().cmp(b.request.user()));
                        let users: Vec<_> = jobs.iter().map(|job| job.request.user().clone()).collect();
                        busy_carts.extend_from_slice(&users);
                        busy_carts.sort();
                        in_flight.push(nothing_on_panic(round(jobs)).map(|left| (users, left)));
                    }
                }
            }
        }
    }
}

/// The jobs for each cart in turn, from a batch that is sorted by user.
pub fn by_cart<Request: OnCart, Reply>(jobs: &[Job<Request, Reply>]) -> impl Iterator<Item = &[Job<Request, Reply>]> {
    jobs.chunk_by(|a, b| a.request.user() == b.request.user())
}

/// A panic costs its batch a 503, and not the whole service.
async fn nothing_on_panic<T>(batch: impl Future<Output = Vec<T>>) -> Vec<T> {
    AssertUnwindSafe(batch).catch_unwind().await.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[tokio::test]
    async fn requests_that_nobody_waits_for_are_dropped_and_the_next_is_answered() {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        let answer_all = move |users: Vec<UserId>| {
            log.lock().unwrap().extend(users.iter().map(UserId::to_string));
            std::future::ready(vec![Ok(()); users.len()])
        };
        let batcher = Batcher::spawn_for_carts(|_| 0, answer_all);

        assert!(batcher.submit(UserId::stored("gone")).now_or_never().is_none());
        tokio::task::yield_now().await;
        let reply = tokio::time::timeout(std::time::Duration::from_secs(5), batcher.submit(UserId::stored("ada")));

        assert!(matches!(reply.await, Ok(Ok(()))));
        assert_eq!(*asked.lock().unwrap(), ["ada"]);
    }
}
