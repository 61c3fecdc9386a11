//! The note in a dirty cart's hash that says what the tables have of it, so that its entries can leave that out.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::cart::Cart;

/// It may lag behind the tables, but never leads them. The default knows of nothing stored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StoredNote {
    /// How many of the cart's idempotency keys, counted from its first ever.
    pub key_count: u64,
}

impl StoredNote {
    /// For when the tables have this state.
    pub fn of(cart: &Cart) -> Self {
        Self { key_count: cart.markers.key_count() }
    }
}

impl Serialize for StoredNote {
    fn serialize<S: Serializer>(&self, text: S) -> Result<S::Ok, S::Error> {
        text.serialize_str(itoa::Buffer::new().format(self.key_count))
    }
}

impl<'de> Deserialize<'de> for StoredNote {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        Ok(Self { key_count: <&str>::deserialize(text)?.parse().unwrap_or_default() })
    }
}
