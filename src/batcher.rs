//! Lets requests that are already waiting share one round trip.
//!
//! There is no timer: a lone request leaves at once, and a batch is whatever queued up
//! while the one before it was in flight.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};

use crate::outage::Unavailable;

const QUEUE_LIMIT: usize = 4096;
const BATCH_LIMIT: usize = 256;

type Waiter<Reply> = oneshot::Sender<Result<Reply, Unavailable>>;

pub struct Batcher<Request, Reply> {
    queue: mpsc::Sender<(Request, Waiter<Reply>)>,
}

impl<Request: Send + 'static, Reply: Send + 'static> Batcher<Request, Reply> {
    /// Runs one batch at a time, on this runtime. `run` answers each request, in order.
    pub fn spawn<Replies>(run: impl Fn(Vec<Request>) -> Replies + Send + 'static) -> Self
    where
        Replies: Future<Output = Vec<Result<Reply, Unavailable>>> + Send,
    {
        Self::spawn_with_pause(run, || async {})
    }

    /// Waits for `pause` after each batch, while the next one gathers.
    pub fn spawn_with_pause<Replies, Pause>(
        run: impl Fn(Vec<Request>) -> Replies + Send + 'static,
        pause: impl Fn() -> Pause + Send + 'static,
    ) -> Self
    where
        Replies: Future<Output = Vec<Result<Reply, Unavailable>>> + Send,
        Pause: Future + Send,
    {
        let (queue, mut waiting) = mpsc::channel::<(Request, Waiter<Reply>)>(QUEUE_LIMIT);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, BATCH_LIMIT).await > 0 {
                let still_wanted = batch.drain(..).filter(|(_, waiter)| !waiter.is_closed());
                let (requests, waiters): (Vec<_>, Vec<_>) = still_wanted.unzip();
                // A panic costs its batch a 503, and not the whole service.
                let replies = AssertUnwindSafe(run(requests)).catch_unwind().await.unwrap_or_default();
                for (waiter, reply) in waiters.into_iter().zip(replies) {
                    let _ = waiter.send(reply);
                }
                pause().await;
            }
        });
        Self { queue }
    }

    pub async fn submit(&self, request: Request) -> Result<Reply, Unavailable> {
        let (waiter, reply) = oneshot::channel();
        self.queue.try_send((request, waiter)).map_err(|_| Unavailable::Overloaded)?;
        reply.await.unwrap_or(Err(Unavailable::Unconfirmed))
    }
}

impl<Request, Reply> Clone for Batcher<Request, Reply> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone() }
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
