//! The body that adds a line, and the add-ons that may come with it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use validator::Validate;

use super::fields::{CEILING, GivenAttributes, Id, count, optional_whole_number, patch_fits_a_line};
use crate::api::json::objects_or_null;
use crate::cart::{
    Attributes, Change, Home, LineId, LineName, LineRef, ListName, Metadata, MetadataPatch, Op, ProductId,
};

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
    /// Added under the line, in the same write. Their quantities are their own.
    #[serde(default, deserialize_with = "objects_or_null")]
    #[validate(length(max = 100, message = "must be at most 100 add-ons"), nested)]
    #[schema(max_items = 100)]
    add_ons: Option<Vec<AddOn>>,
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
            home: Home { list: body.list, parent: body.parent_line_id },
            op: Op::Add(body.quantity.map_or(1, count)),
            metadata: body.metadata,
            max_quantity: body.max_quantity.map(count),
            max_product_quantity: body.max_product_quantity.map(count),
            add_ons: body.add_ons.into_iter().flatten().map(Self::from).collect(),
        }
    }
}

/// Gift wrap, a warranty or a free gift. It cannot have add-ons of its own.
#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddOn {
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
    /// Refuses this change if the sum of the product's lines in the cart would grow past it.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, max = CEILING, message = "must be 0 to 2147483647"))]
    #[schema(minimum = 0, maximum = 2147483647)]
    max_product_quantity: Option<i64>,
    /// Read-only, so that a line of any cart can be added as GET gave it.
    #[serde(rename = "line_id")]
    _line_id: Option<String>,
    /// Read-only.
    #[serde(rename = "added_at")]
    _added_at: Option<String>,
}

impl From<AddOn> for Change {
    fn from(body: AddOn) -> Self {
        let line = LineRef::Name(LineName { product_id: body.product_id, attributes: body.attributes });
        Self {
            metadata: body.metadata,
            max_quantity: body.max_quantity.map(count),
            max_product_quantity: body.max_product_quantity.map(count),
            ..Self::new(line, Op::Add(body.quantity.map_or(1, count)))
        }
    }
}
