//! The note in a dirty cart's hash that says what the tables have of it, so that its entries can leave that out.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::cart::{Cart, Stamp};

/// It may lag behind the tables, but never leads them. The default knows of nothing stored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StoredNote {
    /// How many of the cart's idempotency keys, counted from its first ever.
    pub key_count: u64,
    /// The events up to this stamp. 0 for a cart that carries none.
    pub events_through: Stamp,
}

impl StoredNote {
    /// For when the tables have this state.
    pub fn of(cart: &Cart) -> Self {
        let events_through = if cart.events.is_empty() { 0 } else { cart.stamp };
        Self { key_count: cart.markers.key_count(), events_through }
    }

    /// Its text is `<key count>[ <stamp>]`.
    pub(super) fn parse(text: &str) -> Self {
        let (key_count, stamp) = text.split_once(' ').unwrap_or((text, ""));
        Self { key_count: key_count.parse().unwrap_or_default(), events_through: stamp.parse().unwrap_or_default() }
    }
}

impl Serialize for StoredNote {
    fn serialize<S: Serializer>(&self, text: S) -> Result<S::Ok, S::Error> {
        match self.events_through {
            0 => text.serialize_str(itoa::Buffer::new().format(self.key_count)),
            stamp => text.serialize_str(&format!("{} {stamp}", self.key_count)),
        }
    }
}

impl<'de> Deserialize<'de> for StoredNote {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        Ok(Self::parse(<&str>::deserialize(text)?))
    }
}
