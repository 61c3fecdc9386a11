//! The shop's own data on a cart, a line or a checkout: a coupon, a price, a gift note.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

const MAX_DEPTH: usize = 8;
/// Room for any amount of indentation and escapes around the largest object. Past it, compacting is not worth a try.
const MAX_SPELLED_BYTES: usize = 256 << 10;

type Pairs = BTreeMap<String, Box<RawValue>>;

/// Any JSON object, nested 8 deep at most: up to 8 KiB on a cart or a checkout, and 2 KiB on a line.
// Held as compact JSON with sorted names, so equal metadata is equal text. Numbers keep their digits.
#[derive(Clone, Debug, Default, ToSchema)]
#[schema(value_type = BTreeMap<String, serde_json::Value>, example = json!({"coupon": "WINTER10"}))]
pub struct Metadata(Option<Arc<RawValue>>);

impl Metadata {
    /// Also the limit of a checkout's own.
    pub const MAX_CART_BYTES: usize = 8 << 10;
    pub const MAX_LINE_BYTES: usize = 2 << 10;

    /// For an object that was checked before it was stored.
    pub fn stored(json: Option<String>) -> serde_json::Result<Self> {
        let Some(json) = json else { return Ok(Self(None)) };
        serde_json::from_str::<BTreeMap<String, &RawValue>>(&json)?;
        Ok(Self(Some(RawValue::from_string(json)?.into())))
    }

    /// `None` if it is empty.
    pub fn as_json(&self) -> Option<&str> {
        self.0.as_deref().map(RawValue::get)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn bytes(&self) -> usize {
        self.as_json().map_or(0, str::len)
    }

    pub fn patched(&self, patch: &MetadataPatch) -> Self {
        if patch.is_empty() {
            return self.clone();
        }
        let mut pairs = self.pairs();
        for (name, value) in patch.0.pairs() {
            if value.get() == "null" {
                pairs.remove(&name);
            } else {
                pairs.insert(name, value);
            }
        }
        Self::of(&pairs)
    }

    /// Takes only the removals from the patch.
    pub fn without_removed(&self, patch: &MetadataPatch) -> Self {
        let patched = self.patched(patch).pairs();
        let mut pairs = self.pairs();
        pairs.retain(|name, _| patched.contains_key(name));
        Self::of(&pairs)
    }

    /// These pairs, and those of `other` whose names are new.
    pub fn over(&self, other: &Self) -> Self {
        if other.is_empty() {
            return self.clone();
        }
        let mut pairs = other.pairs();
        pairs.extend(self.pairs());
        Self::of(&pairs)
    }

    /// The top-level names that only one of the two has, or whose values differ, sorted.
    pub fn keys_that_differ(&self, other: &Self) -> Vec<String> {
        if self == other {
            return Vec::new();
        }
        let mut differing = self.pairs();
        for (name, value) in other.pairs() {
            if differing.remove(&name).is_none_or(|own| own.get() != value.get()) {
                differing.insert(name, value);
            }
        }
        differing.into_keys().collect()
    }

    fn of(pairs: &Pairs) -> Self {
        Self((!pairs.is_empty()).then(|| to_raw_value(pairs).expect("plain data").into()))
    }

    fn pairs(&self) -> Pairs {
        self.as_json().map(|json| serde_json::from_str(json).expect("it is an object")).unwrap_or_default()
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(object) => object.serialize(json),
            None => Pairs::new().serialize(json),
        }
    }
}

/// Takes `null`, and PHP's `[]`, for an empty object. The limit on size is its owner's to check.
impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let spelled = <&RawValue>::deserialize(json)?;
        if spelled.get().len() > MAX_SPELLED_BYTES {
            return Err(D::Error::custom(format_args!("must be at most {} bytes", Self::MAX_CART_BYTES)));
        }
        let object = compact(spelled, 1).map_err(D::Error::custom)?;
        match object.get() {
            "null" | "[]" | "{}" => Ok(Self(None)),
            text if text.starts_with('{') => Ok(Self(Some(object.into()))),
            _ => Err(D::Error::custom("must be an object")),
        }
    }
}

/// The one spelling of a value: no white space, sorted names, and only the escapes that JSON needs.
fn compact(value: &RawValue, depth: usize) -> Result<Box<RawValue>, String> {
    let text = value.get();
    let invalid = |_| "must be valid Unicode".to_owned();
    let compacted = match text.as_bytes()[0] {
        b'{' | b'[' if depth > MAX_DEPTH => return Err(format!("must be nested {MAX_DEPTH} deep at most")),
        b'{' => {
            let mut pairs = Pairs::new();
            for (name, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text).map_err(invalid)? {
                pairs.insert(name, compact(value, depth + 1)?);
            }
            to_raw_value(&pairs)
        }
        b'[' => {
            let values: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            let values = values.into_iter().map(|value| compact(value, depth + 1));
            to_raw_value(&values.collect::<Result<Vec<_>, _>>()?)
        }
        b'"' => to_raw_value(&serde_json::from_str::<String>(text).map_err(invalid)?),
        _ => return Ok(value.to_owned()),
    };
    compacted.map_err(invalid)
}

/// Sets the top-level names that it has. `null` removes one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetadataPatch(Metadata);

impl MetadataPatch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The size of what it sets, leaving out what it removes.
    pub fn bytes(&self) -> usize {
        Metadata::default().patched(self).bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Metadata {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn spelling_does_not_matter_and_digits_are_kept() {
        let spaced = parse("{\"b\": [1.10, 123456789012345678901234567890],\n \"a\": {\"z\": \"\\u00e9\\/\\n\"}}");
        assert_eq!(spaced.as_json(), Some(r#"{"a":{"z":"é/\n"},"b":[1.10,123456789012345678901234567890]}"#));
        assert!(["null", "[ ]", "{ }"].into_iter().map(parse).all(|metadata| metadata.is_empty()));
    }

    #[test]
    fn only_an_object_nested_8_deep_is_taken() {
        let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        assert!(serde_json::from_str::<Metadata>(&nested(8)).is_ok());
        for bad in [&nested(9), "[1]", "7", r#""text""#, r#"{"a":"\ud800"}"#] {
            assert!(serde_json::from_str::<Metadata>(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_patch_sets_and_removes_top_level_names() {
        let before = parse(r#"{"kept": 1, "gone": 2, "deep": {"x": 1}}"#);
        let patch = MetadataPatch(parse(r#"{"gone": null, "deep": {"y": null}}"#));
        assert_eq!(before.patched(&patch), parse(r#"{"kept": 1, "deep": {"y": null}}"#));
    }
}
