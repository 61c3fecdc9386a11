//! Request bodies, and the commands that they stand for.

mod add;
mod changes;
mod checkout;
mod fields;
mod patch;
mod replace;

use serde::Deserialize;
use utoipa::ToSchema;
use validator::Validate;

pub use self::add::AddItem;
pub use self::changes::{EditLine, MoveLine, SetQuantity};
pub use self::checkout::{CheckOut, Complete};
use self::fields::Id;
pub use self::fields::{GivenFlag, flag};
pub use self::patch::Patch;
pub use self::replace::Replace;
use crate::cart::{Strategy, UserId};

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"from": "guest-7f3a", "strategy": "max"})))]
pub struct Merge {
    #[schema(value_type = Id)]
    pub from: UserId,
    pub strategy: Option<Strategy>,
}
