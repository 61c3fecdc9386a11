//! Events: what happened to a cart, one for each change.
//!
//! | Part | Job |
//! |---|---|
//! | `record` | Which events a write leaves |
//! | `details` | The difference between two states of a cart, as an event tells it |
//! | `carried` | The events that a cart carries until the tables have them |

mod actor;
mod carried;
mod details;
mod record;

use std::borrow::Cow;

use serde::de::IntoDeserializer;
use serde::de::value::Error as NameError;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::actor::Actor;
pub use self::carried::{Carried, CarriedEvents, MergedGuest};
pub use self::details::Details;
use super::{Cart, CheckoutId, Stamp, Timestamp, Version};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum EventType {
    #[serde(rename = "cart.changed")]
    CartChanged,
    #[serde(rename = "cart.erased")]
    CartErased,
    #[serde(rename = "checkout.opened")]
    CheckoutOpened,
    #[serde(rename = "checkout.completed")]
    CheckoutCompleted,
    #[serde(rename = "checkout.cancelled")]
    CheckoutCancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventCause {
    Request,
    Merge,
    Order,
    Product,
    Import,
    Erase,
    Purge,
}

/// The variant that JSON spells like this. `Serialize` writes the same name to a formatter.
pub fn from_name<'de, T: Deserialize<'de>>(name: &'de str) -> Option<T> {
    T::deserialize(IntoDeserializer::<NameError>::into_deserializer(name)).ok()
}

macro_rules! display_as_name {
    ($($kind:ty),*) => {$(
        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_name!(EventType, EventCause);

/// An event, apart from whose it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Event<'a> {
    /// The cart's, just after. It is also the event's time.
    pub stamp: Stamp,
    pub kind: EventType,
    pub version: Version,
    pub cause: EventCause,
    pub actor: Option<&'a str>,
    /// [`Details`] as JSON, which is rendered once and then only copied.
    pub details: Cow<'a, str>,
}

/// The fields of an event that come before its details.
#[derive(Serialize, ToSchema)]
pub struct EventHead<'a> {
    #[serde(rename = "type")]
    kind: EventType,
    #[schema(example = "ada")]
    user_id: &'a str,
    /// The cart's version just after the event.
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    version: Version,
    #[schema(format = DateTime, example = "2027-01-02T13:00:00.123Z")]
    at: String,
    cause: EventCause,
    /// The request's `Cartback-Actor` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, example = "ios-app")]
    actor: Option<&'a str>,
}

impl<'a> Event<'a> {
    /// The event that left the cart like this.
    pub fn new(cart: &Cart, kind: EventType, cause: EventCause, actor: Option<&'a Actor>, details: &Details) -> Self {
        let details = serde_json::to_string(details).expect("plain data").into();
        Self { stamp: cart.stamp, kind, version: cart.version, cause, actor: actor.map(Actor::as_ref), details }
    }

    /// For a checkout that was opened or cancelled.
    pub fn of_checkout(cart: &Cart, kind: EventType, id: &CheckoutId, actor: Option<&'a Actor>) -> Self {
        Self::new(cart, kind, EventCause::Request, actor, &Details { checkout_id: Some(id), ..Details::default() })
    }

    /// Appends the event as the API shows it.
    pub fn write_json(&self, user_id: &str, json: &mut Vec<u8>) {
        let Self { kind, version, cause, actor, .. } = *self;
        let at = humantime::format_rfc3339_millis(Timestamp::from_micros(self.stamp).into()).to_string();
        let head = EventHead { kind, user_id, version, at, cause, actor };
        serde_json::to_writer(&mut *json, &head).expect("plain data");
        if let Some(fields) = self.details.strip_prefix('{') {
            json.pop();
            json.push(b',');
            json.extend(fields.as_bytes());
        }
    }
}
