//! Moves a guest's cart into a user's, exactly once.
//!
//! Two carts may live on two Redis nodes, so a move is three steps, each acknowledged before the
//! next: freeze the guest with an offer; let the target absorb or decline it; settle the guest.
//! Whoever finds a frozen cart can take the last two steps, any number of times.

use std::sync::Arc;

use super::{Carts, Error};
use crate::cache::{Cached, Detail, Outcome, Written};
use crate::cart::{Change, Conditions, Move, Refusal, Step, Strategy, UserId, Write};
use crate::flush::back_off;
use crate::outage::Unavailable;

impl Carts {
    pub async fn merge(
        &self,
        into: &UserId,
        from: &UserId,
        strategy: Strategy,
        conditions: Conditions,
        detail: Detail,
    ) -> Result<Written, Error> {
        if into == from {
            return Err(Refusal::MergeIntoItself.into());
        }
        let mut attempt = 0;
        loop {
            let guest = self.read_settled(from).await?;
            let changes = Change::for_each(strategy.into(), &guest.record.cart.lines);
            let mut write = Write { changes, conditions: conditions.clone(), ..Write::default() };

            // Finding a refusal now leaves the guest's cart exactly as it was.
            write.step = Some(Step::Rehearse);
            let rehearsed = self.apply(into, &write, Detail::VersionOnly).await?;
            if rehearsed.replayed || write.changes.is_empty() {
                // On a replay, an earlier attempt may have frozen the guest since we looked. Otherwise it is
                // the very copy we found empty that has to stand, since it could be from a deposed primary.
                let guest = if rehearsed.replayed { self.read_settled(from).await? } else { guest };
                self.acknowledge(&guest, None).await?;
                (write.step, write.changes) = (None, Vec::new());
                return self.write(into, &write, detail).await;
            }

            let id = format!("{:016x}", rand::random::<u64>());
            let offer = Move { id, into: into.clone(), strategy, conditions: write.conditions };
            let freeze = Write {
                step: Some(Step::Offer(offer.clone())),
                conditions: Conditions::at_version(guest.record.cart.version),
                ..Write::default()
            };
            if let Outcome::Written(frozen) = self.try_apply(from, &freeze, Detail::Whole).await? {
                let target = self.finish_move(&frozen.cached, &offer, detail).await?;
                if !target.declined {
                    return Ok(target);
                }
            }
            // One of the carts changed under us. The next rehearsal says whether that matters.
            back_off(attempt).await;
            attempt += 1;
        }
    }

    /// Reads a cart, after finishing any move out of it.
    pub(super) async fn read_settled(&self, user: &UserId) -> Result<Arc<Cached>, Unavailable> {
        loop {
            let cached = self.read(user, None).await?;
            let Some(offer) = &cached.record.markers.moving else { return Ok(cached) };
            self.finish_move(&cached, offer, Detail::VersionOnly).await?;
        }
    }

    /// Returns the target's cart.
    async fn finish_move(&self, guest: &Arc<Cached>, offer: &Move, detail: Detail) -> Result<Written, Unavailable> {
        self.acknowledge(guest, None).await?;
        let absorb = Write {
            changes: Change::for_each(offer.strategy.into(), &guest.record.cart.lines),
            step: Some(Step::Absorb(offer.id.clone())),
            conditions: offer.conditions.clone(),
            replace: false,
        };
        let target = self.take_step(&offer.into, &absorb, detail).await?;
        let settle = Step::Settle { move_id: offer.id.clone(), absorbed: !target.declined };
        let settle = Write { step: Some(settle), ..Write::default() };
        self.take_step(&guest.record.cart.user_id, &settle, Detail::VersionOnly).await?;
        Ok(target)
    }

    /// Absorbing and settling are never refused, and never wait for another move.
    async fn take_step(&self, user: &UserId, step: &Write, detail: Detail) -> Result<Written, Unavailable> {
        let Outcome::Written(written) = self.try_apply(user, step, detail).await? else {
            return Err(Unavailable::Unconfirmed);
        };
        self.acknowledge(&written.cached, Some(&written.before)).await?;
        Ok(written)
    }
}
