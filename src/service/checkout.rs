//! Opening, completing, cancelling and reading checkouts. Each change is one decision: see `decide.rs`.

use std::collections::BTreeSet;
use std::slice;

use super::decide::{Decided, Judgement};
use super::{Carts, Error};
use crate::cart::{
    Cart, Checkout, CheckoutId, CheckoutRequest, CheckoutStatus, Command, Conditions, Decision, MetadataPatch, OrderId,
    Ordered, Refusal, Timestamp, UserId, Write,
};
use crate::clock;
use crate::store::{CheckoutChange, Opening};

/// How a checkout request came by its checkout.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Created,
    SameVersion,
    SameKey,
}

enum Opened {
    New(Box<Checkout>),
    Existing(CheckoutId, Origin),
}

#[derive(Clone, Copy)]
enum Closing<'a> {
    Complete { order_id: &'a OrderId, paid: bool, cart_metadata: &'a MetadataPatch },
    Cancel,
}

impl Carts {
    pub async fn check_out(
        &self,
        user: &UserId,
        request: &CheckoutRequest,
        conditions: Conditions,
    ) -> Result<(Checkout, Origin), Error> {
        let digest = request.digest();
        loop {
            let seen = self.look_thawed(user).await?;
            let cart = seen.cart();
            let now = clock::now();
            let lock = self.checkout_store.lock_for_opening(cart, &digest, conditions.key.as_ref(), now);
            let judge = |opening| judge_opening(cart, request, &conditions, opening, now);
            match self.decide(&seen, lock, judge).await? {
                Decided::Done(Opened::New(checkout), _) => return Ok((*checkout, Origin::Created)),
                Decided::Done(Opened::Existing(id, origin), _) => match self.checkout(None, &id).await {
                    Err(Error::Refused(Refusal::NoSuchCheckout)) => {}
                    found => return Ok((found?, origin)),
                },
                Decided::LookAgain => {}
            }
        }
    }

    /// Returns the completed checkout, and whether the request's key had been seen.
    pub async fn complete(
        &self,
        user: Option<&UserId>,
        id: &CheckoutId,
        order_id: &OrderId,
        paid: bool,
        cart_metadata: &MetadataPatch,
        conditions: Conditions,
    ) -> Result<(Checkout, bool), Error> {
        self.close(user, id, Closing::Complete { order_id, paid, cart_metadata }, conditions).await
    }

    /// Returns the checkout, and whether the request's key had been seen.
    pub async fn cancel(
        &self,
        user: Option<&UserId>,
        id: &CheckoutId,
        conditions: Conditions,
    ) -> Result<(Checkout, bool), Error> {
        self.close(user, id, Closing::Cancel, conditions).await
    }

    async fn close(
        &self,
        user: Option<&UserId>,
        id: &CheckoutId,
        closing: Closing<'_>,
        mut conditions: Conditions,
    ) -> Result<(Checkout, bool), Error> {
        let mut is_replay = None;
        loop {
            let stored = self.stored_checkout(user, id).await?;
            let seen = self.look_thawed(stored.owner()).await?;
            let cart = seen.cart();
            let has_seen_key = conditions.key.as_ref().map_or(Ok(false), |key| cart.markers.has_seen(key))?;
            if has_seen_key {
                conditions = conditions.only_actor();
            }
            // On a later pass, the key may be there because of this very request.
            let is_replay = *is_replay.get_or_insert(has_seen_key);

            let lock = self.checkout_store.lock_for_closing(&stored);
            let judge = |current: Option<Checkout>| {
                let Some(current) = current else { return Ok(Judgement::leaving_all_alone(None)) };
                let checkout =
                    Checkout { lines: stored.lines.clone(), total_quantity: stored.total_quantity, ..current };
                judge_closing(cart, checkout, closing, &conditions)
            };
            if let Decided::Done(Some(checkout), _) = self.decide(&seen, lock, judge).await? {
                return Ok((checkout, is_replay));
            }
        }
    }

    pub async fn checkout(&self, user: Option<&UserId>, id: &CheckoutId) -> Result<Checkout, Error> {
        let checkout = self.stored_checkout(user, id).await?;
        if self.finish_decisions_about(slice::from_ref(&checkout)).await? {
            self.stored_checkout(user, id).await
        } else {
            Ok(checkout)
        }
    }

