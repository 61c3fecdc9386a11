//! Request bodies, and the changes that they stand for.

use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use validator::{Validate, ValidationError};

use super::json::{objects, whole_number};
use crate::cart::{Attributes, Change, Limits, Op, OrderId, ProductId, Strategy, UserId, Version};

const CEILING: i64 = Limits::QUANTITY_CEILING as i64;

/// An id in a body: a string of 1 to 128 bytes, or an integer, which stands for its digits.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the wire format")]
enum Id {
    Text(ProductId),
    Digits(i128),
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"quantity": 2})))]
pub struct SetQuantity {
    /// 0 removes the line.
    #[serde(deserialize_with = "whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 or more, and within the quantity limit"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    quantity: i64,
}

impl SetQuantity {
    pub const REMOVE: Self = Self { quantity: 0 };

    pub fn into_change(self, product_id: ProductId) -> Change {
        Change { op: Op::Set, product_id, attributes: None, quantity: self.quantity as u32 }
    }
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"product_id": "mug", "quantity": 1, "attributes": {"engraving": "A"}})))]
pub struct AddItem {
    #[schema(value_type = Id)]
    product_id: ProductId,
    #[serde(default, deserialize_with = "whole_number")]
    #[validate(range(min = 1, max = CEILING, message = "must be 1 or more, and within the quantity limit"))]
    #[schema(minimum = 1, maximum = 2147483647, default = 1, nullable = false)]
    quantity: Option<i64>,
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    attributes: Option<Attributes>,
}

impl From<AddItem> for Change {
    fn from(AddItem { product_id, quantity, attributes }: AddItem) -> Self {
        Self { op: Op::Add, product_id, attributes, quantity: quantity.unwrap_or(1) as u32 }
    }
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"changes": [
    {"op": "set", "product_id": "teapot", "quantity": 1},
    {"op": "remove", "product_id": "mug", "attributes": {"engraving": "A"}}
]})))]
pub struct Patch {
    #[serde(deserialize_with = "objects")]
    #[validate(length(max = 2000, message = "must be at most 2000 changes"), nested)]
    #[schema(max_items = 2000)]
    pub changes: Vec<PatchChange>,
}

#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[validate(schema(function = "quantity_fits_op"))]
pub struct PatchChange {
    #[schema(inline)]
    op: PatchOp,
    #[schema(value_type = Id)]
    product_id: ProductId,
    /// Needed for `set`. For `add` and `subtract` it is 1 or more, and 1 if left out. `remove` takes none.
    #[serde(default, deserialize_with = "whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 or more, and within the quantity limit"))]
    #[schema(minimum = 0, maximum = 2147483647, nullable = false)]
    quantity: Option<i64>,
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    attributes: Option<Attributes>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PatchOp {
    Set,
    Add,
    Subtract,
    Remove,
}

fn quantity_fits_op(change: &PatchChange) -> Result<(), ValidationError> {
    let rule = match (change.op, change.quantity) {
        (PatchOp::Set, None) => "is needed for `set`",
        (PatchOp::Add | PatchOp::Subtract, Some(0)) => "must be 1 or more for `add` and `subtract`",
        (PatchOp::Remove, Some(1..)) => "does not go with `remove`, which takes the whole line; use `subtract`",
        _ => return Ok(()),
    };
    Err(ValidationError::new("quantity").with_message(rule.into()))
}

impl From<PatchChange> for Change {
    fn from(PatchChange { op, product_id, quantity, attributes }: PatchChange) -> Self {
        let (op, default) = match op {
            PatchOp::Set | PatchOp::Remove => (Op::Set, 0),
            PatchOp::Add => (Op::Add, 1),
            PatchOp::Subtract => (Op::Subtract, 1),
        };
        Self { op, product_id, attributes, quantity: quantity.unwrap_or(default) as u32 }
    }
}

/// The cart's new lines. A cart as GET returned it is fine too.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[validate(schema(function = "lines_differ"))]
#[schema(examples(json!({"items": [{"product_id": "teapot", "quantity": 1}, {"product_id": "tea", "quantity": 3}]})))]
pub struct Replace {
    #[serde(deserialize_with = "objects")]
    #[validate(nested)]
    pub items: Vec<Item>,
    /// Acts as `If-Match`.
    #[schema(value_type = Option<u64>)]
    pub version: Option<Version>,
    /// Must be the user in the path.
    #[schema(value_type = Option<Id>)]
    pub user_id: Option<UserId>,
    /// Ignored.
    #[serde(rename = "total_quantity")]
    #[schema(value_type = Option<serde_json::Value>)]
    _total_quantity: Option<IgnoredAny>,
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Item {
    #[schema(value_type = Id)]
    product_id: ProductId,
    #[serde(deserialize_with = "whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 or more, and within the quantity limit"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    quantity: i64,
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    attributes: Option<Attributes>,
    /// Ignored: a line that stays keeps its time and its place.
    #[serde(rename = "added_at")]
    #[schema(value_type = Option<serde_json::Value>)]
    _added_at: Option<IgnoredAny>,
}

fn lines_differ(cart: &Replace) -> Result<(), ValidationError> {
    let mut seen = HashSet::new();
    match cart.items.iter().position(|item| !seen.insert((&item.product_id, &item.attributes))) {
        Some(index) => {
            Err(ValidationError::new("items").with_message(format!("items[{index}] repeats an earlier line").into()))
        }
        None => Ok(()),
    }
}

impl From<Item> for Change {
    fn from(Item { product_id, quantity, attributes, .. }: Item) -> Self {
        Self { op: Op::Set, product_id, attributes, quantity: quantity as u32 }
    }
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"from": "guest-7f3a", "strategy": "max"})))]
pub struct Merge {
    #[schema(value_type = Id)]
    pub from: UserId,
    pub strategy: Option<Strategy>,
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"order_id": "order-1001"})))]
pub struct Complete {
    #[schema(value_type = Id)]
    pub order_id: OrderId,
}
