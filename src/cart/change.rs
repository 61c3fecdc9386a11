//! What a write asks for. `rules.rs` applies it.

use serde::Serialize;

use super::{Attributes, CheckoutStatus, Conditions, Line, LineName, Move, ProductId, Version, Winner, line_name};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Set,
    Add,
    Subtract,
    // The merge strategies. These never refuse a quantity.
    Max,
    Sum,
    Keep,
    Overwrite,
}

/// One operation on one line.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub op: Op,
    pub product_id: ProductId,
    pub attributes: Option<Attributes>,
    pub quantity: u32,
}

impl Change {
    pub fn name(&self) -> LineName<'_> {
        line_name(&self.product_id, self.attributes.as_ref())
    }

    /// The same operation for each of `lines`, with that line's quantity.
    pub fn for_each(op: Op, lines: &[Line]) -> Vec<Self> {
        let change = |line: &Line| Self {
            op,
            product_id: line.product_id.clone(),
            attributes: line.attributes.clone(),
            quantity: line.quantity,
        };
        lines.iter().map(change).collect()
    }
}

/// Changes that apply to one cart in order, all or nothing.
#[derive(Clone, Debug, Default)]
pub struct Write {
    pub changes: Vec<Change>,
    /// Also remove every line that `changes` does not name.
    pub replace: bool,
    pub step: Option<Step>,
    pub conditions: Conditions,
}

impl Write {
    pub fn removes_unnamed_lines(&self) -> bool {
        self.replace || matches!(self.step, Some(Step::Settle { absorbed: true, .. }))
    }
}

/// The part a write plays in a merge, an order or an erasure.
#[derive(Clone, Debug)]
pub enum Step {
    /// Report what would happen, and change nothing.
    Rehearse,
    /// Freeze a guest's cart for a move.
    Offer(Move),
    /// Take in the lines of the move with this id, or record that it was declined.
    Absorb(String),
    /// Unfreeze the guest's cart, and empty it if the move was absorbed.
    Settle { move_id: String, absorbed: bool },
    /// Subtract an order, if the cart has still had this many.
    Complete { orders: u64, winner: Winner },
    /// Forget the cart's keys and checkouts.
    Erase,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_lines: u32,
    pub max_quantity: u32,
}

impl Limits {
    /// The highest that `max_lines` can be set to.
    pub const LINES_CEILING: u32 = 10_000;
    /// The highest that `max_quantity` can be set to.
    pub const QUANTITY_CEILING: u32 = i32::MAX as u32;
}

/// Why a request changed nothing. `change` is an index into the write's changes.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the cart is at version {0}, which the request's condition does not match")]
    VersionMismatch(Version),
    #[error("this Idempotency-Key was already used for a different request")]
    KeyReused,
    #[error("quantity: must be at most {limit}")]
    QuantityTooLarge { change: usize, limit: u32 },
    #[error("quantity: adding it would take the line past the limit of {limit}")]
    QuantityLimit { change: usize, limit: u32 },
    #[error("a cart holds at most {0} lines")]
    TooManyLines(u32),
    #[error("from: a cart cannot be merged into itself")]
    MergeIntoItself,
    #[error("an empty cart cannot be checked out")]
    CartEmpty,
    #[error("this user has no such checkout")]
    NoSuchCheckout,
    #[error("this checkout is already {0}")]
    CheckoutClosed(CheckoutStatus),
}
