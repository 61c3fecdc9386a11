//! What a cart remembers so that a step counts exactly once.
//!
//! Markers live inside the cart, so they are flushed with it and lost with it: a marker
//! never outlives the change it stands for, nor the other way round.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CheckoutId, Conditions, KeyedRequest, Op, OrderId, Refusal, UserId};

const REMEMBERED: usize = 100;
/// A remembered key or move starts with this many random characters, and what follows says more about it.
const ID_CHARS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Markers {
    /// Raised by an order, by being merged away and by erasure. Each closes all open checkouts.
    #[serde(default)]
    pub orders: u64,
    /// `orders` just after the latest erasure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased: Option<u64>,
    /// The latest order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub winner: Option<Box<Winner>>,
    /// The last 100 keyed requests, end to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    /// The last 100 moves into this cart with their outcomes, end to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merges: Option<String>,
    /// The move out of this cart that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving: Option<Box<Move>>,
}

impl Markers {
    pub fn has_seen(&self, request: &KeyedRequest) -> Result<bool, Refusal> {
        match recall(self.keys.as_deref(), request.as_ref()) {
            Some(seen) if seen != request.as_ref() => Err(Refusal::KeyReused),
            seen => Ok(seen.is_some()),
        }
    }

    pub fn remember_key(&mut self, request: &KeyedRequest) {
        remember(&mut self.keys, request.as_ref());
    }

    /// `None` if this cart has yet to decide on the move.
    pub fn absorbed(&self, move_id: &str) -> Option<bool> {
        let absorbed = move_entry(move_id, true);
        recall(self.merges.as_deref(), &absorbed).map(|seen| seen == absorbed)
    }

    pub fn remember_move(&mut self, move_id: &str, absorbed: bool) {
        remember(&mut self.merges, &move_entry(move_id, absorbed));
    }

    pub fn count_order(&mut self, winner: &Winner) {
        self.orders += 1;
        self.winner = Some(Box::new(winner.clone()));
    }

    pub fn erase(&mut self) {
        self.orders += 1;
        (self.erased, self.keys, self.winner) = (Some(self.orders), None, None);
    }
}

fn move_entry(move_id: &str, absorbed: bool) -> String {
    [move_id, if absorbed { "+" } else { "-" }].concat()
}

/// The entry with the same id as `entry`. All have the same length.
fn recall<'a>(entries: Option<&'a str>, entry: &str) -> Option<&'a str> {
    let (entries, id) = (entries?, entry.get(..ID_CHARS)?);
    let mut all = (0..entries.len()).step_by(entry.len()).filter_map(|start| entries.get(start..start + entry.len()));
    all.find(|seen| seen.starts_with(id))
}

fn remember(entries: &mut Option<String>, entry: &str) {
    let older = entries.as_deref().unwrap_or_default();
    let forgotten = older.len().saturating_sub((REMEMBERED - 1) * entry.len());
    *entries = Some([&older[forgotten..], entry].concat());
}

/// The checkout that became an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Winner {
    pub checkout_id: CheckoutId,
    pub order_id: OrderId,
    pub completed_at_micros: u64,
}

/// A merge under way, with all that another instance needs to finish it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub id: String,
    pub into: UserId,
    pub strategy: Strategy,
    pub conditions: Conditions,
}

/// For a line in both carts: the larger quantity, their sum, the user's, or the guest's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    #[default]
    Max,
    Sum,
    Keep,
    Overwrite,
}

impl From<Strategy> for Op {
    fn from(strategy: Strategy) -> Self {
        match strategy {
            Strategy::Max => Self::Max,
            Strategy::Sum => Self::Sum,
            Strategy::Keep => Self::Keep,
            Strategy::Overwrite => Self::Overwrite,
        }
    }
}
