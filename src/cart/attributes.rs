//! The options that, with a product id, name a line: a size, a colour, an engraving.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

const MAX_PAIRS: usize = 20;
const MAX_BYTES: usize = 2048;

/// Up to 20 pairs of strings, 2 KiB in all. Their order does not matter.
// Held as JSON with sorted names, so equal attributes are equal text. Never empty. Every version of a cart shares it.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(value_type = BTreeMap<String, String>, example = json!({"engraving": "A"}))]
pub struct Attributes(Arc<RawValue>);

impl Attributes {
    pub fn stored(json: String) -> serde_json::Result<Self> {
        Ok(Self(RawValue::from_string(json)?.into()))
    }

    /// Reads attributes from a request, where `{}` and `null` mean none.
    pub fn deserialize_optional<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Self>, D::Error> {
        json.deserialize_any(Pairs)
    }

    pub fn as_json(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }
}

impl Eq for Attributes {}

impl Hash for Attributes {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_json().hash(hasher);
    }
}

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Option<Attributes>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object whose values are strings")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        let mut pairs = BTreeMap::new();
        let mut bytes = 0;
        while let Some((name, value)) = map.next_entry::<String, String>()? {
            bytes += name.len() + value.len();
            if pairs.insert(name, value).is_some() {
                return Err(Error::custom("must not repeat a name"));
            }
            if pairs.len() > MAX_PAIRS || bytes > MAX_BYTES {
                return Err(Error::custom(format_args!(
                    "must be at most {MAX_PAIRS} pairs and {MAX_BYTES} bytes in all"
                )));
            }
        }
        if pairs.is_empty() {
            return Ok(None);
        }
        let json = serde_json::value::to_raw_value(&pairs).map_err(Error::custom)?;
        Ok(Some(Attributes(json.into())))
    }
}
