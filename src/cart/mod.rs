//! Ids, lines, changes, the rules that apply them, and checkouts. Nothing here does I/O.

mod attributes;
mod change;
mod checkout;
mod conditions;
mod id;
mod lines;
mod markers;
mod rules;
mod time;

use serde::Serialize;
use utoipa::ToSchema;

pub use attributes::Attributes;
pub use change::{Change, Limits, Op, Refusal, Step, Write};
pub use checkout::{Checkout, CheckoutStatus};
pub use conditions::{Conditions, IdempotencyKey, KeyedRequest, Precondition};
pub use id::{CheckoutId, InvalidId, OrderId, ProductId, UserId};
pub use lines::Difference;
pub use markers::{Markers, Move, Strategy, Winner};
pub use rules::{Effect, Rules};
pub use time::Timestamp;

/// Rises with every change: `max(previous + 1, Redis's clock in µs)`. 0 is a cart never seen.
pub type Version = u64;

/// One product, with its attributes, in a cart.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Line {
    pub product_id: ProductId,
    #[schema(minimum = 1, example = 2)]
    pub quantity: u32,
    // Unique within a cart, to the µs, so it also orders the lines and keys their rows.
    pub added_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub attributes: Option<Attributes>,
}

/// What tells a line from the others: its product id, and its attributes as JSON or else nothing.
pub type LineName<'a> = (&'a str, &'a str);

fn line_name<'a>(product: &'a ProductId, attributes: Option<&'a Attributes>) -> LineName<'a> {
    (product.as_ref(), attributes.map_or("", Attributes::as_json))
}

impl Line {
    pub fn name(&self) -> LineName<'_> {
        line_name(&self.product_id, self.attributes.as_ref())
    }
}

/// A user's cart, with its lines in the order they were first added.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Cart {
    pub user_id: UserId,
    /// Rises with every change, and is the `ETag`. 0 for a cart never seen.
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    pub version: Version,
    #[schema(example = 2)]
    pub total_quantity: u64,
    #[serde(rename = "items")]
    pub lines: Vec<Line>,
}

impl Cart {
    pub fn new(user_id: UserId, version: Version, mut lines: Vec<Line>) -> Self {
        lines.sort_unstable_by_key(|line| line.added_at);
        Self { user_id, version, total_quantity: total_quantity(&lines), lines }
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(96 + 80 * self.lines.len());
        serde_json::to_writer(&mut json, self).expect("plain data");
        json
    }

    /// Of the line without attributes.
    pub fn quantity_of(&self, product: &ProductId) -> u32 {
        self.lines.iter().find(|line| line.name() == line_name(product, None)).map_or(0, |line| line.quantity)
    }
}

pub fn total_quantity(lines: &[Line]) -> u64 {
    lines.iter().map(|line| u64::from(line.quantity)).sum()
}

/// All that is kept of a cart, in Redis and in MySQL alike.
#[derive(Clone, Debug)]
pub struct Record {
    pub cart: Cart,
    pub markers: Markers,
}

impl Record {
    /// Roughly how many bytes it takes in memory, with its JSON.
    pub fn size(&self) -> usize {
        let Record { cart, markers } = self;
        let names = cart.lines.iter().map(Line::name);
        let lines: usize = names.map(|(product, attributes)| 128 + 2 * (product.len() + attributes.len())).sum();
        500 + lines + [&markers.keys, &markers.merges].into_iter().flatten().map(String::len).sum::<usize>()
    }
}

/// Which copy of a cart Redis holds.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Random, and new each time the cart is read from MySQL.
    pub token: u64,
    /// The version that was read.
    pub base: Version,
}
