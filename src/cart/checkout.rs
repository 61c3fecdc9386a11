//! The snapshot that a payment is taken for, and the rules for opening and closing one.

use std::collections::HashSet;
use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::{ContextV7, Uuid};

use super::choice::{ChosenLine, choose};
use super::conditions::digest;
use super::{
    Cart, CheckoutId, Line, LineName, Metadata, Order, OrderId, Refusal, Timestamp, UserId, Version, total_quantity,
};

pub(super) const MAX_HOLDS: usize = 20;

/// An unchangeable snapshot of a cart, or of some of its lines.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Checkout {
    pub checkout_id: CheckoutId,
    pub user_id: UserId,
    /// The user whose cart has its lines now, after a merge.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub merged_into: Option<UserId>,
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    pub cart_version: Version,
    pub status: CheckoutStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub superseded_by: Option<SupersededBy>,
    #[schema(example = 2)]
    pub total_quantity: u64,
    /// What the request that opened it sent.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    #[schema(required = false)]
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    #[schema(required = false)]
    pub cart_metadata: Metadata,
    #[serde(rename = "items")]
    pub lines: Vec<Line>,
    pub created_at: Timestamp,
    /// While it is open, only a cancel or an erasure ends it before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub held_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub completed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub order_id: Option<OrderId>,
    /// It was superseded or cancelled, and then completed because it had been paid.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckoutStatus {
    Open,
    Completed,
    Superseded,
    Cancelled,
}

/// Another checkout completed, the cart was merged away, or another checkout took a hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SupersededBy {
    Order,
    Merge,
    Hold,
}

impl fmt::Display for SupersededBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The body of a request to check out.
#[derive(Clone, Debug, Default)]
pub struct CheckoutRequest {
    /// `None` buys the whole cart.
    pub items: Option<Vec<ChosenLine>>,
    pub metadata: Metadata,
    pub hold_for: Option<Duration>,
}

impl CheckoutRequest {
    /// Tells one body from another, however each was spelled. Empty for a body that asks for nothing.
    pub fn digest(&self) -> String {
        if self.items.is_none() && self.metadata.is_empty() && self.hold_for.is_none() {
            return String::new();
        }
        let items: Option<Vec<_>> = self.items.as_ref().map(|items| items.iter().map(ChosenLine::meaning).collect());
        let meaning = serde_json::to_vec(&(items, &self.metadata, self.hold_for)).expect("plain data");
        format!("{:016x}", digest(&meaning))
    }

    /// Rounded up to the second, so that a hold never ends at another time than the one shown.
    pub fn held_until(&self, now: Timestamp) -> Option<Timestamp> {
        let micros = now.micros() + self.hold_for?.as_micros() as u64;
        Some(Timestamp::from_micros(micros.next_multiple_of(1_000_000)))
    }
}

/// An open checkout whose hold has not ended.
pub struct Hold {
    pub checkout_id: CheckoutId,
    pub lines: Vec<Line>,
}

impl Checkout {
    /// `holds` are the cart's.
    pub fn open(cart: &Cart, request: &CheckoutRequest, holds: &[Hold], now: Timestamp) -> Result<Self, Refusal> {
        let lines = match &request.items {
            Some(chosen) => choose(&cart.lines, chosen)?,
            None => cart.lines.clone(),
        };
        if lines.is_empty() {
            return Err(Refusal::CartEmpty);
        }
        if let Some(holder) = holder_of(&lines, holds) {
            return Err(Refusal::CheckoutHeld(holder.checkout_id.clone()));
        }
        if request.hold_for.is_some() && holds.len() >= MAX_HOLDS {
            return Err(Refusal::TooManyHolds(MAX_HOLDS));
        }
        Ok(Self {
            checkout_id: new_id(now),
            user_id: cart.user_id.clone(),
            merged_into: None,
            cart_version: cart.version,
            status: CheckoutStatus::Open,
            superseded_by: None,
            total_quantity: total_quantity(&lines),
            metadata: request.metadata.clone(),
            cart_metadata: cart.metadata.clone(),
            lines,
            created_at: now,
            held_until: request.held_until(now),
            completed_at: None,
            order_id: None,
            late: false,
        })
    }

    /// The user whose cart has its lines now.
    pub fn owner(&self) -> &UserId {
        self.merged_into.as_ref().unwrap_or(&self.user_id)
    }

