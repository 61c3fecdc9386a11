//! Random request bodies, drawn from so few names that they often meet.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::contents::{Contents, LISTS};

/// Makes bodies for `contents`, with quantities of up to `most`.
pub struct Bodies<'a> {
    pub random: &'a mut StdRng,
    pub contents: &'a Contents,
    pub most: u64,
}

impl Bodies<'_> {
    pub fn patch(&mut self) -> Value {
        let changes: Vec<_> = (0..self.random.random_range(0..4)).map(|_| self.change()).collect();
        let mut body = json!({"changes": changes});
        if self.random.random_bool(0.25) {
            body["metadata"] = self.metadata_patch();
        }
        body
    }

    pub fn replacement(&mut self) -> Value {
        let mut names: Vec<_> = (0..self.random.random_range(0..6)).map(|_| self.name()).collect();
        names.sort_by_key(Value::to_string);
        names.dedup();
        for item in &mut names {
            item["quantity"] = self.random.random_range(0..=self.most).into();
            self.maybe_replace_metadata(item);
        }
        if !names.is_empty() && self.random.random_bool(0.5) {
            // This id is no line's, and only links the two items.
            names[0]["line_id"] = "l1".into();
            let mut add_on = self.name();
            add_on["parent_line_id"] = "l1".into();
            add_on["quantity"] = self.random.random_range(0..3).into();
            names.push(add_on);
        }
        let mut body = json!({"items": names});
        self.maybe_replace_metadata(&mut body);
        body
    }

    pub fn checkout(&mut self) -> Value {
        let mut body = json!({});
        if self.random.random_bool(0.7) {
            body["items"] = (0..self.random.random_range(1..=2)).map(|_| self.chosen_line()).collect();
        }
        if self.random.random_bool(0.4) {
            body["hold_for"] = "1h".into();
        }
        if self.random.random_bool(0.3) {
            body["metadata"] = json!({"amount": self.random.random_range(1..3)});
        }
        body
    }

    fn change(&mut self) -> Value {
        let by_id = self.random.random_bool(0.5);
        let op = *["set", "set", "add", "add", "subtract", "remove", "move", "move"].choose(self.random).unwrap();
        if by_id && self.random.random_bool(0.35) {
            return self.edit();
        }
        let mut change = if by_id { self.id() } else { self.name_and_home() };
        change["op"] = op.into();
        if op == "move" {
            change["to"] = json!([None, Some(LISTS[0]), Some(LISTS[1]), None].choose(self.random));
        }
        if op == "add" && self.random.random_bool(0.4) {
            change["add_ons"] = (0..self.random.random_range(1..=2)).map(|_| self.name()).collect();
        }
        if op != "remove" {
            change["quantity"] = self.random.random_range(u64::from(op != "set")..=self.most).into();
        }
        if op != "subtract" && op != "remove" {
            self.maybe_add_options(&mut change);
        }
        change
    }

    fn edit(&mut self) -> Value {
        let mut edit = self.id();
        edit["op"] = "edit".into();
        let name = self.name();
        match self.random.random_range(0..3) {
            0 => edit["quantity"] = self.random.random_range(0..=self.most).into(),
            1 => edit["product_id"] = name["product_id"].clone(),
            _ => edit["attributes"] = name.get("attributes").cloned().unwrap_or(json!({})),
        }
        self.maybe_add_options(&mut edit);
        edit
    }

    fn chosen_line(&mut self) -> Value {
        let lines = self.contents.cart().lines;
        let mut item = match lines.choose(self.random) {
            Some(line) if self.random.random_bool(0.7) => {
                let mut name = json!({"product_id": line.product_id, "attributes": line.attributes});
                if let Some(parent) = line.parent {
                    name["parent_line_id"] = json!(lines[parent].line_id);
                }
                name
            }
            _ => self.id(),
        };
        if self.random.random_bool(0.4) {
            item["quantity"] = self.random.random_range(1..=3).into();
        }
        item
    }

    fn name(&mut self) -> Value {
        let mut name = json!({"product_id": (["a", "b", "c"].choose(self.random))});
        if self.random.random_bool(0.3) {
            name["attributes"] = json!({"size": "M"});
        }
        name
    }

    fn name_and_home(&mut self) -> Value {
        let mut name = self.name();
        if self.random.random_bool(0.2) {
            name["list"] = json!(LISTS.choose(self.random));
        }
        if !self.contents.entries.is_empty() && self.random.random_bool(0.2) {
            name["parent_line_id"] = self.id()["line_id"].take();
        }
        name
    }

    /// Now and then, one that the cart does not have.
    fn id(&mut self) -> Value {
        let id = self.contents.entries.choose(self.random).and_then(|entry| entry.line.line_id.as_deref());
        json!({"line_id": id.filter(|_| self.random.random_bool(0.95)).unwrap_or("gone")})
    }

    fn maybe_add_options(&mut self, change: &mut Value) {
        if self.random.random_bool(0.3) {
            change["metadata"] = self.metadata_patch();
        }
        if self.random.random_bool(0.15) {
            change["max_quantity"] = self.random.random_range(1..=self.most).into();
        }
        if self.random.random_bool(0.15) {
            change["max_product_quantity"] = self.random.random_range(1..=2 * self.most).into();
        }
    }

    fn maybe_replace_metadata(&mut self, body: &mut Value) {
        match self.random.random_range(0..5) {
            0 => body["metadata"] = json!({}),
            1 => body["metadata"] = json!({"price": self.random.random_range(1..100)}),
            _ => {}
        }
    }

    pub fn metadata_patch(&mut self) -> Value {
        let values = [json!(null), json!(1999), json!("é\"\\"), json!({"gift": [true]})];
        let key = *["price", "note", "coupon"].choose(self.random).unwrap();
        json!({key: values.choose(self.random)})
    }
}
