//! What a merge moves, and how it settles a line that both carts have.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cart, Conditions, Line, Lists, Metadata, Stamp, UserId};

/// A merge under way, kept in the guest's cart, with all that another instance needs to finish it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingMerge {
    pub id: String,
    pub into: UserId,
    /// The time, or the target's stamp if that was later. Formats 1 and 2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began: Option<Stamp>,
    pub strategy: Strategy,
    pub conditions: Conditions,
}

/// What a guest brings to a merge.
#[derive(Clone, Debug)]
pub struct Guest {
    pub user_id: UserId,
    pub stamp: Stamp,
    pub lines: Vec<Line>,
    pub lists: Lists,
    pub metadata: Metadata,
    pub strategy: Strategy,
    /// How many holds the target would have with the guest's. 0 if the guest brings none.
    pub holds_in_all: usize,
}

impl Guest {
    pub fn of(cart: &Cart, strategy: Strategy) -> Self {
        Self {
            user_id: cart.user_id.clone(),
            stamp: cart.stamp,
            lines: cart.lines.clone(),
            lists: cart.lists.clone(),
            metadata: cart.metadata.clone(),
            strategy,
            holds_in_all: 0,
        }
    }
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

impl Strategy {
    /// A merge never refuses a quantity, and never caps one below what a cart already had.
    pub fn quantity(self, user: u32, guest: u32, limit: u32) -> u32 {
        match self {
            Self::Max => user.max(guest),
            Self::Sum => user.saturating_add(guest).min(limit).max(user).max(guest),
            Self::Keep => user,
            Self::Overwrite => guest,
        }
    }

    pub fn metadata(self, user: &Metadata, guest: &Metadata) -> Metadata {
        if self == Self::Overwrite { guest.over(user) } else { user.over(guest) }
    }
}
