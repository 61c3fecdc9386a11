//! Moves a guest's cart into a user's, exactly once.
//!
//! Two carts may live on two Redis nodes, so a merge is three steps, each acknowledged before the next: freeze the
//! guest; let the target absorb or decline it; settle the guest. Whoever finds a frozen cart can take the last two
//! steps, any number of times.

use std::sync::Arc;

use super::decide::{Decided, Judgement};
use super::{Carts, Error, Written};
use crate::cache::Seen;
use crate::cart::{Cart, Command, Conditions, Decision, Effect, Guest, PendingMerge, Refusal, Strategy, UserId, Write};
use crate::clock;
use crate::outage::Unavailable;
use crate::retry::back_off;

impl Carts {
    pub async fn merge(
        &self,
        into: &UserId,
        from: &UserId,
        strategy: Strategy,
        conditions: Conditions,
    ) -> Result<Written, Error> {
        if into == from {
            return Err(Refusal::MergeIntoItself.into());
        }
        self.check_can_acknowledge()?;
        let with_conditions = |command| Write { command, conditions: conditions.clone() };
        for attempt in 0.. {
            let mut guest = self.look_thawed(from).await?;
            // Finding a refusal now leaves the guest's cart exactly as it was.
            let rehearsal = Command::RehearseMerge(self.guest_for(into, guest.cart(), strategy).await?);
            let rehearsed = self.apply(into, with_conditions(rehearsal)).await?;
            let is_replay = rehearsed.effect == Effect::Replayed;
            if is_replay {
                // An earlier attempt may have frozen the guest since we looked.
                guest = self.look_thawed(from).await?;
            }
            if is_replay || self.has_nothing_to_move(guest.cart()).await? {
                // The very state that we saw has to stand, since it could be from a deposed primary.
                self.acknowledge(&guest).await?;
                return self.write(into, with_conditions(Command::nothing())).await;
            }

            let merge = PendingMerge {
                id: format!("{:016x}", rand::random::<u64>()),
                into: into.clone(),
                began: Some(clock::now().micros().max(rehearsed.seen.cart().stamp)),
                strategy,
                conditions: conditions.clone(),
            };
            let freeze = Command::Freeze { stamp: guest.cart().stamp, merge: merge.clone() };
            let frozen = self.send(from, Arc::new(freeze.into())).await?;
            if frozen.effect == Effect::Applied {
                let target = self.finish_merge(&frozen.seen, &merge).await?;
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
    pub(super) async fn look_thawed(&self, user: &UserId) -> Result<Seen, Error> {
        loop {
            let seen = self.look(user).await?;
            let Some(merge) = &seen.cart().markers.pending_merge else { return Ok(seen) };
            self.finish_merge(&seen, merge).await?;
        }
    }

    async fn guest_for(&self, into: &UserId, guest: &Cart, strategy: Strategy) -> Result<Guest, Unavailable> {
        let mut brought = Guest::of(guest, strategy);
        if may_own_checkouts(guest) {
            brought.holds_in_all = self.checkout_store.holds_after_merge(into, &guest.user_id, clock::now()).await?;
        }
        Ok(brought)
    }

    async fn has_nothing_to_move(&self, guest: &Cart) -> Result<bool, Unavailable> {
        if !guest.lines.is_empty() || !guest.lists.is_empty() || !guest.metadata.is_empty() {
            return Ok(false);
        }
        Ok(!may_own_checkouts(guest) || !self.checkout_store.owns_checkouts(&guest.user_id).await?)
    }

    /// Returns the target's cart.
    async fn finish_merge(&self, frozen: &Seen, merge: &PendingMerge) -> Result<Written, Error> {
        let guest = frozen.cart();
        let target = if guest.markers.decisions == 0 {
            self.acknowledge(frozen).await?;
            let target =
                self.send(&merge.into, Arc::new(absorb(Guest::of(guest, merge.strategy), merge, None))).await?;
            self.acknowledge(&target.seen).await?;
            target
        } else {
            // The guest's checkouts must show its last decision before they move.
            self.checkout_committer.commit(frozen).await?;
            self.absorb_with_checkouts(guest, merge).await?
        };
        let settle = Command::Settle { merge_id: merge.id.clone(), absorbed: target.effect == Effect::Applied };
        let settle = Write { command: settle, conditions: merge.conditions.only_actor() };
        let settled = self.send(&guest.user_id, Arc::new(settle)).await?;
        self.acknowledge(&settled.seen).await?;
        Ok(target)
    }

    /// The checkouts move in the transaction that stores the absorbed lines, so a held line is never unprotected.
    async fn absorb_with_checkouts(&self, guest: &Cart, merge: &PendingMerge) -> Result<Written, Error> {
        loop {
            let seen = self.look(&merge.into).await?;
            if let Some(absorbed) = seen.cart().markers.absorbed(&merge.id) {
                self.checkout_committer.commit(&seen).await?;
                return Ok(Written { seen, effect: if absorbed { Effect::Applied } else { Effect::Declined } });
            }
            let now = clock::now();
            let adopt = Decision::Adopt { guest: guest.user_id.clone(), at_micros: now.micros() };
            // The holds are counted under the lock, so that two merges cannot both take the last room.
            let lock = self.checkout_store.lock_for_adopting(&merge.into, &guest.user_id, now);
            let judge = |holds_in_all| {
                let guest = Guest { holds_in_all, ..Guest::of(guest, merge.strategy) };
                let write = Some(absorb(guest, merge, Some((seen.cart().markers.decisions, adopt))));
                Ok(Judgement { write, changes: Vec::new(), answer: () })
            };
            if let Decided::Done((), seen) = self.decide(&seen, lock, judge).await? {
                return Ok(Written { seen, effect: Effect::Applied });
            }
        }
    }
}

fn may_own_checkouts(guest: &Cart) -> bool {
    let was_merged_away = guest.markers.decision.as_deref() == Some(&Decision::MergedAway);
    guest.markers.decisions > 0 && !was_merged_away && !guest.is_erased()
}

fn absorb(guest: Guest, merge: &PendingMerge, decision: Option<(u64, Decision)>) -> Write {
    let command = Command::Absorb { merge_id: merge.id.clone(), began: merge.began, guest, decision };
    Write { command, conditions: merge.conditions.clone() }
}
