//! Makes one decision about a cart's checkouts. `cart/decision.rs` says why it goes like this:
//!
//! 1. Lock the cart's row, and read what the decision needs.
//! 2. Judge, if the rows show as many decisions as the cart in Redis has counted.
//! 3. Have the cart count this one.
//! 4. Commit the cart and its checkouts together.

use std::sync::Arc;

use super::{Carts, Error};
use crate::cache::{Answer, Obstacle, Request, Seen};
use crate::cart::{Effect, Refusal, Write};
use crate::outage::Unavailable;
use crate::retry::back_off;
use crate::store::{CheckoutChange, LockedCart, StoreError, Unsaved};

/// Pauses of up to 17 ms, which is about as long as a flush holds a row.
const BUSY_BACK_OFF: u32 = 4;

/// What a judge wants done, and its answer for when that is committed.
pub struct Judgement<Answer> {
    /// `None` if no checkout changes its status or its hold.
    pub write: Option<Write>,
    pub changes: Vec<CheckoutChange>,
    pub answer: Answer,
}

impl<Answer> Judgement<Answer> {
    pub fn leaving_all_alone(answer: Answer) -> Self {
        Self { write: None, changes: Vec::new(), answer }
    }
}

pub enum Decided<Answer> {
    /// With the cart as it was committed.
    Done(Answer, Seen),
    /// Something has moved since the caller saw the cart.
    LookAgain,
}

impl Carts {
    /// `seen` is the cart as the judge knows it, from before the lock. The decision stands only in its generation.
    pub(super) async fn decide<Found, Reply>(
        &self,
        seen: &Seen,
        lock: impl Future<Output = Result<(LockedCart, Found), StoreError>>,
        judge: impl FnOnce(Found) -> Result<Judgement<Reply>, Refusal>,
    ) -> Result<Decided<Reply>, Error> {
        self.faults.check_can_commit()?;
        let user = &seen.cart().user_id;
        let _place_in_line = self.decisions.wait_in_line(user).await;
        let (locked, found) = match lock.await {
            Ok(locked) => locked,
            Err(error) => return self.after_failure(seen, error).await,
        };
        if locked.decisions() != seen.cart().markers.decisions {
            if self.unlock(locked, seen).await? {
                self.finish_decision(seen).await?;
            }
            return Ok(Decided::LookAgain);
        }
        let Judgement { write, changes, answer } = match judge(found) {
            Ok(judgement) => judgement,
            Err(refusal) => return self.refuse(locked, seen, refusal).await,
        };

        let actor = write.as_ref().and_then(|write| write.conditions.actor.clone());
        let mut counted = seen.clone();
        if let Some(write) = write {
            // One call only: clearing an obstacle could need the row that we hold.
            let request = Request { user: user.clone(), write: Some(Arc::new(write)), known: None, ignores_turn: true };
            let same_generation = |generation| generation == seen.generation();
            counted = match &self.cache.submit(request).await {
                Ok(Answer { seen, effect: Some(Effect::Applied) }) if same_generation(seen.generation()) => {
                    seen.clone()
                }
                Err(Obstacle::Refused(refusal, generation)) if same_generation(generation) => {
                    return self.refuse(locked, seen, refusal.clone()).await;
                }
                Err(Obstacle::Unavailable(error)) => return Err(error.clone().into()),
                Err(Obstacle::Unsealed) => {
                    self.unlock(locked, seen).await?;
                    return self.after_failure(seen, StoreError::Fenced).await;
                }
                _ => return self.unlock(locked, seen).await.map(|_| Decided::LookAgain),
            };
        }
        let unsaved = Unsaved::new(counted.cart(), counted.generation());
        let event = self
            .cache
            .history()
            .and_then(|_| changes.iter().find_map(|change| change.event(counted.cart(), actor.as_ref())));
        if let Err(error) = locked.commit(unsaved, &changes, event, self.revision_for(user, seen.generation())).await {
            return self.after_failure(seen, error).await;
        }
        // The commit stands even if this fails. The cart then stays dirty.
        let _ = self.cache.clean(&[&counted.cached]).await;
        Ok(Decided::Done(answer, counted))
    }

    /// Stores the cart if it has counted a decision that the tables lack, and says whether it had.
    pub(super) async fn finish_decision(&self, seen: &Seen) -> Result<bool, Unavailable> {
        if self.checkout_store.decisions(&seen.cart().user_id).await? >= seen.cart().markers.decisions {
            return Ok(false);
        }
        match self.checkout_committer.commit(seen).await {
            // That state no longer counts, and the caller looks again.
            Ok(()) | Err(Unavailable::Unconfirmed) => Ok(true),
            Err(error) => Err(error),
        }
    }

    async fn refuse<Reply>(&self, locked: LockedCart, seen: &Seen, refusal: Refusal) -> Result<Decided<Reply>, Error> {
        if self.unlock(locked, seen).await? { Err(refusal.into()) } else { Ok(Decided::LookAgain) }
    }

    /// Says whether what was seen passed the fence.
    async fn unlock(&self, locked: LockedCart, seen: &Seen) -> Result<bool, Error> {
        let user = &seen.cart().user_id;
        Ok(self.passed_fence(user, locked.unlock(self.revision_for(user, seen.generation())).await).await?)
    }

    async fn after_failure<Reply>(&self, seen: &Seen, error: StoreError) -> Result<Decided<Reply>, Error> {
        match error {
            StoreError::Collided | StoreError::Locked => back_off(BUSY_BACK_OFF).await,
            error => drop(self.passed_fence(&seen.cart().user_id, Err(error)).await?),
        }
        Ok(Decided::LookAgain)
    }
}
