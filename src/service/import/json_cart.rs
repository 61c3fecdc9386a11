//! Reads one line of a file: a cart as the API shows it.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::draft::Draft;
use super::row::{self, Row};
use crate::cart::{Attributes, Cart, Limits, LineId, LineName, ListName, Metadata, ProductId, Timestamp, UserId};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a cart as a JSON object")]
pub struct JsonCart {
    pub user_id: UserId,
    items: Vec<JsonItem>,
    #[serde(default)]
    metadata: Metadata,
    updated_at: Option<Value>,
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    #[serde(rename = "total_quantity")]
    _total_quantity: Option<IgnoredAny>,
    /// Only counts, so that lines which someone puts here are not dropped in silence.
    #[serde(rename = "lists")]
    _lists: Option<BTreeMap<String, u64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct JsonItem {
    product_id: ProductId,
    quantity: Value,
    #[serde(default, deserialize_with = "Attributes::deserialize_optional")]
    attributes: Option<Attributes>,
    #[serde(default)]
    metadata: Metadata,
    added_at: Option<Value>,
    list: Option<ListName>,
    line_id: Option<Value>,
    parent_line_id: Option<Value>,
}

impl JsonCart {
    /// An error names the field and its rule.
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(line).map_err(|_| "must be UTF-8")?;
        if text.trim_start().starts_with('[') {
            return Err("must be one cart as a JSON object; `jq -c '.[]'` puts each of a list on a line".into());
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let cart = serde_path_to_error::deserialize(&mut json);
        let cart = cart.map_err(|error| describe(&error.path().to_string(), error.inner()))?;
        json.end().map_err(|error| describe(".", &error))?;
        Ok(cart)
    }

    pub fn into_cart(self, limits: Limits, now: Timestamp) -> Result<Cart, String> {
        let mut draft = Draft::new(self.user_id, limits);
        draft.add_metadata(&self.metadata).map_err(|rule| format!("metadata: {rule}"))?;
        draft.add_activity(date("updated_at", &self.updated_at, now)?);

        let parents = parents_of(&self.items)?;
        // The file's order, but that no add-on comes before its parent.
        let mut order: Vec<_> = (0..self.items.len()).collect();
        order.sort_by_key(|&index| (parents[index].map_or(index, |parent| parent.max(index)), parents[index]));
        let mut places = vec![None; self.items.len()];
        for index in order {
            let in_item = |rule| format!("items[{index}].{rule}");
            let mut row = self.items[index].to_row(now).map_err(in_item)?;
            if let Some(parent) = parents[index] {
                let list = &self.items[parent].list;
                if row.list.is_some() && row.list != *list {
                    return Err(in_item("list: an add-on is on its parent's list".into()));
                }
                // An add-on goes with a parent whose quantity is 0.
                let Some(place) = places[parent] else { continue };
                row.parent = Some(place);
                row.list = list.clone();
            }
            places[index] = draft.add(row).map_err(in_item)?;
        }
        draft.finish(now).map_err(|refusal| refusal.to_string())
    }
}

impl JsonItem {
    fn to_row(&self, now: Timestamp) -> Result<Row, String> {
        Ok(Row {
            name: LineName { product_id: self.product_id.clone(), attributes: self.attributes.clone() },
            quantity: row::parse_quantity(text_of(&self.quantity).trim())?,
            metadata: self.metadata.clone(),
            added_at: date("added_at", &self.added_at, now)?.map(|shown| self.exact_time(shown)),
            updated_at: None,
            list: self.list.clone(),
            parent: None,
        })
    }

    /// cartback shows whole seconds, and its own ids hold the rest. So a line that it showed keeps its id.
    fn exact_time(&self, shown: Timestamp) -> Timestamp {
        let second = |time: &Timestamp| time.micros() / 1_000_000;
        let id = self.line_id.as_ref().and_then(Value::as_str).map(LineId::parse).filter(|id| id.is_well_formed());
        id.map(LineId::added_at).filter(|exact| second(exact) == second(&shown)).unwrap_or(shown)
    }
}

/// For each item that is an add-on, the index of its parent.
fn parents_of(items: &[JsonItem]) -> Result<Vec<Option<usize>>, String> {
    let mut indexes: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        if let Some(id) = &item.line_id {
            indexes.entry(text_of(id)).or_default().push(index);
        }
    }
    let parent_of = |(index, item): (usize, &JsonItem)| {
        let Some(id) = &item.parent_line_id else { return Ok(None) };
        let rule = match indexes.get(&text_of(id)).map(Vec::as_slice) {
            Some(&[parent]) if items[parent].parent_line_id.is_none() => return Ok(Some(parent)),
            Some([_]) => "an add-on cannot have add-ons of its own",
            Some(_) => "several items have this line_id",
            None => "no item has this line_id",
        };
        Err(format!("items[{index}].parent_line_id: {rule}"))
    };
    items.iter().enumerate().map(parent_of).collect()
}

fn date(field: &str, value: &Option<Value>, now: Timestamp) -> Result<Option<Timestamp>, String> {
    row::parse_date(field, value.as_ref().map(text_of).unwrap_or_default().trim(), now)
}

/// `2` and `"2"` are alike.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn describe(field: &str, error: &serde_json::Error) -> String {
    let cause = error.to_string();
    // Its own count of lines starts anew for each cart.
    let cause = row::shorten(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause));
    match field {
        _ if !error.is_data() => format!("must be one whole cart as JSON: {cause} at column {}", error.column()),
        "." => cause,
        field => format!("{}: {cause}", row::shorten(field)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::spell_cart;

    fn read(items: &str) -> Result<String, String> {
        let line = format!(r#"{{"user_id": 7, "items": [{items}]}}"#);
        let now = Timestamp::from_micros(1_800_000_000_000_000);
        let cart = JsonCart::parse(line.as_bytes())?.into_cart(Limits { max_lines: 9, max_quantity: 9 }, now)?;
        Ok(spell_cart(&cart))
    }

    #[test]
    fn an_add_on_follows_its_parent_wherever_it_stands_and_whatever_its_date() {
        let items = r#"{"product_id": "wrap", "quantity": "1", "parent_line_id": 1, "added_at": "2020-01-01"},
            {"product_id": "mug", "quantity": 2.0, "line_id": "1", "list": "saved", "added_at": "2021-01-01"},
            {"product_id": "gone", "quantity": 0, "line_id": 2},
            {"product_id": "wrap", "quantity": 1, "parent_line_id": 2},
            {"product_id": "mug", "quantity": 1}"#;
        assert_eq!(read(items).unwrap(), "saved:mug=2 saved:mug/wrap=1 mug=1");
    }

    #[test]
    fn an_error_names_its_field() {
        for (item, error) in [
            (r#""quantity": 1, "parent_line_id": 1"#, "items[0].parent_line_id: no item"),
            (r#""quantity": 1, "parent_line_id": 1, "line_id": 1"#, "items[0].parent_line_id: an add-on cannot"),
            (r#""quantity": null"#, "items[0].quantity: must be a whole number"),
            (r#""quantity": 10"#, "items[0].quantity: must be at most 9"),
            (r#""quantity": 1, "added_at": "01/02/2024""#, "items[0].added_at: must be"),
            (r#""quantity": 1, "price": 5"#, "items[0].price: unknown field"),
            (r#""quantity": 1,"#, "must be one whole cart as JSON: trailing comma at column"),
        ] {
            let found = read(&format!(r#"{{"product_id": "a", {item}}}"#)).unwrap_err();
            assert!(found.starts_with(error), "{found}");
        }
    }
}
