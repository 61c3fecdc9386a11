//! Checkout and complete. A cart counts its orders, a checkout records the count it saw, and
//! completing it raises the count: so of all the checkouts open at one count, one can win.

use super::{Carts, Error, until_confirmed};
use crate::cache::Detail;
use crate::cart::{
    Change, Checkout, CheckoutId, CheckoutStatus, Conditions, Op, OrderId, Refusal, Step, Timestamp, UserId, Version,
    Winner, Write,
};
use crate::outage::Unavailable;
use crate::store::{Opened, StoreError};

/// How a checkout request came by its checkout.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Created,
    SameVersion,
    SameKey,
}

impl Carts {
    pub async fn check_out(&self, user: &UserId, conditions: Conditions) -> Result<(Checkout, Origin), Error> {
        // A rehearsal checks the conditions without raising the version.
        let look = Write { step: Some(Step::Rehearse), conditions, ..Write::default() };
        loop {
            if let Some(opened) = until_confirmed(|| self.try_check_out(user, &look)).await? {
                return Ok(opened);
            }
        }
    }

    /// `None` if it lost a race, and should start over.
    async fn try_check_out(&self, user: &UserId, look: &Write) -> Result<Option<(Checkout, Origin)>, Error> {
        let (store, key) = (&self.checkout_store, look.conditions.key.as_ref());
        if let Some(key) = key
            && let Some(id) = store.checkout_with_key(user, key).await?
        {
            return Ok(Some((self.checkout(user, &id).await?, Origin::SameKey)));
        }
        let cached = self.apply(user, look, Detail::Whole).await?.cached;
        if cached.record.cart.lines.is_empty() {
            return Err(Refusal::CartEmpty.into());
        }
        self.checkout_committer.commit(&cached, None).await?;

        let checkout = Checkout::open(cached.record.clone());
        match store.open_checkout(&checkout, key).await {
            Ok(Opened::Created) => Ok(Some((checkout, Origin::Created))),
            Ok(Opened::Existing(id)) => {
                Ok(store.checkout(user, &id).await?.map(|checkout| (checkout, Origin::SameVersion)))
            }
            Ok(Opened::Outdated) | Err(StoreError::Collided | StoreError::Locked) => Ok(None),
            Err(error) => Err(Unavailable::from(error).into()),
        }
    }

    /// Returns the completed checkout, and whether the request's key had been seen.
    pub async fn complete(
        &self,
        user: &UserId,
        id: &CheckoutId,
        order_id: OrderId,
        conditions: Conditions,
    ) -> Result<(Checkout, bool), Error> {
        let checkout = self.stored_checkout(user, id).await?;
        if checkout.status != CheckoutStatus::Open {
            // A repeat of the winner goes on and commits, in case Redis went back to before the order.
            check_won(&checkout, &order_id)?;
        }
        let winner = Winner {
            checkout_id: id.clone(),
            order_id: order_id.clone(),
            completed_at_micros: Timestamp::now().micros(),
        };
        let order = Write {
            changes: Change::for_each(Op::Subtract, &checkout.lines),
            step: Some(Step::Complete { orders: checkout.orders, winner }),
            conditions,
            replace: false,
        };
        let written = self.write_through(user, &order).await?;

        // The flush that stored the new count has set the statuses, whoever won.
        let checkout = self.stored_checkout(user, id).await?;
        check_won(&checkout, &order_id)?;
        Ok((checkout, written.replayed))
    }

    pub async fn checkout(&self, user: &UserId, id: &CheckoutId) -> Result<Checkout, Error> {
        let checkout = self.stored_checkout(user, id).await?;
        match self.close_outdated(user, std::slice::from_ref(&checkout)).await? {
            true => self.stored_checkout(user, id).await,
            false => Ok(checkout),
        }
    }

    /// Newest first, and whether there are older ones.
    pub async fn checkouts(
        &self,
        user: &UserId,
        before: Version,
        limit: usize,
    ) -> Result<(Vec<Checkout>, bool), Unavailable> {
        let page = self.store.checkouts(user, before, limit).await?;
        match self.close_outdated(user, &page.0).await? {
            true => self.store.checkouts(user, before, limit).await,
            false => Ok(page),
        }
    }

    async fn stored_checkout(&self, user: &UserId, id: &CheckoutId) -> Result<Checkout, Error> {
        Ok(self.checkout_store.checkout(user, id).await?.ok_or(Refusal::NoSuchCheckout)?)
    }

    /// A checkout only looks open while the change that closes it is unflushed. Says whether it flushed one.
    async fn close_outdated(&self, user: &UserId, checkouts: &[Checkout]) -> Result<bool, Unavailable> {
        let Some(open) = checkouts.iter().find(|checkout| checkout.status == CheckoutStatus::Open) else {
            return Ok(false);
        };
        let cached = self.read(user, None).await?;
        let outdated = cached.record.markers.orders > open.orders;
        if outdated {
            self.checkout_committer.commit(&cached, None).await?;
        }
        Ok(outdated)
    }
}

fn check_won(checkout: &Checkout, order_id: &OrderId) -> Result<(), Error> {
    match checkout.status {
        CheckoutStatus::Completed if checkout.order_id.as_ref() == Some(order_id) => Ok(()),
        CheckoutStatus::Open => Err(Unavailable::Unconfirmed.into()),
        closed => Err(Refusal::CheckoutClosed(closed).into()),
    }
}
