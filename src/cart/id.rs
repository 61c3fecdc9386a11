//! Ids: 1 to 128 bytes of UTF-8, compared exactly.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

const MAX_BYTES: usize = 128;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidId {
    #[error("must be 1 to {MAX_BYTES} bytes long")]
    Length,
    #[error("must not contain control characters")]
    Control,
    #[error("must not start or end with white space")]
    Padded,
    #[error("must not be \".\" or \"..\"")]
    Dots,
}

fn check(id: &str) -> Result<(), InvalidId> {
    if id.is_empty() || id.len() > MAX_BYTES {
        Err(InvalidId::Length)
    } else if id.contains(char::is_control) {
        Err(InvalidId::Control)
    } else if id.trim() != id {
        Err(InvalidId::Padded)
    } else if id == "." || id == ".." {
        Err(InvalidId::Dots)
    } else {
        Ok(())
    }
}

/// Reads a JSON string, or the exact digits of a JSON integer of any size.
fn string_or_digits<'de, D: Deserializer<'de>>(json: D) -> Result<Cow<'de, str>, D::Error> {
    let raw = <&RawValue>::deserialize(json)?.get();
    if raw.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(raw.into());
    }
    let text = serde_json::from_str::<String>(raw);
    text.map(Cow::from).map_err(|_| D::Error::custom("must be a string or an integer"))
}

macro_rules! id {
    ($name:ident, $example:literal) => {
        /// 1 to 128 bytes of UTF-8, without control characters or white space at either end.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema)]
        #[schema(value_type = String, min_length = 1, max_length = 128, example = $example)]
        pub struct $name(CompactString);

        impl $name {
            /// For an id that was checked before it was stored.
            pub fn stored(id: impl Into<CompactString>) -> Self {
                Self(id.into())
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(id: &str) -> Result<Self, InvalidId> {
                check(id).map(|()| Self::stored(id))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
                string_or_digits(json)?.parse().map_err(D::Error::custom)
            }
        }
    };
}

id!(UserId, "ada");
id!(ProductId, "teapot");
id!(ListName, "saved");
id!(OrderId, "order-1001");
id!(CheckoutId, "019b7ec4-5b6a-7c3e-9d41-0a8f3c2e7b15");
