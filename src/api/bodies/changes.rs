//! The bodies that change the line which the path names.

use serde::Deserialize;
use utoipa::ToSchema;
use validator::Validate;

use super::fields::{CEILING, GivenAttributes, Id, count, optional_whole_number, patch_fits_a_line, whole_number};
use crate::api::problem::Problem;
use crate::cart::{
    Attributes, Change, Edit, Home, LineId, LineName, LineRef, ListName, Metadata, MetadataPatch, Move, Op, ProductId,
};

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
    /// Refuses this change if the sum of the product's lines in the cart would grow past it.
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
            home: Home { list: self.list, parent: self.parent_line_id },
            op: Op::Set(count(self.quantity)),
            metadata: self.metadata,
            max_quantity: self.max_quantity.map(count),
            max_product_quantity: self.max_product_quantity.map(count),
            add_ons: Vec::new(),
        })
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
    /// Refuses this change if the sum of the product's lines in the cart would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_product_quantity: Option<i64>,
    /// Must be the line in the path.
    #[schema(value_type = Option<String>)]
    line_id: Option<LineId>,
    /// Must be the line's parent, which an edit cannot change.
    #[schema(value_type = Option<String>)]
    parent_line_id: Option<LineId>,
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
            home: Home { list: None, parent: self.parent_line_id },
            op: Op::Edit(edit),
            metadata: self.metadata,
            max_quantity: self.max_quantity.map(count),
            max_product_quantity: self.max_product_quantity.map(count),
            add_ons: Vec::new(),
        })
    }
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"to": "saved"})))]
pub struct MoveLine {
    /// A list, or `null` for the cart.
    // Naming the function keeps serde from taking a missing field for `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(value_type = Option<Id>, required)]
    to: Option<ListName>,
    /// If it is less than the line's, that many move, as a new line.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 1, max = CEILING, message = "must be 1 or more, and within the quantity limit"))]
    #[schema(minimum = 1, maximum = 2147483647)]
    quantity: Option<i64>,
    /// Sets the top-level keys that it names, on the line that arrives. `null` removes one.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_line"))]
    #[schema(value_type = Option<Metadata>)]
    metadata: MetadataPatch,
    /// Refuses the move if the line that arrives would be larger, with its twin.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_quantity: Option<i64>,
    /// Refuses the move if the sum of the product's lines in the cart would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_product_quantity: Option<i64>,
}

impl MoveLine {
    pub fn into_change(self, line_id: LineId) -> Change {
        let movement = Move { to: self.to, quantity: self.quantity.map(count) };
        Change {
            metadata: self.metadata,
            max_quantity: self.max_quantity.map(count),
            max_product_quantity: self.max_product_quantity.map(count),
            ..Change::new(LineRef::Id(line_id), Op::Move(movement))
        }
    }
}
