//! Why a request changed nothing.

use super::{CheckoutId, SupersededBy, Version};

/// `index` is the place of a change, an item or a chosen line in its request's list.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the cart is at version {0}, which the request's condition does not match")]
    VersionMismatch(Version),
    #[error("this Idempotency-Key was already used for a different request")]
    KeyReused,
    #[error("quantity: must be at most {limit}")]
    QuantityTooLarge { index: usize, limit: u32 },
    #[error("quantity: it would take the line past the limit of {limit}")]
    QuantityLimit { index: usize, limit: u32 },
    #[error("quantity: it would take the product's lines in the cart past the limit of {limit}")]
    ProductLimit { index: usize, limit: u32 },
    #[error("line_id: the cart has no such line")]
    NoSuchLine { index: usize },
    #[error("parent_line_id: there is no such line to put the add-on under")]
    NoSuchParent { index: usize },
    #[error("parent_line_id: an add-on cannot have add-ons of its own")]
    NestedAddOn { index: usize },
    #[error("parent_line_id: is not this line's parent; to change that, remove the line and add it again")]
    OtherParent { index: usize },
    #[error("line_id: an add-on moves only with its parent")]
    AddOnMovedAlone { index: usize },
    #[error("add_ons[{position}].{refusal}")]
    InAddOn { position: usize, refusal: Box<Refusal> },
    #[error("a cart holds at most {0} lines")]
    TooManyLines(u32),
    #[error("a cart is at most 3 MiB as JSON")]
    CartTooLarge,
    #[error("metadata: with what is already there, it would pass its limit of {limit} bytes")]
    MetadataTooLarge { index: Option<usize>, limit: usize },
    #[error("from: a cart cannot be merged into itself")]
    MergeIntoItself,
    #[error("an empty cart cannot be checked out")]
    CartEmpty,
    #[error("quantity: the cart has {available} of this line")]
    LineUnavailable { index: usize, available: u32 },
    #[error("line_id: an add-on is bought only with its parent")]
    AddOnBoughtAlone { index: usize },
    #[error("checkout {0} holds one of these lines: complete or cancel it, or wait until its hold ends")]
    CheckoutHeld(CheckoutId),
    #[error("a cart takes {0} holds at once")]
    TooManyHolds(usize),
    #[error("there is no such checkout")]
    NoSuchCheckout,
    #[error("this checkout is already completed")]
    CheckoutCompleted,
    #[error("this checkout is cancelled")]
    CheckoutCancelled,
    #[error("this checkout is superseded, by: {0}")]
    CheckoutSuperseded(SupersededBy),
}

impl Refusal {
    /// Which entry of the request's list is at fault, if one is.
    pub fn index(&self) -> Option<usize> {
        match self {
            Self::QuantityTooLarge { index, .. }
            | Self::QuantityLimit { index, .. }
            | Self::ProductLimit { index, .. }
            | Self::NoSuchLine { index }
            | Self::NoSuchParent { index }
            | Self::NestedAddOn { index }
            | Self::OtherParent { index }
            | Self::AddOnMovedAlone { index }
            | Self::AddOnBoughtAlone { index }
            | Self::LineUnavailable { index, .. } => Some(*index),
            Self::MetadataTooLarge { index, .. } => *index,
            Self::InAddOn { refusal, .. } => refusal.index(),
            _ => None,
        }
    }
}
