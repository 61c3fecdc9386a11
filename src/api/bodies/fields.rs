//! The fields that several bodies have, in every spelling that forms and loosely typed languages give them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use validator::ValidationError;

use crate::cart::{Limits, LineId, LineName, LineRef, Metadata, MetadataPatch, ProductId};

pub const CEILING: i64 = Limits::QUANTITY_CEILING as i64;

/// An id in a body: a string of 1 to 128 bytes, or an integer, which stands for its digits.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the wire format")]
pub enum Id {
    Text(ProductId),
    Digits(i128),
}

/// `true` or `false`. `1` and `0` work too, and so does each of them as text.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the wire format")]
pub enum GivenFlag {
    Plain(bool),
    Digit(u8),
    Text(String),
}

/// Up to 20 pairs, 2 KiB in all. A number or a boolean stands for its text, and `null` is absent.
#[derive(ToSchema)]
#[schema(example = json!({"size": "M"}))]
#[expect(dead_code, reason = "it only describes the wire format")]
pub struct GivenAttributes(BTreeMap<String, GivenAttribute>);

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the wire format")]
enum GivenAttribute {
    One(Scalar),
    Several(Vec<Scalar>),
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the wire format")]
enum Scalar {
    Text(String),
    Number(f64),
    Flag(bool),
    Absent,
}

/// A value's JSON without the quotes that a form puts around everything. `None` for `null`.
fn unquoted<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de str>, D::Error> {
    let raw = Option::<&RawValue>::deserialize(json)?;
    Ok(raw.map(|raw| raw.get().trim_matches('"').trim()))
}

const WHOLE: &str = "must be a whole number";

/// Reads 2, 2.0 and "2" alike.
pub fn optional_whole_number<'de, D: Deserializer<'de>>(json: D) -> Result<Option<i64>, D::Error> {
    let Some(text) = unquoted(json)? else { return Ok(None) };
    match text.parse::<f64>() {
        Ok(number) if number.fract() == 0.0 => Ok(Some(number as i64)),
        _ => Err(D::Error::custom(WHOLE)),
    }
}

pub fn whole_number<'de, D: Deserializer<'de>>(json: D) -> Result<i64, D::Error> {
    optional_whole_number(json)?.ok_or_else(|| D::Error::custom(WHOLE))
}

/// Reads true, 1, "true" and "1" alike.
pub fn flag<'de, D: Deserializer<'de>>(json: D) -> Result<bool, D::Error> {
    match unquoted(json)? {
        Some("true" | "1") => Ok(true),
        Some("false" | "0") | None => Ok(false),
        Some(_) => Err(D::Error::custom("must be true or false")),
    }
}

pub fn optional_duration<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Duration>, D::Error> {
    let Some(text) = unquoted(json)? else { return Ok(None) };
    humantime::parse_duration(text).map(Some).map_err(|_| D::Error::custom("must be a duration such as 30m or 7d"))
}

/// For a quantity that was validated to be 0 to `CEILING`.
pub fn count(quantity: i64) -> u32 {
    quantity as u32
}

/// A broken rule that involves several fields of a body, and is reported for `field`.
pub fn broken(field: &'static str, rule: impl Into<String>) -> ValidationError {
    ValidationError::new(field).with_message(rule.into().into())
}

/// `None` if neither names a line.
pub fn line_ref(id: Option<LineId>, name: Option<LineName>) -> Option<LineRef> {
    match (id, name) {
        (Some(id), Some(name)) => Some(LineRef::IdOrName(id, name)),
        (Some(id), None) => Some(LineRef::Id(id)),
        (None, name) => name.map(LineRef::Name),
    }
}

pub fn fits_a_cart(metadata: &Metadata) -> Result<(), ValidationError> {
    at_most(metadata.bytes(), Metadata::MAX_CART_BYTES)
}

pub fn fits_a_line(metadata: &Metadata) -> Result<(), ValidationError> {
    at_most(metadata.bytes(), Metadata::MAX_LINE_BYTES)
}

pub fn patch_fits_a_cart(patch: &MetadataPatch) -> Result<(), ValidationError> {
    at_most(patch.bytes(), Metadata::MAX_CART_BYTES)
}

pub fn patch_fits_a_line(patch: &MetadataPatch) -> Result<(), ValidationError> {
    at_most(patch.bytes(), Metadata::MAX_LINE_BYTES)
}

fn at_most(bytes: usize, limit: usize) -> Result<(), ValidationError> {
    if bytes > limit {
        return Err(broken("metadata", format!("must be at most {limit} bytes as compact JSON, and is {bytes}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(json: &str) -> Option<Option<i64>> {
        optional_whole_number(&mut serde_json::Deserializer::from_str(json)).ok()
    }

    #[test]
    fn a_whole_number_has_several_spellings() {
        for two in ["2", "2.0", "2e0", r#""2""#, r#"" 2 ""#, r#""2.00""#] {
            assert_eq!(number(two), Some(Some(2)), "{two}");
        }
        assert_eq!(number("null"), Some(None));
        for bad in ["2.5", "true", "[2]", r#""""#, r#""two""#, r#""inf""#, r#""NaN""#, r#""\"2\"""#, "1e999"] {
            assert_eq!(number(bad), None, "{bad}");
        }
    }
}
