//! What a cart remembers so that a step counts exactly once.
//!
//! Markers live inside the cart, so they are flushed with it and lost with it: a marker
//! never outlives the change it stands for, nor the other way round.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CheckoutId, Conditions, Op, OrderId, UserId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

/// The checkout that became an order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Winner {
    pub checkout_id: CheckoutId,
    pub order_id: OrderId,
    pub completed_at_micros: u64,
}

/// A merge under way, with all that another instance needs to finish it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub id: String,
    pub into: UserId,
    pub strategy: Strategy,
    pub conditions: Conditions,
}

/// For a line in both carts: the larger quantity, their sum, the user's, or the guest's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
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
