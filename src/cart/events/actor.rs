//! Who made a request, in the caller's own words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("must be up to {MAX_BYTES} bytes of UTF-8, without control characters")]
pub struct InvalidActor;

impl Actor {
    /// An empty name is none.
    pub fn parse(name: &[u8]) -> Result<Option<Self>, InvalidActor> {
        let name = str::from_utf8(name).map_err(|_| InvalidActor)?;
        if name.len() > MAX_BYTES || name.contains(char::is_control) {
            return Err(InvalidActor);
        }
        Ok((!name.is_empty()).then(|| Self(name.into())))
    }
}

impl AsRef<str> for Actor {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_counts_bytes_and_no_separator_gets_in() {
        assert!(Actor::parse("é".repeat(64).as_bytes()).unwrap().is_some());
        assert_eq!(Actor::parse(b"").unwrap(), None);
        for name in ["é".repeat(65).as_bytes(), b"a\tb", b"a\x1fb", b"\xff"] {
            assert!(Actor::parse(name).is_err(), "{name:?}");
        }
    }
}
