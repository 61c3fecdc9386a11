//! The bodies that open and complete a checkout.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use validator::{Validate, ValidationError};

use super::fields::{
    CEILING, GivenAttributes, GivenFlag, Id, broken, count, fits_a_cart, flag, line_ref, optional_duration,
    optional_whole_number, patch_fits_a_cart,
};
use crate::api::json::objects_or_null;
use crate::cart::{
    Attributes, CheckoutRequest, ChosenLine, LineId, LineName, Metadata, MetadataPatch, OrderId, ProductId,
};

const HOLDS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(30 * 86_400);

#[derive(Default, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"metadata": {"amount": 4200}, "hold_for": "30m"})))]
pub struct CheckOut {
    /// Buys only these lines, with their add-ons. If left out, it buys the whole cart.
    #[serde(default, deserialize_with = "objects_or_null")]
    #[validate(length(min = 1, max = 10000, message = "must name 1 to 10000 lines; leave it out to buy all"), nested)]
    #[schema(min_items = 1, max_items = 10000)]
    items: Option<Vec<ChosenItem>>,
    /// Comes back as the checkout's `metadata`.
    #[serde(default)]
    #[validate(custom(function = "fits_a_cart"))]
    #[schema(value_type = Option<Metadata>)]
    metadata: Metadata,
    /// `1s` to `30d`. For that long, only a cancel or an erasure ends the checkout, and no other can buy its lines.
    #[serde(default, deserialize_with = "optional_duration")]
    #[validate(custom(function = "can_be_held_for"))]
    #[schema(value_type = Option<String>, example = "30m")]
    hold_for: Option<Duration>,
}

fn can_be_held_for(period: &Duration) -> Result<(), ValidationError> {
    if HOLDS.contains(period) { Ok(()) } else { Err(broken("hold_for", "must be 1s to 30d")) }
}

impl From<CheckOut> for CheckoutRequest {
    fn from(body: CheckOut) -> Self {
        let items = body.items.map(|items| items.into_iter().map(ChosenLine::from).collect());
        Self { items, metadata: body.metadata, hold_for: body.hold_for }
    }
}

/// Names a line by `line_id`, or by `product_id` and `attributes`. A line as GET gave it is fine too.
#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[validate(schema(function = "names_a_line"))]
pub struct ChosenItem {
    #[schema(value_type = Option<String>)]
    line_id: Option<LineId>,
    /// With `product_id`, it names an add-on of this line.
    #[schema(value_type = Option<String>)]
    parent_line_id: Option<LineId>,
    #[schema(value_type = Option<Id>)]
    product_id: Option<ProductId>,
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    #[schema(value_type = Option<GivenAttributes>)]
    attributes: Option<Attributes>,
    /// All of the line if left out.
    #[serde(default, deserialize_with = "optional_whole_number")]
    #[validate(range(min = 1, max = CEILING, message = "must be 1 or more, and within the quantity limit"))]
    #[schema(minimum = 1, maximum = 2147483647)]
    quantity: Option<i64>,
    /// Read-only, and only beside `line_id`: the snapshot takes the line's own.
    metadata: Option<Metadata>,
    /// Read-only.
    #[serde(rename = "added_at")]
    _added_at: Option<String>,
}

fn names_a_line(item: &ChosenItem) -> Result<(), ValidationError> {
    if item.product_id.is_none() && (item.line_id.is_none() || item.attributes.is_some()) {
        return Err(broken("product_id", "is needed, unless a line_id alone names the line"));
    }
    if item.line_id.is_none() && item.metadata.as_ref().is_some_and(|metadata| !metadata.is_empty()) {
        return Err(broken("metadata", "is read-only here; set it on the cart's line, or on the checkout"));
    }
    Ok(())
}

impl From<ChosenItem> for ChosenLine {
    fn from(item: ChosenItem) -> Self {
        let name = item.product_id.map(|product_id| LineName { product_id, attributes: item.attributes });
        let line = line_ref(item.line_id, name).expect("a valid item names its line");
        Self { line, parent: item.parent_line_id, quantity: item.quantity.map(count) }
    }
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"order_id": "order-1001"})))]
pub struct Complete {
    #[schema(value_type = Id)]
    pub order_id: OrderId,
    /// The money is already taken, so a superseded or cancelled checkout completes too, marked `late`.
    #[serde(default, deserialize_with = "flag")]
    #[schema(value_type = Option<GivenFlag>)]
    pub paid: bool,
    /// Sets the cart's top-level keys that it names, together with the order. `null` removes one, such as a used coupon.
    #[serde(default)]
    #[validate(custom(function = "patch_fits_a_cart"))]
    #[schema(value_type = Option<Metadata>)]
    pub cart_metadata: MetadataPatch,
}
