//! Follows the feed and rebuilds every cart from it, and complains of each event that does not fit.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::events_in;
use crate::support::{Api, Database, eventually, insist};

/// Quantities, by all else that tells a line.
type Lines = BTreeMap<String, u64>;

#[derive(Default)]
struct Rebuilt {
    lines: Lines,
    version: u64,
}

#[derive(Default)]
pub struct Consumer {
    pub events: Vec<Value>,
    pub cursor: String,
    carts: BTreeMap<String, Rebuilt>,
    /// The types of each checkout's events.
    checkouts: BTreeMap<String, Vec<String>>,
    complaints: Vec<String>,
}

impl Consumer {
    /// Returns how many events the page had, if it came.
    pub async fn read_page(&mut self, api: &Api, limit: usize) -> Option<usize> {
        let page = api.send(&format!("GET /v1/admin/events?limit={limit}&cursor={}", self.cursor)).await;
        if [0, 503].contains(&page.status) {
            return None;
        }
        let events = events_in(&page);
        events.iter().for_each(|event| self.take(event));
        self.cursor = page.body["next_cursor"].as_str().unwrap().into();
        Some(events.len())
    }

    pub async fn catch_up(&mut self, api: &Api) {
        eventually("the consumer has caught up", async || self.read_page(api, 1000).await == Some(0)).await;
    }

    fn take(&mut self, event: &Value) {
        self.events.push(event.clone());
        let cart = self.carts.entry(event["user_id"].as_str().unwrap().into()).or_default();
        let version = event["version"].as_u64().unwrap();
        match event["type"].as_str().unwrap() {
            "cart.erased" => *cart = Rebuilt::default(),
            "cart.changed" if version <= cart.version => self.complaints.push(format!("doubled or late: {event}")),
            _ if version < cart.version => self.complaints.push(format!("late: {event}")),
            "cart.changed" => {}
            kind => self.checkouts.entry(event["checkout_id"].as_str().unwrap().into()).or_default().push(kind.into()),
        }
        cart.version = version;
        for change in event["changes"].as_array().unwrap() {
            let line = key_of(change, &change["list"]);
            if change["from"] != cart.lines.remove(&line).unwrap_or(0) {
                self.complaints.push(format!("an event is missing before {event}"));
            }
            cart.lines.extend(change["to"].as_u64().filter(|&to| to > 0).map(|to| (line, to)));
        }
    }

    /// For when every cart is stored, and nobody writes.
    pub async fn violations(mut self, api: &Api, db: &Database) -> Vec<String> {
        self.catch_up(api).await;
        let mut users = BTreeSet::from_iter(db.rows::<String>("SELECT user_id FROM cartback_carts").await);
        users.extend(self.carts.keys().cloned());
        for user in users {
            let rebuilt = self.carts.remove(&user).unwrap_or_default().lines;
            let served = lines_of(api, &user).await;
            if rebuilt != served {
                self.complaints.push(format!("the feed gives {user} {rebuilt:?}, and the API {served:?}"));
            }
        }
        for (id, status) in db.rows::<(String, String)>("SELECT checkout_id, status FROM cartback_checkouts").await {
            let kinds = self.checkouts.remove(&id).unwrap_or_default();
            let count = |kind: &str| kinds.iter().filter(|seen| *seen == kind).count();
            // A cancelled checkout can still be completed, if it was paid.
            let cancelled = if status == "completed" { 0 } else { count("checkout.cancelled") };
            let counts = [count("checkout.opened"), count("checkout.completed"), cancelled];
            if counts != [1, usize::from(status == "completed"), usize::from(status == "cancelled")] {
                self.complaints.push(format!("checkout {id} is {status}, and the feed gives {kinds:?}"));
            }
        }
        self.complaints
    }
}

fn key_of(line: &Value, list: &Value) -> String {
    json!([line["line_id"], line["parent_line_id"], line["product_id"], line["attributes"], list]).to_string()
}

async fn lines_of(api: &Api, user: &str) -> Lines {
    let cart = insist(async || api.cart(user).await).await.body;
    let mut homes = vec![(Value::Null, cart["items"].clone())];
    for list in cart["lists"].as_object().into_iter().flat_map(|lists| lists.keys()) {
        homes.push((json!(list), insist(async || api.list(user, list).await).await.body["items"].take()));
    }
    let mut lines = Lines::new();
    for (list, items) in &homes {
        let items = items.as_array().unwrap().iter();
        lines.extend(items.map(|line| (key_of(line, list), line["quantity"].as_u64().unwrap())));
    }
    lines
}
