//! Flushes for requests that wait: at once, and shared by all who are waiting.

use std::sync::Arc;

use super::{Flusher, Outcome, back_off};
use crate::batcher::Batcher;
use crate::cache::{Cache, Cached, Found};
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::store::StoreError;

#[derive(Clone)]
pub struct Committer {
    cache: Cache,
    flushes: Arc<Batcher<Found, Result<Outcome, StoreError>>>,
}

impl Committer {
    pub fn spawn(flusher: Flusher) -> Self {
        let cache = flusher.cache.clone();
        // A cart's newest copy stands for all its waiters.
        let flushes = Batcher::spawn_for_carts(Found::version, move |batch: Vec<Found>| {
            let flusher = flusher.clone();
            async move { flusher.save_and_clean(&batch).await.into_iter().map(Ok).collect() }
        });
        Self { cache, flushes }
    }

    /// Succeeds once MySQL holds this copy of the cart or a later one, and later reads will show it.
    /// `before` only saves work: see [`Found::before`].
    pub async fn commit(&self, cached: &Arc<Cached>, before: Option<&Arc<Cached>>) -> Result<(), Unavailable> {
        let cart = &cached.record.cart;
        let found = match Found::if_whole(cached, before) {
            Some(found) => found,
            None => self.cache.find(&cart.user_id).await?,
        };
        let Outcome { flushed, confirmed, .. } = self.flush_found(found).await?;
        let is_stored = flushed.token == cached.load.token && flushed.stored >= Some(cart.version);
        if is_stored && confirmed { Ok(()) } else { Err(Unavailable::Unconfirmed) }
    }

    /// Flushes whatever Redis holds of the cart.
    pub async fn flush(&self, user: &UserId) -> Result<(), Unavailable> {
        self.flush_found(self.cache.find(user).await?).await.map(drop)
    }

    async fn flush_found(&self, found: Found) -> Result<Outcome, Unavailable> {
        // The request's deadline ends this if the row stays locked.
        for attempt in 0.. {
            match self.flushes.submit(found.clone()).await? {
                Err(StoreError::Collided) => back_off(attempt).await,
                // The background flusher reports this cart. It is no outage.
                Err(StoreError::Refused { .. }) => break,
                outcome => return Ok(outcome?),
            }
        }
        Err(Unavailable::Unconfirmed)
    }
}
