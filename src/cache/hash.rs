//! A cart as a Redis hash.
//!
//! | Field | Value |
//! |---|---|
//! | `head` | `<epoch> <load token> <base version> <version>`; all but the last have a fixed width |
//! | `:<product id>[<tab><attributes>]` | `<quantity> <added at, in µs>` |
//! | `orders`, `erased`, `winner`, `keys`, `merges`, `moving` | the markers, where set |
//!
//! Neither ids nor JSON hold a tab or a line break, so scripts join fields with them unescaped.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use arrayvec::ArrayString;
use bytes::Bytes;

use super::Epoch;
use super::call::Arguments;
use crate::cart::{Attributes, Cart, Difference, Line, LineName, Load, Markers, ProductId, Record, Timestamp, UserId};
use crate::outage::Unavailable;

/// A cart as Redis holds it.
#[derive(Debug)]
pub struct Cached {
    pub record: Record,
    pub load: Load,
    pub epoch: Epoch,
    pub(super) head: ArrayString<64>,
    /// How many of the cart's lines are left out, because the caller had no need of them.
    pub(super) unseen_lines: usize,
    json: OnceLock<Bytes>,
}

impl Cached {
    /// `None` if `head` is not one.
    pub(super) fn new(head: &str, user: UserId, lines: Vec<Line>, markers: Markers) -> Option<Self> {
        let mut words = head.split(' ');
        Some(Self {
            epoch: Epoch::parse(words.next()?)?,
            load: Load { token: u64::from_str_radix(words.next()?, 16).ok()?, base: words.next()?.parse().ok()? },
            record: Record { cart: Cart::new(user, words.next()?.parse().ok()?, lines), markers },
            head: head.try_into().ok()?,
            unseen_lines: 0,
            json: OnceLock::new(),
        })
    }

    /// A later version of the same load.
    pub(super) fn followed_by(&self, record: Record) -> Self {
        let mut head = self.head;
        head.truncate(head.trim_end_matches(|digit| digit != ' ').len());
        head.push_str(itoa::Buffer::new().format(record.cart.version));
        Self { record, head, json: OnceLock::new(), ..*self }
    }

    /// The same version, with only the lines that are `needed`.
    pub(super) fn narrowed_to(&self, needed: impl Fn(&Line) -> bool) -> Self {
        let Record { cart, markers } = &self.record;
        let lines: Vec<_> = cart.lines.iter().filter(|line| needed(line)).cloned().collect();
        let unseen_lines = self.unseen_lines + cart.lines.len() - lines.len();
        let record = Record { cart: Cart::new(cart.user_id.clone(), cart.version, lines), markers: markers.clone() };
        Self { record, unseen_lines, json: OnceLock::new(), ..*self }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.unseen_lines == 0
    }

    /// The cart as JSON, which is rendered once however often this copy is served.
    pub fn json(&self) -> Bytes {
        self.json.get_or_init(|| self.record.cart.to_json().into()).clone()
    }
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

/// What follows the epoch in the head of a cart that was just loaded.
pub fn new_head(Load { token, base }: Load) -> String {
    format!("{token:016x} {base:016} {base}")
}

/// The fields that hold the head, the markers and these lines.
pub fn fields_for<'a>(lines: impl IntoIterator<Item = LineName<'a>>) -> Vec<String> {
    let mut fields: Vec<_> = lines.into_iter().map(|name| line_field(name).concat()).collect();
    fields.push("head".into());
    fields.extend(marker_fields(&Markers::default()).map(|(field, _)| field.into()));
    fields
}

pub fn line_field((product, attributes): LineName<'_>) -> [&str; 4] {
    [":", product, if attributes.is_empty() { "" } else { "\t" }, attributes]
}

fn marker_fields(markers: &Markers) -> [(&'static str, Option<Cow<'_, str>>); 6] {
    [
        ("orders", (markers.orders > 0).then(|| markers.orders.to_string().into())),
        ("erased", markers.erased.map(|orders| orders.to_string().into())),
        ("winner", markers.winner.as_ref().map(|winner| to_json(winner).into())),
        ("keys", markers.keys.as_deref().map(Cow::from)),
        ("merges", markers.merges.as_deref().map(Cow::from)),
        ("moving", markers.moving.as_ref().map(|offer| to_json(offer).into())),
    ]
}

