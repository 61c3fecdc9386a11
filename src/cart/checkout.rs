//! The snapshot that a payment is taken for.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CheckoutId, Line, OrderId, Record, Timestamp, UserId, Version};

/// An unchangeable snapshot of a cart.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Checkout {
    pub checkout_id: CheckoutId,
    pub user_id: UserId,
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    pub cart_version: Version,
    pub status: CheckoutStatus,
    #[schema(example = 2)]
    pub total_quantity: u64,
    #[serde(rename = "items")]
    pub lines: Vec<Line>,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub completed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub order_id: Option<OrderId>,
    /// The cart's order count when this was taken. It can complete only at that count.
    #[serde(skip)]
    pub orders: u64,
}

impl Checkout {
    pub fn open(Record { cart, markers }: Record) -> Self {
        Self {
            checkout_id: CheckoutId::stored(uuid::Uuid::now_v7().to_string()),
            user_id: cart.user_id,
            cart_version: cart.version,
            status: CheckoutStatus::Open,
            total_quantity: cart.total_quantity,
            lines: cart.lines,
            created_at: Timestamp::now(),
            completed_at: None,
            order_id: None,
            orders: markers.orders,
        }
    }
}

/// `superseded` means that another checkout of the cart completed, or the cart was merged away.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckoutStatus {
    Open,
    Completed,
    Superseded,
}

impl fmt::Display for CheckoutStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