    /// Returns the order to place, or `None` if it is placed already.
    pub fn complete(&mut self, order_id: &OrderId, paid: bool, now: Timestamp) -> Result<Option<Order>, Refusal> {
        match self.status {
            CheckoutStatus::Completed if self.order_id.as_ref() == Some(order_id) => return Ok(None),
            CheckoutStatus::Completed => return Err(Refusal::CheckoutCompleted),
            CheckoutStatus::Cancelled if !paid => return Err(Refusal::CheckoutCancelled),
            CheckoutStatus::Superseded if !paid => {
                return Err(Refusal::CheckoutSuperseded(self.superseded_by.unwrap_or(SupersededBy::Order)));
            }
            _ => {}
        }
        self.late = self.status != CheckoutStatus::Open;
        self.status = CheckoutStatus::Completed;
        self.superseded_by = None;
        self.completed_at = Some(now);
        self.order_id = Some(order_id.clone());
        Ok(Some(Order {
            checkout_id: self.checkout_id.clone(),
            order_id: order_id.clone(),
            completed_at_micros: now.micros(),
            late: self.late,
        }))
    }

    /// Says whether that changed it.
    pub fn cancel(&mut self) -> Result<bool, Refusal> {
        match self.status {
            CheckoutStatus::Completed => Err(Refusal::CheckoutCompleted),
            CheckoutStatus::Superseded | CheckoutStatus::Cancelled => Ok(false),
            CheckoutStatus::Open => {
                self.status = CheckoutStatus::Cancelled;
                self.held_until = None;
                Ok(true)
            }
        }
    }
}

/// Ids sort by their time, and within a millisecond in the order in which this process made them.
fn new_id(now: Timestamp) -> CheckoutId {
    static COUNTER: Mutex<ContextV7> = Mutex::new(ContextV7::new());
    let time = Duration::from_micros(now.micros());
    let time = uuid::Timestamp::from_unix(&COUNTER, time.as_secs(), time.subsec_nanos());
    CheckoutId::stored(Uuid::new_v7(time).to_string())
}

/// An add-on is never bought without its parent, so the parents decide.
fn holder_of<'a>(lines: &[Line], holds: &'a [Hold]) -> Option<&'a Hold> {
    if holds.is_empty() {
        return None;
    }
    let names = |lines: &'_ [Line]| -> HashSet<LineName> {
        lines.iter().filter(|line| !line.is_add_on()).map(Line::name).collect()
    };
    let wanted = names(lines);
    holds.iter().find(|hold| !wanted.is_disjoint(&names(&hold.lines)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::LineRef;
    use crate::cart::examples::{cart, name, spell};

    const NOW: Timestamp = Timestamp::from_micros(1_500_000);

    fn choosing(lines: &[(&str, Option<u32>)]) -> CheckoutRequest {
        let chosen = |&(product, quantity)| ChosenLine { line: LineRef::Name(name(product)), parent: None, quantity };
        CheckoutRequest { items: Some(lines.iter().map(chosen).collect()), ..CheckoutRequest::default() }
    }

    fn open(request: &CheckoutRequest, holds: &[Hold]) -> Result<Checkout, Refusal> {
        Checkout::open(&cart("coat=1 milk=3"), request, holds, NOW)
    }

    #[test]
    fn chosen_lines_must_be_in_the_cart() {
        let both = open(&choosing(&[("milk", Some(2)), ("coat", None)]), &[]).unwrap();
        assert_eq!(spell(&both.lines), "coat=1 milk=2");
        let twice = open(&choosing(&[("milk", Some(2)), ("milk", Some(2))]), &[]);
        assert_eq!(twice.unwrap_err(), Refusal::LineUnavailable { index: 1, available: 3 });
        let absent = open(&choosing(&[("tea", None)]), &[]);
        assert_eq!(absent.unwrap_err(), Refusal::LineUnavailable { index: 0, available: 0 });
    }

    #[test]
    fn a_hold_keeps_only_its_own_lines() {
        let holds = [Hold { checkout_id: CheckoutId::stored("holder"), lines: cart("coat=1").lines }];
        let whole_cart = open(&CheckoutRequest::default(), &holds);
        assert_eq!(whole_cart.unwrap_err(), Refusal::CheckoutHeld(CheckoutId::stored("holder")));
        assert!(open(&choosing(&[("milk", None)]), &holds).is_ok());
    }

    #[test]
    fn only_a_payment_completes_a_closed_checkout() {
        let order_id = OrderId::stored("order");
        let mut checkout = open(&CheckoutRequest::default(), &[]).unwrap();
        assert_eq!(checkout.cancel(), Ok(true));
        assert_eq!(checkout.complete(&order_id, false, NOW), Err(Refusal::CheckoutCancelled));
        assert!(checkout.complete(&order_id, true, NOW).unwrap().unwrap().late);
        assert_eq!(checkout.complete(&order_id, true, NOW), Ok(None));
        assert_eq!(checkout.cancel(), Err(Refusal::CheckoutCompleted));
    }

    #[test]
    fn a_held_add_on_keeps_no_other_line_of_its_product() {
        let holds = [Hold { checkout_id: CheckoutId::stored("holder"), lines: cart("coat=1 coat/wrap=1").lines }];
        let others = cart("wrap=1 milk=1 milk/wrap=1 milk/coat=1");
        assert!(Checkout::open(&others, &CheckoutRequest::default(), &holds, NOW).is_ok());
    }
}
