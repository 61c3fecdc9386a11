//! History, the feed and the export.

mod bounds;
pub mod consumer;
mod erasure;
mod export;
mod feed;
mod history;
mod recipes;

use serde_json::Value;

use crate::support::{Api, Reply, Shop};

const HISTORY: &str = "--history=7d";

async fn shop_with_history() -> Shop {
    Shop::open(&[HISTORY]).await
}

fn events_in(reply: &Reply) -> &[Value] {
    reply.body["events"].as_array().unwrap_or_else(|| panic!("{} {}", reply.status, reply.body))
}

/// Oldest first.
async fn history_of(api: &Api, user: &str) -> Vec<Value> {
    let mut events = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = api.send(&format!("GET /v1/carts/{user}/history?limit=1000&cursor={cursor}")).await;
        events.extend_from_slice(events_in(&page));
        let Some(next) = page.body["next_cursor"].as_str() else { break };
        cursor = next.into();
    }
    events.reverse();
    events
}

async fn story_of(api: &Api, user: &str) -> Vec<String> {
    history_of(api, user).await.iter().map(spell).collect()
}

/// As in `request tea:2>0 saved/tea:0>2`. Only a type other than `cart.changed` is named.
fn spell(event: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut words = vec![text(&event["cause"])];
    words.extend((event["type"] != "cart.changed").then(|| text(&event["type"])));
    for change in event["changes"].as_array().unwrap() {
        let list = change.get("list").map(|list| text(list) + "/").unwrap_or_default();
        words.push(format!("{list}{}:{}>{}", text(&change["product_id"]), change["from"], change["to"]));
    }
    words.join(" ")
}
