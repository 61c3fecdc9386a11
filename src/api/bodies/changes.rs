//! The bodies that change lines one by one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use validator::{Validate, ValidationError};

use super::fields::{
    CEILING, GivenAttributes, Id, broken, count, line_ref, optional_whole_number, patch_fits_a_cart, patch_fits_a_line,
    whole_number,
};
use crate::api::json::objects_or_null;
use crate::api::problem::Problem;
use crate::cart::{Attributes, Change, Edit, LineId, LineName, LineRef, Metadata, MetadataPatch, Op, ProductId};

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"quantity": 2})))]
pub struct SetQuantity {
    /// 0 removes the line.
    #[serde(deserialize_with = "whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 or more, and within the quantity limit"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    quantity: i64,
    /// Sets the top-level keys that it names. `null` removes one.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_line"))]
    #[schema(value_type = Option<Metadata>)]
    metadata: MetadataPatch,
    /// Refuses this change if the line would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_quantity: Option<i64>,
    /// Must be the product in the path.
    #[schema(value_type = Option<Id>)]
    product_id: Option<ProductId>,
    /// Must be empty.
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    #[schema(value_type = Option<GivenAttributes>)]
    attributes: Option<Attributes>,
    /// Read-only, so that a line can be sent back as GET gave it.
    #[serde(rename = "line_id")]
    _line_id: Option<String>,
    /// Read-only.
    #[serde(rename = "added_at")]
    _added_at: Option<String>,
}

impl SetQuantity {
    pub fn into_change(self, product_id: ProductId) -> Result<Change, Problem> {
        if self.product_id.is_some_and(|given| given != product_id) {
            return Err(Problem::invalid("product_id", "must be the product in the path"));
        }
        if self.attributes.is_some() {
            let rule = "this route sets the line without attributes; PATCH the cart, or the line by its line_id";
            return Err(Problem::invalid("attributes", rule));
        }
        Ok(Change {
            line: LineRef::Name(LineName { product_id, attributes: None }),
            op: Op::Set(count(self.quantity)),
            metadata: self.metadata,
            max_quantity: self.max_quantity.map(count),
        })
    }
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({
    "product_id": "mug", "quantity": 1, "attributes": {"engraving": "A"}, "metadata": {"unit_price": 1200}
})))]
pub struct AddItem {
    #[schema(value_type = Id)]
    product_id: ProductId,
    /// 1 if left out.
    // The schema states no default, because client generators would then make the field required.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 1, max = CEILING, message = "must be 1 or more, and within the quantity limit"))]
    #[schema(minimum = 1, maximum = 2147483647)]
    quantity: Option<i64>,
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    #[schema(value_type = Option<GivenAttributes>)]
    attributes: Option<Attributes>,
    /// Sets the top-level keys that it names. `null` removes one.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_line"))]
    #[schema(value_type = Option<Metadata>)]
    metadata: MetadataPatch,
    /// Refuses this change if the line would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_quantity: Option<i64>,
    /// Read-only, so that a line of any cart can be added as GET gave it.
    #[serde(rename = "line_id")]
    _line_id: Option<String>,
    /// Read-only.
    #[serde(rename = "added_at")]
    _added_at: Option<String>,
}

impl From<AddItem> for Change {
    fn from(body: AddItem) -> Self {
        Self {
            line: LineRef::Name(LineName { product_id: body.product_id, attributes: body.attributes }),
            op: Op::Add(body.quantity.map_or(1, count)),
            metadata: body.metadata,
            max_quantity: body.max_quantity.map(count),
        }
    }
}

/// New values for a line. What is left out stays as it is.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"attributes": {"size": "L"}})))]
pub struct EditLine {
    /// 0 removes the line.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 or more, and within the quantity limit"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    quantity: Option<i64>,
    #[schema(value_type = Option<Id>)]
    product_id: Option<ProductId>,
    /// Replaces all of the line's. `{}` takes them away.
    #[serde(default, deserialize_with = "Attributes::deserialize_if_given")]
    #[schema(value_type = Option<GivenAttributes>)]
    attributes: Option<Option<Attributes>>,
    /// Sets the top-level keys that it names. `null` removes one.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_line"))]
    #[schema(value_type = Option<Metadata>)]
    metadata: MetadataPatch,
    /// Refuses this change if the line would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_quantity: Option<i64>,
    /// Must be the line in the path.
    #[schema(value_type = Option<String>)]
    line_id: Option<LineId>,
    /// Read-only, so that a line can be sent back as GET gave it.
    #[serde(rename = "added_at")]
    _added_at: Option<String>,
}

impl EditLine {
    pub fn into_change(self, line_id: LineId) -> Result<Change, Problem> {
        if self.line_id.is_some_and(|given| given != line_id) {
            return Err(Problem::invalid("line_id", "must be the line in the path"));
        }
        let edit =
            Edit { quantity: self.quantity.map(count), product_id: self.product_id, attributes: self.attributes };
        Ok(Change {
            line: LineRef::Id(line_id),
            op: Op::Edit(edit),
            metadata: self.metadata,
            max_quantity: self.max_quantity.map(count),
        })
    }
}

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
/// In an `edit` with a `line_id`, those two are the line's new values.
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
}

fn fields_fit_op(change: &PatchChange) -> Result<(), ValidationError> {
    if change.product_id.is_none() && change.line_id.is_none() {
        return Err(broken("product_id", "is needed, unless a line_id names the line"));
    }
    if change.product_id.is_none() && change.op != PatchOp::Edit && matches!(change.attributes, Some(Some(_))) {
        return Err(broken("attributes", "need a product_id; to change a line's attributes, use `edit`"));
    }
    let is_whole_line = change.added_at.is_some();
    let rule = match (change.op, change.quantity) {
        (PatchOp::Set, None) => "is needed for `set`",
        (PatchOp::Add | PatchOp::Subtract, Some(0)) => "must be 1 or more for `add` and `subtract`",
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
        };
        let attributes = change.attributes.flatten();
        let name = change.product_id.map(|product_id| LineName { product_id, attributes });
        Self {
            line: line_ref(change.line_id, name).expect("a valid change names its line"),
            op,
            metadata: change.metadata,
            max_quantity: change.max_quantity.map(count),
        }
    }
}
