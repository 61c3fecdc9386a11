//! A line of a cart, and the two ways to name one.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::{Attributes, Metadata, ProductId, Timestamp};

/// One product, with its attributes, in a cart.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Line {
    pub line_id: LineId,
    pub product_id: ProductId,
    #[schema(minimum = 1, example = 2)]
    pub quantity: u32,
    // Unique within a cart, to the µs, so it also orders the lines and keys their rows.
    pub added_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub attributes: Option<Attributes>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    #[schema(required = false)]
    pub metadata: Metadata,
}

impl Line {
    pub fn new(name: LineName, quantity: u32, added_at: Timestamp, metadata: Metadata) -> Self {
        let LineName { product_id, attributes } = name;
        Self { line_id: LineId(added_at.micros()), product_id, quantity, added_at, attributes, metadata }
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

/// What tells a line from the others in its cart.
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
