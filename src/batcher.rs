//! Lets requests that are already waiting share one round trip.
//!
//! There is no timer: a lone request leaves at once, and a batch is whatever queued up
//! while the one before it was in flight.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::cart::UserId;
use crate::outage::Unavailable;

const QUEUE_LIMIT: usize = 4096;
const BATCH_LIMIT: usize = 256;

type Waiter<Reply> = oneshot::Sender<Result<Reply, Unavailable>>;

pub struct Batcher<Request, Reply> {
    queue: mpsc::Sender<(Request, Waiter<Reply>)>,
}

impl<Request: Send + 'static, Reply: Send + 'static> Batcher<Request, Reply> {
    /// Runs up to `lanes` batches at a time on this runtime. `run` answers each request, in order.
    pub fn spawn<Replies>(lanes: usize, run: impl Fn(Vec<Request>) -> Replies + Send + 'static) -> Self
    where
        Replies: Future<Output = Vec<Result<Reply, Unavailable>>> + Send + 'static,
    {
        let (queue, mut waiting) = mpsc::channel::<(Request, Waiter<Reply>)>(QUEUE_LIMIT);
        let lanes = Arc::new(Semaphore::new(lanes));
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while let Ok(lane) = lanes.clone().acquire_owned().await
                && waiting.recv_many(&mut batch, BATCH_LIMIT).await > 0
            {
                let still_wanted = batch.drain(..).filter(|(_, waiter)| !waiter.is_closed());
                let (requests, waiters): (Vec<_>, Vec<_>) = still_wanted.unzip();
                let replies = run(requests);
                tokio::spawn(async move {
                    for (waiter, reply) in waiters.into_iter().zip(replies.await) {
                        let _ = waiter.send(reply);
                    }
                    drop(lane);
                });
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

/// Runs a batch on its distinct users, and gives each request its user's reply.
pub async fn once_per_user<Reply: Clone, Replies: Future<Output = Vec<Reply>>>(
    users: Vec<UserId>,
    run: impl FnOnce(Vec<UserId>) -> Replies,
) -> Vec<Reply> {
    let mut distinct = users.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let positions: Vec<_> = users.iter().map(|user| distinct.partition_point(|other| other < user)).collect();
    let replies = run(distinct).await;
    positions.into_iter().map(|position| replies[position].clone()).collect()
}
