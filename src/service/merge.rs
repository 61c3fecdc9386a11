//! Moves a guest's cart into a user's, exactly once.
//!
//! Two carts may live on two Redis nodes, so a merge is three steps, each acknowledged before the next: freeze the
//! guest; let the target absorb or decline it; settle the guest. Whoever finds a frozen cart can take the last two
//! steps, any number of times.

use std::sync::Arc;

use super::decide::Judgement;
use super::{Carts, Error};
use crate::cache::Outcome;
use crate::cart::{Cart, Command, Conditions, Decision, Effect, Guest, PendingMerge, Refusal, Strategy, UserId, Write};
use crate::flush::back_off;
use crate::outage::Unavailable;

impl Carts {
    pub async fn merge(
        &self,
        into: &UserId,
        from: &UserId,
        strategy: Strategy,
        conditions: Conditions,
    ) -> Result<Outcome, Error> {
        if into == from {
            return Err(Refusal::MergeIntoItself.into());
        }
        self.check_can_acknowledge()?;
        let with_conditions = |command| Write { command, conditions: conditions.clone() };
        for attempt in 0.. {
            let mut guest = self.look_thawed(from).await?;
            // Finding a refusal now leaves the guest's cart exactly as it was.
            let rehearsal = Command::RehearseMerge(Guest::of(&guest.cached.cart, strategy));
            let is_replay = self.apply(into, with_conditions(rehearsal)).await?.effect == Effect::Replayed;
            if is_replay {
                // An earlier attempt may have frozen the guest since we looked.
                guest = self.look_thawed(from).await?;
            }
            if is_replay || self.has_nothing_to_move(&guest.cached.cart).await? {
                // The very state that we saw has to stand, since it could be from a deposed primary.
                self.acknowledge(&guest).await?;
                return self.write(into, with_conditions(Command::nothing())).await;
            }

            let id = format!("{:016x}", rand::random::<u64>());
            let merge = PendingMerge { id, into: into.clone(), began: None, strategy, conditions: conditions.clone() };
            let freeze = Command::Freeze { stamp: guest.cached.cart.stamp, merge: merge.clone() };
            let frozen = self.take_step(from, freeze.into()).await?;
            if frozen.effect == Effect::Applied {
                let target = self.finish_merge(&frozen, &merge).await?;
                if target.effect == Effect::Applied {
                    return Ok(target);
                }
            }
            // One of the carts changed under us. The next rehearsal says whether that matters.
            back_off(attempt).await;
        }
        Err(Unavailable::TimedOut.into())
    }

    /// Looks at a cart, after finishing any merge that has it frozen.
    pub(super) async fn look_thawed(&self, user: &UserId) -> Result<Outcome, Unavailable> {
        loop {
            let seen = self.look(user).await?;
            let Some(merge) = &seen.cached.cart.markers.pending_merge else { return Ok(seen) };
            self.finish_merge(&seen, merge).await?;
        }
    }

    async fn has_nothing_to_move(&self, guest: &Cart) -> Result<bool, Unavailable> {
        if !guest.lines.is_empty() || !guest.metadata.is_empty() {
            return Ok(false);
        }
        let was_merged_away = guest.markers.decision.as_deref() == Some(&Decision::MergedAway);
        let has_no_checkouts = guest.markers.decisions == 0 || was_merged_away;
        Ok(has_no_checkouts || !self.checkout_store.owns_checkouts(&guest.user_id).await?)
    }

    /// Returns the target's cart.
    async fn finish_merge(&self, frozen: &Outcome, merge: &PendingMerge) -> Result<Outcome, Unavailable> {
        let guest = &frozen.cached.cart;
        let target = if guest.markers.decisions == 0 {
            self.acknowledge(frozen).await?;
            let target = self.take_step(&merge.into, absorb(guest, merge, None)).await?;
            self.acknowledge(&target).await?;
            target
        } else {
            // The guest's checkouts must show its last decision before they move.
            self.checkout_committer.commit(frozen).await?;
            self.absorb_with_checkouts(guest, merge).await?
        };
        let settle = Command::Settle { merge_id: merge.id.clone(), absorbed: target.effect == Effect::Applied };
        let settled = self.take_step(&guest.user_id, settle.into()).await?;
        self.acknowledge(&settled).await?;
        Ok(target)
    }

    /// The checkouts move in the transaction that stores the absorbed lines, so a held line is never unprotected.
    async fn absorb_with_checkouts(&self, guest: &Cart, merge: &PendingMerge) -> Result<Outcome, Unavailable> {
        loop {
            let seen = self.look(&merge.into).await?;
            let adopt = Decision::Adopt { guest: guest.user_id.clone(), at_micros: crate::clock::now().micros() };
            let write = Some(absorb(guest, merge, Some((seen.cached.cart.markers.decisions, adopt))));
            let judge = |()| Ok(Judgement { write, changes: Vec::new(), answer: () });
            match self.decide(&seen, self.checkout_store.lock_cart(&merge.into), judge).await {
                Ok(Some(((), target))) => {
                    self.forget_guest(&target.cached.cart).await?;
                    return Ok(target);
                }
                Ok(None) => {}
                Err(Error::Unavailable(error)) => return Err(error),
                Err(Error::Refused(_)) => return Err(Unavailable::Unconfirmed),
            }
        }
    }

    /// The decision to adopt names the guest, who may be erased later. Once it is stored, an empty one takes its place.
    async fn forget_guest(&self, stored: &Cart) -> Result<(), Unavailable> {
        if let Some(Decision::Adopt { .. }) = stored.markers.decision.as_deref() {
            let forget = Command::Decide { decisions: stored.markers.decisions, decision: None, ordered: Vec::new() };
            self.take_step(&stored.user_id, forget.into()).await?;
        }
        Ok(())
    }

    /// The steps of a merge are never refused, and never wait for another merge.
    async fn take_step(&self, user: &UserId, step: Write) -> Result<Outcome, Unavailable> {
        self.submit(user, Some(Arc::new(step))).await?.map_err(|_| Unavailable::Unconfirmed)
    }
}

fn absorb(guest: &Cart, merge: &PendingMerge, decision: Option<(u64, Decision)>) -> Write {
    let command = Command::Absorb {
        merge_id: merge.id.clone(),
        began: merge.began,
        guest: Guest::of(guest, merge.strategy),
        decision,
    };
    Write { command, conditions: merge.conditions.clone() }
}
