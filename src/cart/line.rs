//! A line of a cart, and the two ways to name one.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;
use utoipa::{PartialSchema, ToSchema};

use super::{Attributes, ListName, Metadata, ProductId, Timestamp};

/// One product, with its attributes, in a cart or on a list.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub product_id: ProductId,
    pub quantity: u32,
    /// Unique within a cart and its lists, to the µs, so it also orders the lines, keys their rows and is their id.
    pub added_at: Timestamp,
    /// When an add-on's parent was added, which is always earlier.
    parent: Option<NonZeroU64>,
    pub attributes: Option<Attributes>,
    pub metadata: Metadata,
}

impl Line {
    pub fn new(name: LineName, quantity: u32, added_at: Timestamp, metadata: Metadata) -> Self {
        let LineName { product_id, attributes } = name;
        Self { product_id, quantity, added_at, parent: None, attributes, metadata }
    }

    /// The same line as an add-on of `parent`, or as a line of its own.
    pub fn under(self, parent: Option<LineId>) -> Self {
        Self { parent: parent.and_then(|parent| NonZeroU64::new(parent.0)), ..self }
    }

    pub fn with_quantity(&self, quantity: u32) -> Self {
        Self { quantity, ..self.clone() }
    }

    pub fn id(&self) -> LineId {
        LineId::of(self.added_at)
    }

    pub fn parent_id(&self) -> Option<LineId> {
        self.parent.map(|micros| LineId(micros.get()))
    }

    pub fn is_add_on(&self) -> bool {
        self.parent.is_some()
    }

    pub fn name(&self) -> LineName {
        LineName { product_id: self.product_id.clone(), attributes: self.attributes.clone() }
    }

    pub fn has_name(&self, name: &LineName) -> bool {
        self.product_id == name.product_id && self.attributes == name.attributes
    }

    /// The bytes of its product id, attributes and metadata.
    pub fn text_bytes(&self) -> usize {
        let attributes = self.attributes.as_ref().map_or(0, |attributes| attributes.as_json().len());
        self.product_id.as_ref().len() + attributes + self.metadata.bytes()
    }
}

impl AsRef<Self> for Line {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// `lines` are in the order of their ids.
pub(super) fn place_of(lines: &[Line], id: LineId) -> Option<usize> {
    lines.binary_search_by_key(&id, Line::id).ok()
}

/// One product, with its attributes, in a cart, on a list or in a checkout.
#[derive(Serialize, ToSchema)]
struct ShownLine<'a> {
    line_id: LineId,
    /// The line that this one is an add-on of.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    parent_line_id: Option<LineId>,
    product_id: &'a ProductId,
    #[schema(minimum = 1, example = 2)]
    quantity: u32,
    added_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    attributes: Option<&'a Attributes>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    #[schema(required = false)]
    metadata: &'a Metadata,
}

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let shown = ShownLine {
            line_id: self.id(),
            parent_line_id: self.parent_id(),
            product_id: &self.product_id,
            quantity: self.quantity,
            added_at: self.added_at,
            attributes: self.attributes.as_ref(),
            metadata: &self.metadata,
        };
        shown.serialize(json)
    }
}

impl PartialSchema for Line {
    fn schema() -> RefOr<Schema> {
        ShownLine::schema()
    }
}

impl ToSchema for Line {
    fn name() -> Cow<'static, str> {
        "Line".into()
    }

    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        ShownLine::schemas(schemas);
    }
}

/// Where a line is: in the cart or on a list, and on its own or under a parent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Home {
    pub list: Option<ListName>,
    pub parent: Option<LineId>,
}

/// What tells a line from the others in its home. Two lines with one name and one home are twins, and add up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct LineName {
    pub product_id: ProductId,
    pub attributes: Option<Attributes>,
}

/// Opaque, and safe in a path. It lasts as long as its line, and is never used again in that cart.
// It is the µs at which the line was added, so lines that were stored without an id have one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "l6641524f9a1c0")]
pub struct LineId(u64);

impl LineId {
    /// No line was added at time 0.
    const OF_NO_LINE: Self = Self(0);

    pub fn of(added_at: Timestamp) -> Self {
        Self(added_at.micros())
    }

    pub fn added_at(self) -> Timestamp {
        Timestamp::from_micros(self.0)
    }

    /// All texts that are not spelled like an id parse alike, so they cannot be told apart.
    pub fn is_well_formed(self) -> bool {
        self != Self::OF_NO_LINE
    }

    /// Text that was never given out as an id names no line, like the id of a line that is gone.
    pub fn parse(text: &str) -> Self {
        let micros = text.strip_prefix('l').and_then(|digits| u64::from_str_radix(digits, 16).ok());
        micros.map(Self).filter(|id| id.to_string() == text).unwrap_or(Self::OF_NO_LINE)
    }
}

impl fmt::Display for LineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The letter keeps loosely typed languages from taking it for a number.
        write!(f, "l{:x}", self.0)
    }
}

impl Serialize for LineId {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for LineId {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(json)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_id_has_one_spelling() {
        assert_eq!(LineId::parse(&LineId(0xabc).to_string()), LineId(0xabc));
        for other in ["abc", "lABC", "l0abc", "l+abc", "l", ""] {
            assert_eq!(LineId::parse(other), LineId::OF_NO_LINE, "{other}");
        }
    }
}
