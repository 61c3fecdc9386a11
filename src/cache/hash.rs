//! A cart as a Redis hash.
//!
//! | Field | Value |
//! |---|---|
//! | `load` | `<epoch> <token> <base version>` |
//! | `version` | the version |
//! | `:<product id>[<tab><attributes>]` | `<quantity> <added at, in µs>` |
//! | `orders`, `erased`, `winner`, `keys`, `merges`, `moving` | the markers, where set |
//!
//! Neither ids nor JSON hold a tab or a line break, so scripts join fields with them unescaped.

use super::Epoch;
use crate::cart::{Attributes, Cart, Line, Load, Markers, ProductId, Record, Timestamp, UserId};
use crate::outage::Unavailable;

/// A cart as Redis holds it.
#[derive(Clone, Debug)]
pub struct Cached {
    pub record: Record,
    pub load: Load,
    pub epoch: Epoch,
}

pub fn line_field(product: &ProductId, attributes: Option<&Attributes>) -> String {
    match attributes {
        None => [":", product.as_ref()].concat(),
        Some(attributes) => [":", product.as_ref(), "\t", attributes.as_json()].concat(),
    }
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

/// The names and values of every field but `load`, end to end.
pub fn encode(Record { cart, markers }: &Record) -> Vec<String> {
    let named = [
        ("version", Some(cart.version.to_string())),
        ("orders", (markers.orders > 0).then(|| markers.orders.to_string())),
        ("erased", markers.erased.map(|orders| orders.to_string())),
        ("winner", markers.winner.as_ref().map(to_json)),
        ("keys", markers.keys.clone()),
        ("merges", markers.merges.clone()),
        ("moving", markers.moving.as_ref().map(to_json)),
    ];
    let named = named.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));
    let lines = cart.lines.iter().map(|line| {
        let value = format!("{} {}", line.quantity, line.added_at.micros());
        [line_field(&line.product_id, line.attributes.as_ref()), value]
    });
    named.chain(lines).flatten().collect()
}

/// Reads fields and values, one to a line. `None` if the key is absent or holds only a lease.
pub fn decode(user: &UserId, text: &str) -> Result<Option<Cached>, Unavailable> {
    if text.is_empty() || text.starts_with("lease\n") {
        return Ok(None);
    }
    let cached = decode_cart(user, text);
    cached.map(Some).ok_or_else(|| Unavailable::redis("a cached cart is not in the expected layout"))
}

fn decode_cart(user: &UserId, text: &str) -> Option<Cached> {
    let (mut load, mut version) = (None, None);
    let mut lines = Vec::with_capacity(text.len() / 32);
    let mut markers = Markers::default();
    let mut parts = text.split('\n');
    while let Some(field) = parts.next() {
        let value = parts.next()?;
        match field {
            _ if field.starts_with(':') => lines.push(decode_line(&field[1..], value)?),
            "load" => load = Some(value),
            "version" => version = value.parse().ok(),
            "orders" => markers.orders = value.parse().ok()?,
            "erased" => markers.erased = Some(value.parse().ok()?),
            "winner" => markers.winner = serde_json::from_str(value).ok()?,
            "keys" => markers.keys = Some(value.to_owned()),
            "merges" => markers.merges = Some(value.to_owned()),
            "moving" => markers.moving = serde_json::from_str(value).ok()?,
            _ => return None,
        }
    }
    let mut load = load?.split(' ');
    Some(Cached {
        record: Record { cart: Cart::new(user.clone(), version?, lines), markers },
        epoch: Epoch::parse(load.next()?)?,
        load: Load { token: u64::from_str_radix(load.next()?, 16).ok()?, base: load.next()?.parse().ok()? },
    })
}

fn decode_line(name: &str, value: &str) -> Option<Line> {
    let (quantity, added_at) = value.split_once(' ')?;
    let (product, attributes) = match name.split_once('\t') {
        Some((product, json)) => (product, Some(Attributes::stored(json.to_owned()).ok()?)),
        None => (name, None),
    };
    Some(Line {
        product_id: ProductId::stored(product),
        quantity: quantity.parse().ok()?,
        added_at: Timestamp::from_micros(added_at.parse().ok()?),
        attributes,
    })
}
