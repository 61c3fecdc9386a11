//! A cart as a Redis hash.
//!
//! | Field | Value |
//! |---|---|
//! | `head` | `<epoch> <load token> <base version> <version>`; all but the last have a fixed width |
//! | `:<product id>[<tab><attributes>]` | `<quantity> <added at, in µs>` |
//! | `orders`, `erased`, `winner`, `keys`, `merges`, `moving` | the markers, where set |
//!
//! Neither ids nor JSON hold a tab or a line break, so scripts join fields with them unescaped.

use std::sync::OnceLock;

use bytes::Bytes;

use super::Epoch;
use crate::cart::{Attributes, Cart, Line, Load, Markers, ProductId, Record, Timestamp, UserId};
use crate::outage::Unavailable;

/// A cart as Redis holds it.
#[derive(Debug)]
pub struct Cached {
    pub record: Record,
    pub load: Load,
    pub epoch: Epoch,
    pub(super) head: Box<str>,
    /// False if the caller asked for only the version, or only one line.
    pub(super) whole: bool,
    json: OnceLock<Bytes>,
}

impl Cached {
    /// `None` if `head` is not one.
    pub(super) fn new(head: &str, user: UserId, lines: Vec<Line>, markers: Markers, whole: bool) -> Option<Self> {
        let mut words = head.split(' ');
        Some(Self {
            epoch: Epoch::parse(words.next()?)?,
            load: Load { token: u64::from_str_radix(words.next()?, 16).ok()?, base: words.next()?.parse().ok()? },
            record: Record { cart: Cart::new(user, words.next()?.parse().ok()?, lines), markers },
            head: head.into(),
            whole,
            json: OnceLock::new(),
        })
    }

    /// The cart as JSON, which is rendered once however often this copy is served.
    pub fn json(&self) -> Bytes {
        let render = || {
            let mut json = Vec::with_capacity(96 + 80 * self.record.cart.lines.len());
            serde_json::to_writer(&mut json, &self.record.cart).expect("plain data");
            json.into()
        };
        self.json.get_or_init(render).clone()
    }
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

/// What follows the epoch in the head of a cart that was just loaded.
pub fn new_head(Load { token, base }: Load) -> String {
    format!("{token:016x} {base:016} {base}")
}

/// The names and values of every field but `head`, end to end.
pub fn encode(Record { cart, markers }: &Record) -> Vec<String> {
    let named = [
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
pub fn decode(user: &UserId, text: &str, whole: bool) -> Result<Option<Cached>, Unavailable> {
    if text.is_empty() || text.starts_with("lease\n") {
        return Ok(None);
    }
    decode_over(user, None, text, whole).map(Some)
}

/// With `before`, the text holds only the fields that differ from it. An empty value is a removal.
pub fn decode_over(user: &UserId, before: Option<&Record>, text: &str, whole: bool) -> Result<Cached, Unavailable> {
    decode_fields(user, before, text, whole)
        .ok_or_else(|| Unavailable::redis("a cached cart is not in the expected layout"))
}

fn decode_fields(user: &UserId, before: Option<&Record>, text: &str, whole: bool) -> Option<Cached> {
    let mut markers = before.map(|record| record.markers.clone()).unwrap_or_default();
    let kept = before.map_or(&[][..], |record| &record.cart.lines);
    let mut lines = Vec::with_capacity(kept.len() + text.len() / 40);
    let (mut head, mut changed) = (None, Vec::new());
    let mut parts = text.split('\n');
    while let Some(field) = parts.next() {
        let value = Some(parts.next()?).filter(|value| !value.is_empty());
        if let Some(name) = field.strip_prefix(':') {
            let name = name.split_once('\t').unwrap_or((name, ""));
            changed.extend(before.and(Some(name)));
            if let Some(value) = value {
                lines.push(decode_line(name, value)?);
            }
            continue;
        }
        match field {
            "head" => head = value,
            "orders" => markers.orders = value?.parse().ok()?,
            "erased" => markers.erased = Some(value?.parse().ok()?),
            "winner" => markers.winner = serde_json::from_str(value.unwrap_or("null")).ok()?,
            "keys" => markers.keys = value.map(String::from),
            "merges" => markers.merges = value.map(String::from),
            "moving" => markers.moving = serde_json::from_str(value.unwrap_or("null")).ok()?,
            _ => return None,
        }
    }
    changed.sort_unstable();
    let is_unchanged = |line: &&Line| {
        let name = (line.product_id.as_ref(), line.attributes.as_ref().map_or("", Attributes::as_json));
        changed.binary_search(&name).is_err()
    };
    lines.extend(kept.iter().filter(is_unchanged).cloned());

    Cached::new(head?, user.clone(), lines, markers, whole)
}

fn decode_line((product, attributes): (&str, &str), value: &str) -> Option<Line> {
    let (quantity, added_at) = value.split_once(' ')?;
    Some(Line {
        product_id: ProductId::stored(product),
        quantity: quantity.parse().ok()?,
        added_at: Timestamp::from_micros(added_at.parse().ok()?),
        attributes: (!attributes.is_empty()).then(|| Attributes::stored(attributes.to_owned())).transpose().ok()?,
    })
}
