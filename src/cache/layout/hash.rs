//! A cart as a Redis hash.
//!
//! | Field | Value |
//! |---|---|
//! | `head` | See `head.rs` |
//! | `:<product id>[<tab><attributes>]` | `<quantity> <added at, in µs>[ <metadata>]` |
//! | `+<its parent's added at>:<product id>[<tab><attributes>]` | The same, for an add-on |
//! | `lists` | All listed lines, if there are any: see `cart/lists/text.rs` |
//! | `events` | Those that the tables may lack, if there are any: see `cart/events/carried.rs` |
//! | `metadata` | The cart's, if it has any |
//! | `version` | Only while it differs from the stamp |
//! | `active` | The last activity in µs, only while it differs from the stamp |
//! | `lost` | Only in a cart that stands in for a damaged entry of the journal |
//! | `stored`, `turn` | The scripts' own notes: see `swap.lua` |
//! | any other | A marker |
//!
//! No field or value holds a line break. So a whole hash travels as one text, with a line for each, both out of
//! Redis and into the journal.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use compact_str::{CompactString, ToCompactString};

use super::{Head, Lease, StoredNote, earlier};
use crate::cart::{
    Attributes, CarriedEvents, Cart, Difference, Line, LineId, LineName, Lists, Markers, Metadata, ProductId, Stamp,
    Timestamp, UserId,
};
use crate::fence::Generation;

const LOST: &str = "lost";

/// A cart, and the head that Redis holds it under.
#[derive(Debug)]
pub struct CachedCart {
    pub cart: Cart,
    pub head: Head,
    /// The tables are known to have its events up to this stamp. All who share the cart learn of that at once.
    stored_through: AtomicU64,
    json: OnceLock<Bytes>,
}

/// Why a hash is not a cart. It never quotes the cart.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Damaged {
    reason: String,
    /// What is known of the cart, if that is enough to erase it.
    pub remains: Option<Arc<CachedCart>>,
}

impl Damaged {
    pub fn hash(cause: impl Display) -> Self {
        Self { reason: format!("its hash in Redis is damaged: {cause}"), remains: None }
    }
}

impl CachedCart {
    pub const WHY_LOST: &str = "its latest entry in the journal is damaged: erase the user";

    pub fn new(cart: Cart, head: Head) -> Self {
        Self { cart, head, stored_through: AtomicU64::new(0), json: OnceLock::new() }
    }

    /// A cart that was read from MySQL, and has yet to take its lease's place.
    pub fn leased(cart: Cart, lease: Lease) -> Self {
        Self::new(cart, lease.0)
    }

    pub fn in_generation(cart: Cart, generation: Generation) -> Self {
        let head = Head::new(generation, cart.stamp);
        Self::new(cart, head)
    }

    /// Stands in for a state that was acknowledged and cannot be read, so that no older one is served in its place.
    pub fn lost(stored: Cart, stamp: Stamp, generation: Generation) -> Self {
        let mut cart = Cart { stamp, version: stamp, ..stored };
        cart.markers.unknown.insert(LOST.into(), String::new());
        Self::in_generation(cart, generation)
    }

    pub fn is_lost(&self) -> bool {
        self.cart.markers.unknown.contains_key(LOST)
    }

    pub fn is_installed(&self) -> bool {
        self.head.stamp.is_some()
    }

    pub fn stored_through(&self) -> Stamp {
        self.stored_through.load(Ordering::Relaxed)
    }

    pub fn note_stored(&self, through: Stamp) {
        if !self.cart.events.is_empty() {
            self.stored_through.fetch_max(through, Ordering::Relaxed);
        }
    }

    /// The text of the events that the tables may lack.
    pub fn unstored_events(&self) -> &str {
        self.cart.events.text_after(self.stored_through())
    }

    pub fn is_full_of_events(&self) -> bool {
        self.cart.events.is_full_after(self.stored_through())
    }

    /// The cart as JSON, which is rendered once however many requests it answers.
    pub fn json(&self) -> Bytes {
        self.json.get_or_init(|| self.cart.to_json().into()).clone()
    }

    /// The whole hash, with `markers` in place of the cart's own, and without the events that are stored.
    pub fn to_text(&self, markers: &Markers) -> String {
        let events = self.unstored_events();
        let text_bytes = self.cart.text_bytes() + self.cart.lists.text_bytes() + events.len();
        let mut text = String::with_capacity(96 + 24 * self.cart.lines.len() + text_bytes);
        text.extend(["head\n", self.head.as_str()]);
        for line in &self.cart.lines {
            text.extend(["\n", &line_field(line), "\n", &line_value(line)]);
        }
        if let Some(lists) = self.cart.lists.as_text() {
            text.extend(["\nlists\n", lists]);
        }
        if !events.is_empty() {
            text.extend(["\nevents\n", events]);
        }
        for (field, value) in other_fields(&self.cart, markers) {
            text.extend(["\n", field, "\n", &value]);
        }
        text
    }

