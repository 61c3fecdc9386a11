//! The events that an erasure removes after the cart's own transaction: those of guests, and any that were too many.
//!
//! The record of a merge goes last, so an erasure that was cut off is finished by its retry.

use std::collections::BTreeMap;

use super::{Carts, Error};
use crate::cart::{Actor, Stamp, UserId};
use crate::outage::Unavailable;
use crate::retry::back_off;
use crate::store::StoreError;

const ATTEMPTS: u32 = 8;

pub(super) struct MergedGuests {
    /// The stamp at which each was frozen.
    pub guests: BTreeMap<UserId, Stamp>,
    /// The tables have all their events, unless a guest's cart is damaged or MySQL refuses it.
    are_stored: bool,
}

impl Carts {
    /// `erased` is the cart's stamp just after its erasure.
    pub(super) async fn erase_events(&self, user: &UserId, erased: Stamp, actor: Option<&Actor>) -> Result<(), Error> {
        self.finish_deleting_events(&[(user, erased - 1)]).await?;
        let MergedGuests { guests, are_stored } = self.merged_guests(user, erased).await?;
        for (guest, &frozen) in &guests {
            if let Some(merged_away) = self.store.merged_away_at(guest, frozen).await? {
                despite_locks(|| self.store.mark_guest_erased(guest, merged_away, actor)).await?;
            }
            self.finish_deleting_events(&[(guest, frozen)]).await?;
        }
        if !are_stored {
            // The merges stay, so that an erasure after the repair finds the rest.
            return Ok(());
        }
        for (into, &through) in guests.iter().chain([(user, &erased)]) {
            despite_locks(|| self.store.forget_merges(into, through)).await?;
        }
        Ok(())
    }

    /// Deletes each user's events up to a stamp.
    pub(super) async fn finish_deleting_events(&self, users: &[(&UserId, Stamp)]) -> Result<(), Unavailable> {
        despite_locks(|| self.store.delete_events(users)).await
    }

    /// The guests whose lines had reached the user's cart by that stamp, through any number of merges. It stores them.
    pub(super) async fn merged_guests(&self, user: &UserId, through: Stamp) -> Result<MergedGuests, Error> {
        let mut guests = BTreeMap::new();
        let mut are_stored = true;
        let mut unvisited = vec![(user.clone(), through)];
        while let Some((into, through)) = unvisited.pop() {
            for (guest, frozen) in self.store.merged_guests(&into, through).await? {
                if guest != *user && guests.get(&guest) < Some(&frozen) {
                    match self.look_with_events_stored(&guest).await {
                        Err(Error::Unavailable(Unavailable::Damaged | Unavailable::Refused)) => are_stored = false,
                        looked => drop(looked?),
                    }
                    guests.insert(guest.clone(), frozen);
                    unvisited.push((guest, frozen));
                }
            }
        }
        Ok(MergedGuests { guests, are_stored })
    }
}

/// Expiry and other erasures delete the same rows, in another order.
async fn despite_locks<Step: Future<Output = Result<(), StoreError>>>(
    step: impl Fn() -> Step,
) -> Result<(), Unavailable> {
    for attempt in 1..ATTEMPTS {
        match step().await {
            Err(StoreError::Collided | StoreError::Locked) => back_off(attempt).await,
            done => return Ok(done?),
        }
    }
    Ok(step().await?)
}
