//! Flushes for requests that wait: at once, and shared by all who are waiting.
//!
//! Saving and cleaning are separate queues, so MySQL takes the next batch while Redis
//! confirms the last.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Flusher, Saved, back_off};
use crate::batcher::{Batcher, once_for_each};
use crate::cache::{Cache, Cached, Flushed, Found};
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::store::StoreError;

#[derive(Clone)]
pub struct Committer {
    cache: Cache,
    saves: Arc<Batcher<Found, Saved>>,
    cleans: Arc<Batcher<Flushed, bool>>,
}

impl Committer {
    pub fn spawn(flusher: Flusher) -> Self {
        let (cache, cleaner) = (flusher.cache.clone(), flusher.cache.clone());
        let saves = Batcher::spawn(move |batch: Vec<Found>| {
            let flusher = flusher.clone();
            // A cart's newest copy stands for all its waiters.
            let by_user_then_newest = |found: &Found| (found.user.clone(), Reverse(found.version()));
            once_for_each(batch, by_user_then_newest, async move |newest| {
                flusher.save(&newest).await.into_iter().map(Ok).collect()
            })
        });
        let cleans = Batcher::spawn(move |flushed: Vec<Flushed>| {
            let cache = cleaner.clone();
            async move { cache.clean(&flushed).await }
        });
        Self { cache, saves, cleans }
    }

    /// Succeeds once MySQL holds this copy of the cart or a later one, and later reads will show it.
    /// `before` only saves work: see [`Found::before`].
    pub async fn commit(&self, cached: &Arc<Cached>, before: Option<&Arc<Cached>>) -> Result<(), Unavailable> {
        let cart = &cached.record.cart;
        let found = match Found::if_whole(cached, before) {
            Some(found) => found,
            None => self.cache.find(&cart.user_id).await?,
        };
        match self.flush_found(found).await? {
            (flushed, true) if flushed.token == cached.load.token && flushed.stored >= Some(cart.version) => Ok(()),
            _ => Err(Unavailable::Unconfirmed),
        }
    }

    /// Flushes whatever Redis holds of the cart.
    pub async fn flush(&self, user: &UserId) -> Result<(), Unavailable> {
        self.flush_found(self.cache.find(user).await?).await.map(drop)
    }

    async fn flush_found(&self, found: Found) -> Result<(Flushed, bool), Unavailable> {
        // The request's deadline ends this if the row stays locked.
        for attempt in 0.. {
            match self.saves.submit(found.clone()).await? {
                Ok((flushed, _)) => return Ok((flushed.clone(), self.cleans.submit(flushed).await?)),
                Err(StoreError::Collided) => back_off(attempt).await,
                // The background flusher reports this cart. It is no outage.
                Err(StoreError::Refused { .. }) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Err(Unavailable::Unconfirmed)
    }
}
