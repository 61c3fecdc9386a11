//! Flushes for requests that wait: at once, and shared by all who are waiting.

use super::{Flusher, Outcome, back_off};
use crate::batcher::{Batcher, once_per_user};
use crate::cache::Cached;
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::store::StoreError;

/// While one transaction waits for the disk, the next is being put together.
const LANES: usize = 2;

#[derive(Clone)]
pub struct Committer(Batcher<UserId, Outcome>);

impl Committer {
    pub fn spawn(flusher: Flusher) -> Self {
        Self(Batcher::spawn(LANES, move |users| {
            let flusher = flusher.clone();
            once_per_user(users, |users| async move { flusher.flush(&users).await.into_iter().map(Ok).collect() })
        }))
    }

    /// Flushes whatever Redis holds of the cart. Never returns `Outcome::Failed`.
    pub async fn flush(&self, user: &UserId) -> Result<Outcome, Unavailable> {
        // The request's deadline ends this if the row stays locked.
        for attempt in 0.. {
            match self.0.submit(user.clone()).await? {
                Outcome::Failed(StoreError::Collided) => back_off(attempt).await,
                // The background flusher reports this cart. It is no outage.
                Outcome::Failed(StoreError::Refused { .. }) => break,
                Outcome::Failed(error) => return Err(error.into()),
                outcome => return Ok(outcome),
            }
        }
        Err(Unavailable::Unconfirmed)
    }

    /// Succeeds once MySQL holds this copy of the cart or a later one, and later reads will show it.
    pub async fn commit(&self, cached: &Cached) -> Result<(), Unavailable> {
        let cart = &cached.record.cart;
        match self.flush(&cart.user_id).await? {
            Outcome::Stored { token, version, confirmed: true, .. }
                if token == cached.load.token && version >= cart.version =>
            {
                Ok(())
            }
            _ => Err(Unavailable::Unconfirmed),
        }
    }
}
