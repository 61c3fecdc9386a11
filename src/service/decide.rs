//! Makes one decision about a cart's checkouts. `cart/decision.rs` says why it goes like this:
//!
//! 1. Lock the cart's row, and read what the decision needs.
//! 2. Judge, if the rows show as many decisions as the cart in Redis has counted.
//! 3. Have the cart count this one.
//! 4. Commit the cart and its checkouts together.

use std::sync::Arc;

use super::{Carts, Error};
use crate::cache::{Obstacle, Outcome, Request};
use crate::cart::{Effect, Refusal, Write};
use crate::flush::back_off;
use crate::outage::Unavailable;
use crate::store::{CheckoutChange, LockedCart, StoreError, Verdict};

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

impl Carts {
    /// `seen` is the cart as the judge knows it, from before the lock. Returns the judge's answer and the committed
    /// cart, or `None` if something has moved meanwhile, and the caller has to look again.
    ///
    /// The changes are committed only if the cart applies the write.
    pub(super) async fn decide<Found, Answer>(
        &self,
        seen: &Outcome,
        lock: impl Future<Output = Result<(LockedCart, Found), StoreError>>,
        judge: impl FnOnce(Found) -> Result<Judgement<Answer>, Refusal>,
    ) -> Result<Option<(Answer, Outcome)>, Error> {
        self.faults.check_can_commit()?;
        let (locked, found) = match lock.await {
            Err(StoreError::Collided | StoreError::Locked) => return Ok(None),
            locked => locked.map_err(Unavailable::from)?,
        };
        if locked.decisions() != seen.cached.cart.markers.decisions {
            if self.passed_fence(&seen.cached.cart.user_id, locked.unlock(seen.revision).await).await? {
                self.store_last_decision(seen).await?;
            }
            return Ok(None);
        }
        let Judgement { write, mut changes, answer } = match judge(found) {
            Ok(judgement) => judgement,
            Err(refusal) => return self.give_up(locked, seen, Obstacle::Refused(refusal)).await,
        };

        let mut outcome = seen.clone();
        if let Some(write) = write {
            // One call only: clearing an obstacle could need the row that we hold.
            let user = seen.cached.cart.user_id.clone();
            let request = Request { user, write: Some(Arc::new(write)), known: None, ignores_turn: true };
            outcome = match self.cache.submit(request).await {
                Ok(outcome) => outcome,
                Err(obstacle) => return self.give_up(locked, seen, obstacle).await,
            };
        }
        if outcome.effect != Effect::Applied {
            changes.clear();
        }
        let is_committed = self.commit_decision(locked, &outcome, &changes).await?;
        Ok(is_committed.then_some((answer, outcome)))
    }

    /// Brings the checkouts' rows up to this state of their cart, if it still counts.
    pub(super) async fn store_last_decision(&self, seen: &Outcome) -> Result<(), Unavailable> {
        match self.checkout_committer.commit(seen).await {
            Err(Unavailable::Unconfirmed) => back_off(3).await,
            committed => committed?,
        }
        Ok(())
    }

    async fn commit_decision(
        &self,
        locked: LockedCart,
        outcome: &Outcome,
        changes: &[CheckoutChange],
    ) -> Result<bool, Unavailable> {
        let cached = &outcome.cached;
        match locked.commit(&cached.cart, cached.head.load, outcome.revision, changes).await {
            Ok(verdict) => {
                // The commit stands even if this fails. The cart then stays dirty.
                let _ = self.flusher.clean(vec![(outcome, verdict)], &self.cache.fence.get()).await;
                Ok(verdict != Verdict::Beaten)
            }
            Err(StoreError::Collided | StoreError::Locked) => Ok(false),
            // The background flusher reports a cart that MySQL refuses. It is no outage.
            Err(StoreError::Refused { .. }) => Err(Unavailable::Refused),
            Err(error) => self.passed_fence(&cached.cart.user_id, Err(error)).await,
        }
    }

    /// The caller's next look at the cart clears any other obstacle.
    async fn give_up<Decided>(
        &self,
        locked: LockedCart,
        seen: &Outcome,
        obstacle: Obstacle,
    ) -> Result<Option<Decided>, Error> {
        let is_current = self.passed_fence(&seen.cached.cart.user_id, locked.unlock(seen.revision).await).await?;
        match obstacle {
            Obstacle::Refused(refusal) if is_current => Err(refusal.into()),
            Obstacle::Unavailable(error) => Err(error.into()),
            _ => Ok(None),
        }
    }
}
