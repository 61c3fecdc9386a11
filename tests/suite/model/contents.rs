//! All that a user has, in the cart and on lists, in memory. It takes the same JSON bodies as the service.

use serde_json::Value;

use super::cart::{Cart, Line, Object, Refusal, object};

pub const LISTS: [&str; 2] = ["saved", "Saved"];

#[derive(Clone, Copy)]
pub struct Limits {
    pub lines: usize,
    pub quantity: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub metadata: Object,
    /// Oldest first. A line's `parent` is a place here. A removed line stays, at quantity 0, until `tidied`.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub list: Option<String>,
    pub line: Line,
}

impl Contents {
    pub fn cart(&self) -> Cart {
        let mut cart = Cart { metadata: self.metadata.clone(), ..self.list(None) };
        for list in self.entries.iter().filter_map(|entry| entry.list.clone()) {
            *cart.lists.entry(list).or_default() += 1;
        }
        cart
    }

    /// `None` gives the lines in the cart.
    pub fn list(&self, list: Option<&str>) -> Cart {
        let entries = self.keeping(|entry| entry.list.as_deref() == list).entries;
        Cart { lines: entries.into_iter().map(|entry| entry.line).collect(), ..Cart::default() }
    }

    /// Takes the ids of a list's new lines from `shown`, and returns them.
    pub fn learn_ids(&mut self, list: Option<&str>, shown: &Cart) -> Vec<String> {
        let mut learned = Vec::new();
        let entries = self.entries.iter_mut().filter(|entry| entry.list.as_deref() == list);
        for (entry, shown) in entries.zip(&shown.lines).filter(|(entry, _)| entry.line.line_id.is_none()) {
            entry.line.line_id = shown.line_id.clone();
            learned.extend(shown.line_id.clone());
        }
        learned
    }

    /// Its items name no parent that is not among them.
    pub fn replaced(&self, body: &Value, limits: Limits) -> Result<Self, Refusal> {
        let items = body["items"].as_array().unwrap();
        let mut next = self.clone();
        let mut places: Vec<usize> = Vec::new();
        for item in items {
            let is_parent = |other: &Value| other.get("line_id").is_some_and(|id| *id == item["parent_line_id"]);
            let parent = items.iter().position(is_parent).map(|parent| places[parent]);
            let place = next.place_or_new(None, Line { parent, ..Line::named_by(item) });
            places.push(place);
        }
        for (place, entry) in next.entries.iter_mut().enumerate().filter(|(_, entry)| entry.list.is_none()) {
            let item = places.iter().position(|&taken| taken == place).map_or(&Value::Null, |item| &items[item]);
            entry.line.quantity = item["quantity"].as_u64().unwrap_or(0);
            if entry.line.quantity > limits.quantity {
                return Err("422 invalid_request");
            }
            if let Some(metadata) = item.get("metadata") {
                entry.line.metadata = object(metadata);
            }
        }
        if let Some(metadata) = body.get("metadata") {
            next.metadata = object(metadata);
        }
        next.tidied().within(limits)
    }

    pub fn merged(&self, guest: &Self, strategy: &str, limits: Limits) -> Result<Self, Refusal> {
        let settle =
            |own: &Object, guest: &Object| if strategy == "overwrite" { over(guest, own) } else { over(own, guest) };
        let mut next = self.clone();
        let mut places: Vec<usize> = Vec::new();
        for Entry { list, line: brought } in &guest.entries {
            let parent = brought.parent.map(|parent| places[parent]);
            let place = next.place_or_new(list.as_deref(), Line { parent, ..brought.clone() });
            places.push(place);
            let line = &mut next.entries[place].line;
            line.metadata = settle(&line.metadata, &brought.metadata);
            line.quantity = match strategy {
                "sum" => (line.quantity + brought.quantity).min(limits.quantity),
                "max" => line.quantity.max(brought.quantity),
                "keep" if line.quantity > 0 => line.quantity,
                _ => brought.quantity,
            };
        }
        next.metadata = settle(&self.metadata, &guest.metadata);
        next.within(limits)
    }

