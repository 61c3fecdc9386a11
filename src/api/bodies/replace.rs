//! The body that replaces a whole cart.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use utoipa::ToSchema;
use validator::{Validate, ValidationError};

use super::fields::{
    CEILING, GivenAttributes, Id, broken, count, fits_a_cart, fits_a_line, optional_whole_number, whole_number,
};
use crate::api::json::objects;
use crate::cart::{self, Attributes, LineId, LineName, Metadata, ProductId, UserId};

/// The cart's new lines. A cart as GET returned it is fine too.
#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[validate(schema(function = "lines_differ"))]
#[schema(examples(json!({"items": [{"product_id": "teapot", "quantity": 1}, {"product_id": "tea", "quantity": 3}]})))]
pub struct Replace {
    #[serde(deserialize_with = "objects")]
    #[validate(nested)]
    pub items: Vec<Item>,
    /// Replaces all of the cart's. If left out, the cart keeps its own.
    #[validate(custom(function = "fits_a_cart"))]
    pub metadata: Option<Metadata>,
    /// Acts as `If-Match`.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 0, message = "must be 0 or more"))]
    #[schema(minimum = 0)]
    pub version: Option<i64>,
    /// Must be the user in the path.
    #[schema(value_type = Option<Id>)]
    pub user_id: Option<UserId>,
    /// Read-only.
    #[serde(rename = "total_quantity")]
    #[schema(value_type = Option<serde_json::Value>)]
    _total_quantity: Option<IgnoredAny>,
    /// Read-only: the lists stay as they are.
    #[serde(rename = "lists")]
    #[schema(value_type = Option<serde_json::Value>)]
    _lists: Option<IgnoredAny>,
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
    #[schema(value_type = Option<GivenAttributes>)]
    attributes: Option<Attributes>,
    /// Replaces all of the line's. If left out, a line that stays keeps its own.
    #[validate(custom(function = "fits_a_line"))]
    metadata: Option<Metadata>,
    /// With it, a line keeps its place when its product or attributes change.
    #[schema(value_type = Option<String>)]
    line_id: Option<LineId>,
    /// For an add-on: the `line_id` of another item.
    #[schema(value_type = Option<String>)]
    parent_line_id: Option<LineId>,
    /// Read-only: a line that stays keeps its time and its place.
    #[serde(rename = "added_at")]
    #[schema(value_type = Option<serde_json::Value>)]
    _added_at: Option<IgnoredAny>,
}

fn lines_differ(cart: &Replace) -> Result<(), ValidationError> {
    let mut seen = HashSet::new();
    match cart.items.iter().position(|item| !seen.insert((&item.product_id, &item.attributes, item.parent_line_id))) {
        Some(index) => Err(broken("items", format!("items[{index}] repeats an earlier line"))),
        None => Ok(()),
    }
}

impl From<Item> for cart::Item {
    fn from(item: Item) -> Self {
        Self {
            name: LineName { product_id: item.product_id, attributes: item.attributes },
            line_id: item.line_id,
            parent: item.parent_line_id,
            quantity: count(item.quantity),
            metadata: item.metadata,
        }
    }
}
