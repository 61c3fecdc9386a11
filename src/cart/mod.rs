//! Carts, the commands that change them, and checkouts. Nothing here does I/O.

mod attributes;
mod change;
mod checkout;
mod choice;
mod command;
mod conditions;
mod decision;
mod difference;
mod erasure;
mod events;
#[cfg(test)]
pub mod examples;
mod id;
mod line;
mod lines;
mod lists;
mod markers;
mod merge;
mod metadata;
mod products;
mod recent;
mod refusal;
mod rules;
mod time;

use serde::Serialize;
use utoipa::ToSchema;

pub use attributes::Attributes;
pub use change::{Change, Edit, Item, LineRef, Move, Op};
pub use checkout::{Checkout, CheckoutRequest, CheckoutStatus, Hold, SupersededBy};
pub use choice::ChosenLine;
pub use command::{Command, Effect, Ordered, Write};
pub use conditions::{Conditions, IdempotencyKey, KeyedRequest, Precondition};
pub use decision::{Decision, Order};
pub use difference::Difference;
pub use erasure::TOMBSTONE_LIFE;
pub use events::{
    Actor, Carried, CarriedEvents, Details, Event, EventCause, EventHead, EventType, MergedGuest, from_name,
};
pub use id::{CheckoutId, InvalidId, ListName, OrderId, ProductId, UserId};
pub use line::{Home, Line, LineId, LineName};
pub use lists::{ListedLine, Lists};
pub use markers::Markers;
pub use merge::{Guest, PendingMerge, Strategy};
pub use metadata::{Metadata, MetadataPatch};
pub use products::{BeingPaid, Replacements};
pub use refusal::Refusal;
pub use rules::{Limits, Rules};
pub use time::Timestamp;

/// Rises with every change to a cart: `max(previous + 1, the clock in µs)`. 0 is a cart never written.
pub type Stamp = u64;

/// The stamp of the latest change that shoppers can see. Opening or cancelling a checkout is not one.
pub type Version = u64;

/// A user's cart, with its lines in the order they were first added.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Cart {
    pub user_id: UserId,
    /// Rises with every change, and is the `ETag`. 0 for a cart never seen.
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    pub version: Version,
    #[schema(example = 2)]
    pub total_quantity: u64,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    #[schema(required = false)]
    pub metadata: Metadata,
    #[serde(rename = "items")]
    pub lines: Vec<Line>,
    /// The number of lines on each of the user's lists.
    #[serde(skip_serializing_if = "Lists::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, u32>, required = false, example = json!({"saved": 3}))]
    pub lists: Lists,
    #[serde(skip)]
    pub stamp: Stamp,
    /// The shopper's latest change or checkout. Idle times count from it.
    #[serde(skip)]
    pub active_at: Timestamp,
    #[serde(skip)]
    pub markers: Markers,
    #[serde(skip)]
    pub events: CarriedEvents,
}

impl Cart {
    /// A cart with no lists, metadata or markers, whose stamp is also its version and its last activity.
    pub fn new(user_id: UserId, stamp: Stamp, mut lines: Vec<Line>) -> Self {
        lines.sort_by_key(|line| line.added_at);
        Self {
            user_id,
            version: stamp,
            total_quantity: total_quantity(&lines),
            metadata: Metadata::default(),
            lines,
            lists: Lists::default(),
            stamp,
            active_at: Timestamp::from_micros(stamp),
            markers: Markers::default(),
            events: CarriedEvents::default(),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(96 + 104 * self.lines.len() + self.text_bytes());
        serde_json::to_writer(&mut json, self).expect("plain data");
        json
    }

    /// It has no lines, lists or metadata.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.lists.is_empty() && self.metadata.is_empty()
    }

    /// An import brought it in, and nothing has happened to it since.
    pub fn is_as_imported(&self) -> bool {
        self.stamp > 0 && self.markers.imported == self.stamp
    }

    /// Those in the cart and those on lists, in the order of their ids, each with its list.
    pub fn all_lines(&self) -> impl Iterator<Item = (Option<&ListName>, &Line)> {
        self.lists.among(&self.lines)
    }

    /// Of the line that has no attributes and is no add-on.
    pub fn quantity_of(&self, product: &ProductId) -> u32 {
        let is_plain = |line: &&Line| line.product_id == *product && line.attributes.is_none() && !line.is_add_on();
        self.lines.iter().find(is_plain).map_or(0, |line| line.quantity)
    }

    /// The bytes of its product ids, attributes and metadata, leaving out the lists.
    pub fn text_bytes(&self) -> usize {
        self.metadata.bytes() + self.lines.iter().map(Line::text_bytes).sum::<usize>()
    }

    /// Roughly how many bytes it takes in memory.
    pub fn bytes(&self) -> usize {
        let lines = size_of_val(&self.lines[..]) + self.text_bytes();
        size_of::<Self>() + lines + self.lists.bytes() + self.markers.bytes() + self.events.bytes()
    }
}

pub fn total_quantity(lines: &[Line]) -> u64 {
    lines.iter().map(|line| u64::from(line.quantity)).sum()
}
