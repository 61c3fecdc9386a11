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

impl Carts {
    /// `erased` is the cart's stamp just after its erasure.
    pub(super) async fn erase_events(&self, user: &UserId, erased: Stamp, actor: Option<&Actor>) -> Result<(), Error> {
        self.finish_deleting_events(&[(user, erased - 1)]).await?;
        let guests = self.merged_guests(user, erased).await?;
        for (guest, &frozen) in &guests {
            if let Some(merged_away) = self.store.merged_away_at(guest, frozen).await? {
                despite_locks(|| self.store.mark_guest_erased(guest, merged_away, actor)).await?;
            }
            self.finish_deleting_events(&[(guest, frozen)]).await?;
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

    /// The guests whose lines had reached the user's cart by that stamp, through any number of merges, each with the
    /// stamp at which it was frozen. The tables have their events when it returns.
    pub(super) async fn merged_guests(&self, user: &UserId, through: Stamp) -> Result<BTreeMap<UserId, Stamp>, Error> {
        let mut guests = BTreeMap::new();
        let mut unvisited = vec![(user.clone(), through)];
        while let Some((into, through)) = unvisited.pop() {
            for (guest, frozen) in self.store.merged_guests(&into, through).await? {
                if guest != *user && guests.get(&guest) < Some(&frozen) {
                    self.look_with_events_stored(&guest).await?;
                    guests.insert(guest.clone(), frozen);
                    unvisited.push((guest, frozen));
                }
            }
        }
        Ok(guests)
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
