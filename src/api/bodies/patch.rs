//! The body that applies several changes at once.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;
use validator::{Validate, ValidationError};

use super::add::AddOn;
use super::fields::{
    CEILING, GivenAttributes, Id, broken, count, line_ref, optional_whole_number, patch_fits_a_cart, patch_fits_a_line,
};
use crate::api::json::objects_or_null;
use crate::cart::{
    Attributes, Change, Edit, Home, LineId, LineName, ListName, Metadata, MetadataPatch, Move, Op, ProductId,
};

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({
    "changes": [
        {"op": "set", "product_id": "teapot", "quantity": 1},
        {"op": "remove", "product_id": "mug", "attributes": {"engraving": "A"}}
    ],
    "metadata": {"coupon": "WINTER10"}
})))]
pub struct Patch {
    #[serde(default, deserialize_with = "objects_or_null")]
    #[validate(length(max = 2000, message = "must be at most 2000 changes"), nested)]
    #[schema(max_items = 2000)]
    pub changes: Option<Vec<PatchChange>>,
    /// Sets the cart's top-level keys that it names. `null` removes one.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_cart"))]
    #[schema(value_type = Option<Metadata>)]
    pub metadata: MetadataPatch,
}

/// Names its line by `line_id`, or by `product_id` and `attributes`.
/// In an `edit` with a `line_id`, those two are the line's new values. In an `add`, they name the line.
#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[validate(schema(function = "fields_fit_op"))]
pub struct PatchChange {
    #[schema(inline)]
    op: PatchOp,
    #[schema(value_type = Option<String>)]
    line_id: Option<LineId>,
    #[schema(value_type = Option<Id>)]
    product_id: Option<ProductId>,
    /// Needed for `set`. For `add` and `subtract` it is 1 or more, and 1 if left out. `remove` takes none.
    /// `move` takes the whole line if it is left out.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 or more, and within the quantity limit"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    quantity: Option<i64>,
    #[serde(default, deserialize_with = "Attributes::deserialize_if_given")]
    #[schema(value_type = Option<GivenAttributes>)]
    attributes: Option<Option<Attributes>>,
    /// Sets the line's top-level keys that it names. `null` removes one.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_line"))]
    #[schema(value_type = Option<Metadata>)]
    metadata: MetadataPatch,
    /// Refuses the request if the line would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_quantity: Option<i64>,
    /// Refuses the request if the sum of the product's lines in the cart would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_product_quantity: Option<i64>,
    /// The list that the line is on. If left out, it is in the cart, or where its parent is.
    #[schema(value_type = Option<Id>)]
    list: Option<ListName>,
    /// The line that this one is an add-on of.
    #[schema(value_type = Option<String>)]
    parent_line_id: Option<LineId>,
    /// Needed for `move`: a list, or `null` for the cart.
    #[serde(default, deserialize_with = "even_if_null")]
    #[schema(value_type = Option<Id>)]
    to: Option<Option<ListName>>,
    /// For `add`: added under the line. Their quantities are their own.
    #[serde(default, deserialize_with = "objects_or_null")]
    #[validate(length(max = 100, message = "must be at most 100 add-ons"), nested)]
    #[schema(max_items = 100)]
    add_ons: Option<Vec<AddOn>>,
    /// Read-only, so that a line can be sent back as GET gave it.
    added_at: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum PatchOp {
    Set,
    Add,
    Subtract,
    Remove,
    Edit,
    Move,
}

fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Option<ListName>>, D::Error> {
    Option::deserialize(json).map(Some)
}

fn fields_fit_op(change: &PatchChange) -> Result<(), ValidationError> {
    if change.product_id.is_none() && change.line_id.is_none() {
        return Err(broken("product_id", "is needed, unless a line_id names the line"));
    }
    if change.product_id.is_none() && change.op != PatchOp::Edit && matches!(change.attributes, Some(Some(_))) {
        return Err(broken("attributes", "need a product_id; to change a line's attributes, use `edit`"));
    }
    match (change.op, &change.to) {
        (PatchOp::Move, None) => return Err(broken("to", "is needed for `move`: a list, or null for the cart")),
        (op, Some(Some(_))) if op != PatchOp::Move => return Err(broken("to", "goes only with `move`")),
        _ => {}
    }
    if change.op != PatchOp::Add && change.add_ons.as_ref().is_some_and(|add_ons| !add_ons.is_empty()) {
        return Err(broken("add_ons", "go only with `add`"));
    }
    let is_whole_line = change.added_at.is_some();
    let rule = match (change.op, change.quantity) {
        (PatchOp::Set, None) => "is needed for `set`",
        (PatchOp::Add | PatchOp::Subtract, Some(0)) => "must be 1 or more for `add` and `subtract`",
        (PatchOp::Move, Some(0)) => "must be 1 or more for `move`",
        (PatchOp::Remove, Some(1..)) if !is_whole_line => {
            "does not go with `remove`, which takes the whole line; use `subtract`"
        }
        _ => return Ok(()),
    };
    Err(broken("quantity", rule))
}

impl From<PatchChange> for Change {
    fn from(mut change: PatchChange) -> Self {
        let quantity = change.quantity.map(count);
        let op = match change.op {
            PatchOp::Set => Op::Set(quantity.unwrap_or(0)),
            PatchOp::Remove => Op::Set(0),
            PatchOp::Add => Op::Add(quantity.unwrap_or(1)),
            PatchOp::Subtract => Op::Subtract(quantity.unwrap_or(1)),
            PatchOp::Edit if change.line_id.is_some() => {
                Op::Edit(Edit { quantity, product_id: change.product_id.take(), attributes: change.attributes.take() })
            }
            PatchOp::Edit => Op::Edit(Edit { quantity, ..Edit::default() }),
            PatchOp::Move => Op::Move(Move { to: change.to.flatten(), quantity }),
        };
        let attributes = change.attributes.flatten();
        let name = change.product_id.map(|product_id| LineName { product_id, attributes });
        Self {
            line: line_ref(change.line_id, name).expect("a valid change names its line"),
            home: Home { list: change.list, parent: change.parent_line_id },
            op,
            metadata: change.metadata,
            max_quantity: change.max_quantity.map(count),
            max_product_quantity: change.max_product_quantity.map(count),
            add_ons: change.add_ons.into_iter().flatten().map(Self::from).collect(),
        }
    }
}
