//! A cart, a list or a checkout, as a reply or the tables show it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::support::{Database, Reply};

pub type Object = Map<String, Value>;

/// The status and code of a problem, as `Reply::state` spells them.
pub type Refusal = &'static str;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Cart {
    #[serde(default)]
    pub metadata: Object,
    #[serde(rename = "items")]
    pub lines: Vec<Line>,
    /// The number of lines on each.
    #[serde(default)]
    pub lists: BTreeMap<String, usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Line {
    /// `None` until the service has shown it.
    pub line_id: Option<String>,
    /// Where an add-on's parent is, among the lines that are shown with it.
    pub parent: Option<usize>,
    pub product_id: String,
    pub attributes: Object,
    pub quantity: u64,
    pub metadata: Object,
}

impl Line {
    pub fn named_by(body: &Value) -> Self {
        let product_id = body["product_id"].as_str().unwrap().to_owned();
        Self { product_id, attributes: object(&body["attributes"]), ..Self::default() }
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        self.product_id == other.product_id && self.attributes == other.attributes
    }

    /// What tells it from other lines, even in another cart: its name, and its parent's.
    pub fn full_name<'a>(&'a self, among: &'a [Self]) -> Vec<(&'a str, &'a Object)> {
        let lines = std::iter::once(self).chain(self.parent.map(|parent| &among[parent]));
        lines.map(|line| (line.product_id.as_str(), &line.attributes)).collect()
    }
}

impl Cart {
    /// Of a checkout, this gives its lines and its own metadata.
    pub fn shown_in(reply: &Reply) -> Result<Self, String> {
        if !reply.succeeded() {
            return Err(reply.state());
        }
        let mut cart = Self::deserialize(&reply.body).unwrap();
        let items = reply.body["items"].as_array().unwrap();
        let place_of = |id: &Value| items.iter().position(|item| item["line_id"] == *id).expect("a parent is shown");
        for (line, item) in cart.lines.iter_mut().zip(items) {
            line.parent = item.get("parent_line_id").map(place_of);
        }
        Ok(cart)
    }

    /// As another service would read it from the tables, which have no line ids.
    pub async fn stored_in(db: &Database, user: &str) -> Self {
        let of_user = format!("WHERE user_id = '{user}'");
        let mut metadata = db.rows(&format!("SELECT metadata FROM cartback_carts {of_user}")).await;
        let lists = db.rows(&format!("SELECT list_name, COUNT(*) FROM cartback_list_items {of_user} GROUP BY 1")).await;
        Self {
            metadata: parse(metadata.pop().flatten()),
            lines: stored_lines(db, &format!("cartback_items {of_user}")).await,
            lists: lists.into_iter().collect(),
        }
    }

    pub async fn list_stored_in(db: &Database, user: &str, list: &str) -> Self {
        let rows = format!("cartback_list_items WHERE user_id = '{user}' AND list_name = '{list}'");
        Self { lines: stored_lines(db, &rows).await, ..Self::default() }
    }

    pub fn without_ids(&self) -> Self {
        Self { lines: self.lines.iter().map(|line| Line { line_id: None, ..line.clone() }).collect(), ..self.clone() }
    }

    /// Takes the ids of its new lines from `shown`.
    pub fn learn_ids(&mut self, shown: &Self) {
        for (line, shown) in self.lines.iter_mut().zip(&shown.lines) {
            line.line_id = line.line_id.take().or(shown.line_id.clone());
        }
    }
}

async fn stored_lines(db: &Database, rows: &str) -> Vec<Line> {
    let times = "CAST(added_at AS CHAR), CAST(parent_added_at AS CHAR)";
    let select = format!("SELECT {times}, product_id, attributes, quantity, metadata FROM {rows} ORDER BY added_at");
    let mut dates: Vec<String> = Vec::new();
    let mut lines = Vec::new();
    for (added_at, parent_added_at, product_id, attributes, quantity, metadata) in db.rows(&select).await {
        let place_of = |date: String| dates.iter().position(|other| *other == date).expect("a parent is stored");
        let parent = Option::map(parent_added_at, place_of);
        let [attributes, metadata] = [attributes, metadata].map(parse);
        lines.push(Line { line_id: None, parent, product_id, attributes, quantity, metadata });
        dates.push(added_at);
    }
    lines
}

fn parse(json: Option<String>) -> Object {
    json.map(|json| serde_json::from_str(&json).unwrap()).unwrap_or_default()
}

/// What is absent is empty.
pub fn object(value: &Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}