    /// The head of a text that `to_text` made.
    pub fn head_in(text: &str) -> Option<Head> {
        Head::parse(text.split('\n').nth(1)?)
    }

    pub fn from_text(user: &UserId, text: &[u8]) -> Result<Self, Damaged> {
        let bad = |part: &str| Damaged::hash(format_args!("{part} is not as cartback wrote it"));
        let text = str::from_utf8(text).map_err(|_| bad("a field"))?;
        let mut head = None;
        let mut events = CarriedEvents::default();
        let mut note = StoredNote::default();
        let mut lines = Vec::with_capacity(8);
        let mut others = BTreeMap::new();
        let mut parts = text.split('\n');
        while let Some(field) = parts.next() {
            let value = parts.next().ok_or_else(|| bad("a field"))?;
            match field {
                _ if field.starts_with([':', '+']) => {
                    lines.push(parse_line(field, value).ok_or_else(|| bad("a line"))?)
                }
                "head" => head = Head::parse(value),
                "events" => events = CarriedEvents::from_text(value).ok_or_else(|| bad("an event"))?,
                "stored" => note = StoredNote::parse(value),
                // Layout 2 called its note `unstored`.
                "turn" | "unstored" => {}
                _ => drop(others.insert(field.to_owned(), value.to_owned())),
            }
        }

        let head = head.ok_or_else(|| bad("its head"))?;
        let mut cart = Cart::new(user.clone(), head.stamp.unwrap_or_default(), lines);
        cart.events = events;
        if let Some(version) = others.remove("version") {
            cart.version = version.parse().map_err(|_| bad("its version"))?;
        }
        if let Some(micros) = others.remove("active") {
            cart.active_at = Timestamp::from_micros(micros.parse().map_err(|_| bad("its last activity"))?);
        }
        if let Some(lists) = others.remove("lists") {
            cart.lists = Lists::from_text(lists).ok_or_else(|| bad("a list"))?;
        }
        cart.metadata = Metadata::stored(others.remove("metadata")).map_err(|_| bad("its metadata"))?;
        cart.markers = Markers::from_texts(others).map_err(Damaged::hash)?;
        if head.generation == Generation::none() {
            earlier::upgrade(&mut cart);
        }
        let cached = Self::new(cart, head);
        cached.note_stored(note.events_through);
        if cached.is_lost() {
            return Err(Damaged { reason: Self::WHY_LOST.into(), remains: Some(Arc::new(cached)) });
        }
        Ok(cached)
    }
}

/// The changes that turn one hash into another.
#[derive(Default)]
pub struct HashEdit {
    /// Fields and their values, in turns.
    pub set: Vec<CompactString>,
    pub remove: Vec<CompactString>,
}

impl HashEdit {
    pub fn creating(cached: &CachedCart) -> Self {
        Self::from_cart(&Cart::new(cached.cart.user_id.clone(), 0, Vec::new()), cached)
    }

    pub fn from_cart(before: &Cart, CachedCart { cart: after, head, .. }: &CachedCart) -> Self {
        let mut edit = Self::default();
        edit.set("head".into(), head.as_str().into());

        let lines = Difference::between(&before.lines, &after.lines);
        for line in lines.written {
            edit.set(line_field(line), line_value(line));
        }
        edit.remove.extend(lines.removed.into_iter().chain(lines.renamed).map(line_field));
        if !edit.remove.is_empty() {
            // A line may have taken the name of one that is gone.
            let set_fields: HashSet<_> = edit.set.iter().step_by(2).collect();
            edit.remove.retain(|field| !set_fields.contains(field));
        }

        if before.lists != after.lists {
            match after.lists.as_text() {
                Some(lists) => edit.set("lists".into(), lists.into()),
                None => edit.remove.push("lists".into()),
            }
        }

        // The hash may have other stored events than `before`, so the field is always written whole.
        if before.events != after.events {
            match after.events.text_after(0) {
                "" => edit.remove.push("events".into()),
                events => edit.set("events".into(), events.into()),
            }
        }

        let mut old_fields = other_fields(before, &before.markers);
        for (field, value) in other_fields(after, &after.markers) {
            if old_fields.remove(field).as_ref() != Some(&value) {
                edit.set(field.into(), value.into());
            }
        }
        edit.remove.extend(old_fields.into_keys().map(CompactString::from));
        edit
    }

