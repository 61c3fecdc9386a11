//! Checkout rows. They change only in a transaction that holds the row of the cart that owns them.

mod delete;
mod locked;
mod old;
mod read;
mod write;

pub use self::delete::Scope;
pub use self::locked::{LockedCart, Opening};
pub use self::old::{OldCheckout, Retention};
pub use self::write::{CheckoutChange, carry_out};
