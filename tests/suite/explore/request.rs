//! What an episode can ask of the shop, and what it can hear back.

use std::collections::BTreeMap;

pub const CARTS: [CartName; 3] = ["ada", "bob", "cyd"];

pub type CartName = &'static str;
/// Quantities by product.
pub type Lines = BTreeMap<String, u64>;
/// An idempotency key.
pub type Key = usize;
/// Stands for a checkout's id. They are numbered as the episode hears of them.
pub type CheckoutNumber = usize;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Add(&'static str, u64),
    Set(&'static str, u64),
    Remove(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Read(CartName),
    Write { cart: CartName, change: Change, key: Option<Key> },
    Sync(CartName),
    Merge { into: CartName, from: CartName, key: Option<Key> },
    CheckOut { cart: CartName, holds: bool, key: Key },
    Complete { checkout: CheckoutNumber, paid: bool },
    Cancel { checkout: CheckoutNumber },
    Erase(CartName),
    Purge(CartName),
    Flush,
    SelectLines(CartName),
    SelectCheckouts,
}

impl Request {
    pub fn is_keyed(&self) -> bool {
        matches!(self, Self::Write { key: Some(_), .. } | Self::Merge { key: Some(_), .. } | Self::CheckOut { .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// A 503, or a command that failed. It may have taken effect, or may still.
    Unavailable,
    Done,
    /// A purge left the cart alone.
    Kept,
    Cart(Lines),
    Checkout(CheckoutNumber, Lines),
    /// Of a checkout that was completed or cancelled.
    Status(String),
    /// The key and the status of every checkout, in order.
    Checkouts(Vec<(Key, String)>),
    /// The code of a 404 or a 409.
    Refused(String),
    /// Never right.
    Broken(String),
}