    fn set(&mut self, field: CompactString, value: CompactString) {
        self.set.extend([field, value]);
    }
}

/// All but the head, the lines, the lists and the events.
fn other_fields<'a>(cart: &Cart, markers: &'a Markers) -> BTreeMap<&'a str, String> {
    let mut fields = markers.to_texts();
    fields.extend(cart.metadata.as_json().map(|json| ("metadata", json.to_owned())));
    if cart.version != cart.stamp {
        fields.insert("version", cart.version.to_string());
    }
    if cart.active_at.micros() != cart.stamp {
        fields.insert("active", cart.active_at.micros().to_string());
    }
    fields
}

fn line_field(line: &Line) -> CompactString {
    let mut field = CompactString::const_new("");
    if let Some(parent) = line.parent_id() {
        field.extend(["+", itoa::Buffer::new().format(parent.added_at().micros())]);
    }
    field.push(':');
    field.push_str(line.product_id.as_ref());
    if let Some(attributes) = &line.attributes {
        field.extend(["\t", attributes.as_json()]);
    }
    field
}

fn line_value(line: &Line) -> CompactString {
    let mut value = line.quantity.to_compact_string();
    value.extend([" ", itoa::Buffer::new().format(line.added_at.micros())]);
    if let Some(metadata) = line.metadata.as_json() {
        value.extend([" ", metadata]);
    }
    value
}

fn parse_line(field: &str, value: &str) -> Option<Line> {
    let (parent, name) = field.split_once(':')?;
    let parent = match parent.strip_prefix('+') {
        Some(micros) => Some(LineId::of(parse_time(micros)?)),
        None => None,
    };
    let mut name = name.splitn(2, '\t');
    let product_id = ProductId::stored(name.next()?);
    let attributes = name.next().map(|json| Attributes::stored(json.to_owned())).transpose().ok()?;
    let mut value = value.splitn(3, ' ');
    let quantity = value.next()?.parse().ok().filter(|&quantity| quantity > 0)?;
    let added_at = parse_time(value.next()?)?;
    let metadata = Metadata::stored(value.next().map(str::to_owned)).ok()?;
    Some(Line::new(LineName { product_id, attributes }, quantity, added_at, metadata).under(parent))
}

fn parse_time(micros: &str) -> Option<Timestamp> {
    micros.parse().ok().filter(|&micros| micros < 1 << 53).map(Timestamp::from_micros)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{add, cart, changed, random_history};

    fn cached(cart: &Cart) -> CachedCart {
        CachedCart::in_generation(cart.clone(), Generation::new("0123456789ab", 1))
    }

    fn read(text: &str) -> Result<CachedCart, Damaged> {
        CachedCart::from_text(&UserId::stored("ada"), text.as_bytes())
    }

    #[test]
    fn a_cart_reads_back_from_its_text() {
        for cart in random_history(4, 500) {
            assert_eq!(read(&cached(&cart).to_text(&cart.markers)).unwrap().cart, cart);
        }
    }

    #[test]
    fn edits_keep_a_hash_equal_to_its_cart() {
        let history = random_history(5, 1500);
        let mut hash = BTreeMap::new();
        // Several writes may share one edit.
        for (before, after) in history.iter().step_by(3).zip(history.iter().step_by(3).skip(1)) {
            let edit = HashEdit::from_cart(before, &cached(after));
            hash.extend(edit.set.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())));
            hash.retain(|field, _| !edit.remove.contains(field));
            let parts: Vec<_> = hash.iter().flat_map(|(field, value)| [field.as_str(), value.as_str()]).collect();
            assert_eq!(read(&parts.join("\n")).unwrap().cart, *after);
        }
    }

    #[test]
    fn damage_is_named_and_not_quoted() {
        for (fields, part) in [(":tea\nsecret", "a line"), ("metadata\n\"secret\"", "metadata"), ("a\nb\nc", "a field")]
        {
            let error = read(&format!("head\ng:1:0:9\n{fields}")).unwrap_err().to_string();
            assert!(error.contains(part) && !error.contains("secret"), "{error}");
        }
    }

    #[test]
    fn a_click_does_not_write_the_lists_again() {
        let before = cart("a=1 a/wrap=2 saved:b=1");
        assert_eq!(HashEdit::creating(&cached(&before)).set[2..7], [":a", "1 1", "+1:wrap", "2 2", "lists"]);
        let click = HashEdit::from_cart(&before, &cached(&changed(&before, [add("a", 1)]).unwrap()));
        assert_eq!(click.set[2..], [":a", "2 1"]);
    }
}