    /// Newest first, and whether there are older ones.
    pub async fn checkouts(
        &self,
        user: &UserId,
        before: Option<&CheckoutId>,
        limit: usize,
    ) -> Result<(Vec<Checkout>, bool), Error> {
        let page = self.checkout_store.checkouts(user, before, limit).await?;
        if self.finish_decisions_about(&page.0).await? {
            Ok(self.checkout_store.checkouts(user, before, limit).await?)
        } else {
            Ok(page)
        }
    }

    async fn stored_checkout(&self, user: Option<&UserId>, id: &CheckoutId) -> Result<Checkout, Error> {
        Ok(self.checkout_store.checkout(user, id).await?.ok_or(Refusal::NoSuchCheckout)?)
    }

    /// A row is out of date while its cart carries a decision that is not stored. Says whether it stored one.
    async fn finish_decisions_about(&self, checkouts: &[Checkout]) -> Result<bool, Error> {
        let may_change = checkouts.iter().filter(|checkout| checkout.status != CheckoutStatus::Completed);
        let owners: BTreeSet<_> = may_change.map(Checkout::owner).collect();
        let mut was_behind = false;
        for owner in owners {
            let seen = self.look(owner).await?;
            was_behind |= seen.cart().markers.decision.is_some() && self.finish_decision(&seen).await?;
        }
        Ok(was_behind)
    }
}

fn judge_opening(
    cart: &Cart,
    request: &CheckoutRequest,
    conditions: &Conditions,
    Opening { same_key, same_request, holds, is_idle }: Opening,
    now: Timestamp,
) -> Result<Judgement<Opened>, Refusal> {
    if let Some(key) = &conditions.key {
        match same_key {
            Some((id, used_for)) if used_for == key.as_ref() => {
                return Ok(Judgement::leaving_all_alone(Opened::Existing(id, Origin::SameKey)));
            }
            Some(_) => return Err(Refusal::KeyReused),
            None => drop(cart.markers.has_seen(key)?),
        }
    }
    if !conditions.precondition.allows(cart.version) {
        return Err(Refusal::VersionMismatch(cart.version));
    }

    let mut changes = Vec::new();
    let has_hold = holds.iter().any(|hold| Some(&hold.checkout_id) == same_request.as_ref());
    let held_until = request.held_until(now).filter(|_| !has_hold);
    let (id, answer) = match same_request {
        Some(id) => {
            if held_until.is_some() {
                // Its hold has ended. It gets a new one, on the same terms as a new checkout would.
                Checkout::open(cart, request, &holds, now)?;
            }
            // Coming back to a checkout is activity too.
            changes.extend(is_idle.then(|| CheckoutChange::Return { id: id.clone(), now }));
            (id.clone(), Opened::Existing(id, Origin::SameVersion))
        }
        None => {
            let checkout = Box::new(Checkout::open(cart, request, &holds, now)?);
            changes.push(CheckoutChange::Open { checkout: checkout.clone(), request_digest: request.digest() });
            (checkout.checkout_id.clone(), Opened::New(checkout))
        }
    };
    changes.extend(held_until.map(|until| CheckoutChange::Hold { id: id.clone(), now, until }));
    let command = (!changes.is_empty()).then(|| count_decision(cart, None, Ordered::default()));
    let write = command.map(|command| Write { command, conditions: conditions.only_actor() });
    changes.extend(conditions.key.clone().map(|key| CheckoutChange::RememberKey { id, key }));
    Ok(Judgement { write, changes, answer })
}

fn judge_closing(
    cart: &Cart,
    mut checkout: Checkout,
    closing: Closing<'_>,
    conditions: &Conditions,
) -> Result<Judgement<Option<Checkout>>, Refusal> {
    let mut changes = Vec::new();
    let command = match closing {
        Closing::Complete { order_id, paid, cart_metadata } => {
            let order = checkout.complete(order_id, paid, clock::now())?;
            let ordered = Ordered { lines: checkout.lines.clone(), cart_metadata: cart_metadata.clone() };
            order.map(|order| count_decision(cart, Some(Decision::Order(order)), ordered))
        }
        Closing::Cancel => checkout.cancel()?.then(|| {
            changes.push(CheckoutChange::Cancel(checkout.checkout_id.clone()));
            count_decision(cart, None, Ordered::default())
        }),
    };
    let write = command.map(|command| Write { command, conditions: conditions.clone() });
    Ok(Judgement { write, changes, answer: Some(checkout) })
}

fn count_decision(cart: &Cart, decision: Option<Decision>, ordered: Ordered) -> Command {
    Command::Decide { decisions: cart.markers.decisions, decision, ordered }
}
