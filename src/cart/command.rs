//! Everything that can be done to a cart. `rules.rs` does it.

use super::{
    BeingPaid, Cart, Change, Conditions, Decision, Guest, Item, Line, ListName, Metadata, MetadataPatch, PendingMerge,
    Replacements, Stamp,
};

/// A command for one cart, which applies whole or not at all.
#[derive(Clone, Debug)]
pub struct Write {
    pub command: Command,
    pub conditions: Conditions,
}

impl From<Command> for Write {
    fn from(command: Command) -> Self {
        Self { command, conditions: Conditions::default() }
    }
}

#[derive(Clone, Debug)]
pub enum Command {
    /// Applies the changes in order, and patches the cart's metadata.
    Change {
        changes: Vec<Change>,
        metadata: MetadataPatch,
    },
    /// Leaves only these lines in the cart. `None` leaves the cart's metadata alone.
    Replace {
        items: Vec<Item>,
        metadata: Option<Metadata>,
    },
    /// Removes the metadata, and the lines that are not on a list.
    Empty,
    EmptyList(ListName),
    /// Takes this cart's lines, lists, metadata and last activity. A cart that has ever been written declines,
    /// unless it is to be refreshed and is still as an import left it. So does one that would not change.
    Import {
        cart: Box<Cart>,
        refresh: bool,
    },
    /// Renames and removes products, but not in the lines that are being paid for. It is no activity.
    /// A cart that has counted another decision since those were read declines.
    ReplaceProducts {
        replacements: Replacements,
        being_paid: BeingPaid,
    },

    /// Answers as absorbing the guest would, and changes nothing.
    RehearseMerge(Guest),
    /// Freezes a guest's cart until the merge is settled. A cart that has left `stamp` declines.
    Freeze {
        stamp: Stamp,
        merge: PendingMerge,
    },
    /// Takes in a frozen guest, or records that it was declined. With `decision`, its checkouts come too.
    Absorb {
        merge_id: String,
        began: Option<Stamp>,
        guest: Guest,
        decision: Option<(u64, Decision)>,
    },
    /// Thaws a guest's cart, and empties it if it was absorbed.
    Settle {
        merge_id: String,
        absorbed: bool,
    },

    /// Counts a decision about the cart's checkouts, and takes out what was `ordered`.
    /// A cart whose count has left `decisions` declines.
    Decide {
        decisions: u64,
        decision: Option<Decision>,
        ordered: Ordered,
    },
    /// Removes everything, with the user's checkouts. `even_if_frozen` gives up a merge that cannot be finished.
    Erase {
        even_if_frozen: bool,
    },
    /// Removes everything, with the cart's checkouts. A cart that has left `stamp` declines.
    Purge {
        stamp: Stamp,
    },
}

/// What an order does to its cart. For other decisions it is empty.
#[derive(Clone, Debug, Default)]
pub struct Ordered {
    pub lines: Vec<Line>,
    pub cart_metadata: MetadataPatch,
}

impl Command {
    /// Changes nothing, so only its conditions count.
    pub fn nothing() -> Self {
        Self::changes(Vec::new())
    }

    pub fn changes(changes: Vec<Change>) -> Self {
        Self::Change { changes, metadata: MetadataPatch::default() }
    }

    /// How many lines it names.
    pub fn line_count(&self) -> usize {
        match self {
            Self::Change { changes, .. } => changes.iter().map(|change| 1 + change.add_ons.len()).sum(),
            Self::Replace { items, .. } => items.len(),
            _ => 0,
        }
    }
}

/// How a cart took a write that it did not refuse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Applied,
    /// The write's idempotency key had been seen, so nothing changed.
    Replayed,
    /// The cart is no longer as the command's sender saw it.
    Declined,
    /// The cart is frozen by a merge, which has to be finished first.
    Frozen,
}
