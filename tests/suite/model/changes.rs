//! What the changes of a PATCH do to the model.

use serde_json::Value;

use super::cart::{Line, Refusal, object};
use super::contents::{Contents, Entry, Limits, over, patch};

const INVALID: Refusal = "422 invalid_request";
const NOT_FOUND: Refusal = "404 not_found";
const OVER_LIMIT: Refusal = "409 quantity_limit";

impl Contents {
    pub fn patched(&self, body: &Value, limits: Limits) -> Result<Self, Refusal> {
        let mut next = self.clone();
        for change in body["changes"].as_array().into_iter().flatten() {
            next.change(change, limits.quantity)?;
            next = next.tidied();
        }
        patch(&mut next.metadata, &body["metadata"]);
        next.within(limits)
    }

    fn change(&mut self, change: &Value, max_quantity: u64) -> Result<(), Refusal> {
        let op = change["op"].as_str().unwrap();
        let only_shrinks = matches!((op, change["quantity"].as_u64()), ("remove" | "subtract", _) | ("set", Some(0)));
        let home = self.home_named_by(change);
        if home.as_ref().and_then(|(_, parent)| *parent).is_some_and(|parent| self.is_add_on(parent)) {
            return Err(INVALID);
        }
        let place = match (self.place_named_by(change), home) {
            (Some(place), _) => place,
            _ if only_shrinks => return Ok(()),
            (None, Some((list, parent))) if change.get("line_id").is_none() && op != "move" => {
                self.place_or_new(list.as_deref(), Line { parent, ..Line::named_by(change) })
            }
            _ => return Err(NOT_FOUND),
        };
        self.apply(place, op, change, max_quantity)?;
        for add_on in change["add_ons"].as_array().into_iter().flatten() {
            if self.is_add_on(place) {
                return Err(INVALID);
            }
            let list = self.entries[place].list.clone();
            let place = self.place_or_new(list.as_deref(), Line { parent: Some(place), ..Line::named_by(add_on) });
            self.apply(place, "add", add_on, max_quantity)?;
        }
        Ok(())
    }

    fn apply(&mut self, mut place: usize, op: &str, change: &Value, max_quantity: u64) -> Result<(), Refusal> {
        let earlier = self.clone();
        let amount = change["quantity"].as_u64();
        if matches!(op, "set" | "add" | "edit") && amount > Some(max_quantity) {
            return Err(INVALID);
        }
        let limit = change["max_quantity"].as_u64().unwrap_or(u64::MAX).min(max_quantity);
        let before = self.entries[place].line.quantity;
        let after = match op {
            "add" => before + amount.unwrap_or(1),
            "subtract" => before.saturating_sub(amount.unwrap_or(1)),
            "remove" => 0,
            "move" => before,
            _ => amount.unwrap_or(before),
        };
        if after > before.max(limit) {
            return Err(OVER_LIMIT);
        }
        self.entries[place].line.quantity = after;

        let mut wanted = self.entries[place].clone();
        if op == "move" {
            wanted.list = change["to"].as_str().map(String::from);
        } else if op == "edit" && after > 0 {
            wanted.line.product_id = change["product_id"].as_str().map_or(wanted.line.product_id, String::from);
            wanted.line.attributes = change.get("attributes").map_or(wanted.line.attributes, object);
        }
        if wanted != self.entries[place] {
            if op == "move" && self.is_add_on(place) {
                return Err(INVALID);
            }
            if let Some(part) = amount.filter(|&part| op == "move" && part < before) {
                self.entries[place].line.quantity -= part;
                wanted.line = Line { line_id: None, quantity: part, ..wanted.line };
                place = self.entries.len();
                self.entries.push(Entry { list: None, line: Line::default() });
            }
            place = self.turn_into(place, wanted, limit, max_quantity)?;
        }
        patch(&mut self.entries[place].line.metadata, &change["metadata"]);

        let product = &self.entries[place].line.product_id;
        let limit = change["max_product_quantity"].as_u64().unwrap_or(u64::MAX);
        if self.in_cart(product) > earlier.in_cart(product).max(limit) { Err(OVER_LIMIT) } else { Ok(()) }
    }

    /// Returns the line's place afterwards: twins add up in the earlier one, and so do their add-ons.
    fn turn_into(&mut self, place: usize, wanted: Entry, limit: u64, max_quantity: u64) -> Result<usize, Refusal> {
        let twin = self.place_of(wanted.list.as_deref(), &wanted.line);
        self.entries[place] = wanted;
        let kept = twin.map_or(place, |twin| twin.min(place));
        if let Some(twin) = twin {
            let later = self.entries[twin.max(place)].line.clone();
            self.entries[twin.max(place)].line.quantity = 0;
            let line = &mut self.entries[kept].line;
            line.quantity += later.quantity;
            line.metadata = over(&line.metadata, &later.metadata);
        }
        if self.entries[kept].line.quantity > limit {
            return Err(OVER_LIMIT);
        }
        for add_on in 0..self.entries.len() {
            let Entry { line, .. } = self.entries[add_on].clone();
            let follows =
                line.quantity > 0 && line.parent.is_some_and(|parent| parent == place || Some(parent) == twin);
            let wanted = Entry { list: self.entries[kept].list.clone(), line: Line { parent: Some(kept), ..line } };
            if follows && wanted != self.entries[add_on] {
                self.turn_into(add_on, wanted, max_quantity, max_quantity)?;
            }
        }
        Ok(kept)
    }

    fn is_add_on(&self, place: usize) -> bool {
        self.entries[place].line.parent.is_some()
    }

    fn in_cart(&self, product: &str) -> u64 {
        let counts = |entry: &&Entry| entry.list.is_none() && entry.line.product_id == product;
        self.entries.iter().filter(counts).map(|entry| entry.line.quantity).sum()
    }
}