/// The changes that turn one hash into another.
#[derive(Default)]
pub struct Edit {
    /// Fields and values.
    pub set: Arguments,
    pub remove: Vec<String>,
}

impl Edit {
    /// Sets every field but `head`.
    pub fn creating(Record { cart, markers }: &Record) -> Self {
        let mut edit = Self::default();
        edit.change_markers(&Markers::default(), markers);
        cart.lines.iter().for_each(|line| edit.set_line(line));
        edit
    }

    pub fn between(before: &Cached, after: &Cached) -> Self {
        let mut edit = Self { set: Arguments::with_capacity(4), ..Self::default() };
        if before.head != after.head {
            edit.set(&["head"], &[&after.head]);
        }
        edit.change_markers(&before.record.markers, &after.record.markers);
        let (before, after) = (&before.record.cart.lines, &after.record.cart.lines);
        let lines = Difference::between(before, after, |line| (line.added_at, line.quantity));
        lines.written.into_iter().for_each(|line| edit.set_line(line));
        edit.remove.extend(lines.removed.into_iter().map(|line| line_field(line.name()).concat()));
        edit
    }

    fn change_markers(&mut self, before: &Markers, after: &Markers) {
        if before == after {
            return;
        }
        for ((field, was), (_, value)) in marker_fields(before).into_iter().zip(marker_fields(after)) {
            match value {
                _ if value == was => {}
                Some(value) => self.set(&[field], &[&value]),
                None => self.remove.push(field.into()),
            }
        }
    }

    fn set_line(&mut self, line: &Line) {
        let (mut quantity, mut added_at) = (itoa::Buffer::new(), itoa::Buffer::new());
        let value = [quantity.format(line.quantity), " ", added_at.format(line.added_at.micros())];
        self.set(&line_field(line.name()), &value);
    }

    fn set(&mut self, field: &[&str], value: &[&str]) {
        self.set.push(field);
        self.set.push(value);
    }
}

/// Reads what `shared.describe` makes of a cart. `None` if the text is empty.
pub fn decode(user: &UserId, text: &str) -> Result<Option<Arc<Cached>>, Unavailable> {
    let Some((count, fields)) = text.split_once('\n') else { return Ok(None) };
    let cached = count.parse().ok().and_then(|count| decode_fields(user, count, fields));
    Ok(Some(Arc::new(cached.ok_or_else(|| Unavailable::redis("a cached cart is not in the expected layout"))?)))
}

fn decode_fields(user: &UserId, mut unread: usize, text: &str) -> Option<Cached> {
    let (mut head, mut lines, mut markers) =
        (None, Vec::with_capacity(unread.min(text.len() / 20)), Markers::default());
    let mut parts = text.split('\n');
    while let Some(field) = parts.next() {
        let value = parts.next()?;
        unread = unread.checked_sub(1)?;
        match field {
            "head" => head = Some(value),
            "orders" => markers.orders = value.parse().ok()?,
            "erased" => markers.erased = Some(value.parse().ok()?),
            "winner" => markers.winner = serde_json::from_str(value).ok()?,
            "keys" => markers.keys = Some(value.into()),
            "merges" => markers.merges = Some(value.into()),
            "moving" => markers.moving = serde_json::from_str(value).ok()?,
            _ => lines.push(decode_line(field.strip_prefix(':')?, value)?),
        }
    }
    Some(Cached { unseen_lines: unread, ..Cached::new(head?, user.clone(), lines, markers)? })
}

fn decode_line(name: &str, value: &str) -> Option<Line> {
    let ((product, attributes), (quantity, added_at)) =
        (name.split_once('\t').unwrap_or((name, "")), value.split_once(' ')?);
    Some(Line {
        product_id: ProductId::stored(product),
        quantity: quantity.parse().ok()?,
        added_at: Timestamp::from_micros(added_at.parse().ok()?),
        attributes: (!attributes.is_empty()).then(|| Attributes::stored(attributes.to_owned())).transpose().ok()?,
    })
}