    /// What a checkout with this body buys.
    pub fn chosen(&self, body: &Value) -> Result<Vec<Line>, Refusal> {
        let in_cart = self.keeping(|entry| entry.list.is_none());
        let Some(items) = body["items"].as_array() else {
            return if in_cart.entries.is_empty() { Err("409 cart_empty") } else { Ok(in_cart.list(None).lines) };
        };
        let mut wanted = vec![0; in_cart.entries.len()];
        for item in items {
            let place = in_cart.place_named_by(item).ok_or("409 line_unavailable")?;
            wanted[place] += item["quantity"].as_u64().unwrap_or(in_cart.entries[place].line.quantity);
        }
        let mut chosen = in_cart;
        for (Entry { line, .. }, &quantity) in chosen.entries.iter_mut().zip(&wanted) {
            let lacks_parent = line.parent.is_some_and(|parent| wanted[parent] == 0);
            if quantity > line.quantity || (quantity > 0 && lacks_parent) {
                return Err("409 line_unavailable");
            }
            if quantity > 0 || line.parent.is_none() {
                line.quantity = quantity;
            }
        }
        Ok(chosen.tidied().list(None).lines)
    }

    pub fn after_order(&self, ordered: &[Line], cart_metadata: &Value) -> Self {
        let lines: Vec<_> = self.entries.iter().map(|entry| entry.line.clone()).collect();
        let mut next = self.clone();
        for Entry { line, .. } in next.entries.iter_mut().filter(|entry| entry.list.is_none()) {
            let bought = ordered.iter().find(|bought| bought.full_name(ordered) == line.full_name(&lines));
            line.quantity = line.quantity.saturating_sub(bought.map_or(0, |bought| bought.quantity));
        }
        let mut next = next.tidied();
        if next.cart().lines.is_empty() && !self.cart().lines.is_empty() {
            next.metadata.clear();
        }
        patch(&mut next.metadata, cart_metadata);
        next
    }

    /// `None` empties the cart.
    pub fn emptied(&self, list: Option<&str>) -> Self {
        let metadata = if list.is_some() { self.metadata.clone() } else { Object::new() };
        Self { metadata, ..self.keeping(|entry| entry.list.as_deref() != list) }
    }

    pub fn place_of_id(&self, id: &Value) -> Option<usize> {
        self.entries.iter().position(|entry| entry.line.line_id.as_ref().is_some_and(|own| id == own))
    }

    pub fn place_named_by(&self, body: &Value) -> Option<usize> {
        if let Some(id) = body.get("line_id") {
            return self.place_of_id(id);
        }
        let (list, parent) = self.home_named_by(body)?;
        self.place_of(list.as_deref(), &Line { parent, ..Line::named_by(body) })
    }

    /// The list and the parent. `None` if the parent is not there.
    pub fn home_named_by(&self, body: &Value) -> Option<(Option<String>, Option<usize>)> {
        let Some(id) = body.get("parent_line_id") else { return Some((body["list"].as_str().map(String::from), None)) };
        let parent = self.place_of_id(id)?;
        let list = self.entries[parent].list.clone();
        body["list"].as_str().is_none_or(|named| list.as_deref() == Some(named)).then_some((list, Some(parent)))
    }

    pub fn place_of(&self, list: Option<&str>, twin: &Line) -> Option<usize> {
        self.entries.iter().position(|Entry { list: own, line }| {
            line.quantity > 0 && own.as_deref() == list && line.parent == twin.parent && line.has_name_of(twin)
        })
    }

    pub fn place_or_new(&mut self, list: Option<&str>, twin: Line) -> usize {
        self.place_of(list, &twin).unwrap_or_else(|| {
            let line = Line { line_id: None, quantity: 0, metadata: Object::new(), ..twin };
            self.entries.push(Entry { list: list.map(String::from), line });
            self.entries.len() - 1
        })
    }

    pub fn tidied(&self) -> Self {
        self.keeping(|entry| entry.line.quantity > 0)
    }

    pub fn within(self, limits: Limits) -> Result<Self, Refusal> {
        if self.entries.len() > limits.lines { Err("409 too_many_lines") } else { Ok(self) }
    }

    /// An add-on stays only if its parent does.
    fn keeping(&self, stays: impl Fn(&Entry) -> bool) -> Self {
        let mut entries = Vec::new();
        let mut new_places: Vec<Option<usize>> = Vec::new();
        for entry in &self.entries {
            let parent = entry.line.parent.map(|parent| new_places[parent]);
            let is_kept = stays(entry) && parent != Some(None);
            new_places.push(is_kept.then_some(entries.len()));
            if is_kept {
                let line = Line { parent: parent.flatten(), ..entry.line.clone() };
                entries.push(Entry { list: entry.list.clone(), line });
            }
        }
        Self { metadata: self.metadata.clone(), entries }
    }
}

pub fn over(winner: &Object, loser: &Object) -> Object {
    loser.clone().into_iter().chain(winner.clone()).collect()
}

pub fn patch(metadata: &mut Object, patch: &Value) {
    metadata.extend(object(patch));
    metadata.retain(|_, value| !value.is_null());
}
