//! Runs the recipes, as the manual has them.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::export::empty_export;
use super::{events_in, shop_with_history};
use crate::support::{Api, KEY, Reply, run, scratch};

const MANUAL: &str = include_str!("../../../docs/history.md");

/// The recipe's block of code in that language.
fn block(title: &str, language: &str) -> &'static str {
    let recipe = MANUAL.split("\n### ").find(|recipe| recipe.starts_with(title)).unwrap();
    recipe.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

async fn send_requests_of(title: &str, api: &Api) -> Vec<Reply> {
    let mut replies = Vec::new();
    for line in block(title, "text").lines() {
        replies.push(api.send(&line.replace(" C", " /v1/carts/{user_id}").replace("{user_id}", "ada")).await.ok());
    }
    replies
}

#[tokio::test]
async fn support_finds_who_removed_an_item() {
    let shop = shop_with_history().await;
    shop.set("ada", "lamp", 1).await.ok();
    shop.with("cartback-actor", "old-tab").replace("ada", json!({"items": []})).await.ok();
    shop.set("ada", "tea", 1).await.ok();

    let replies = send_requests_of("\"My item vanished\"", &shop).await;

    let removal = events_in(&replies[0]).iter().find(|event| event["changes"][0]["to"] == 0).unwrap();
    assert_eq!(
        [&removal["changes"][0]["product_id"], &removal["cause"], &removal["actor"]],
        ["lamp", "request", "old-tab"]
    );
}

#[tokio::test]
async fn the_consumer_counts_each_add_once_across_runs() {
    let shop = shop_with_history().await;
    let folder = scratch();
    let script = block("Counting add-to-cart", "sh").split(' ').find(|word| word.ends_with(".py")).unwrap();
    let count = async || {
        shop.flush().await.ok();
        let mut python = Command::new("python3");
        python.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        python.env("CARTBACK_URL", format!("http://{}", shop.address)).env("CARTBACK_KEY", KEY);
        python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(script)).arg(folder.path().join("adds.sqlite"));
        let rows = run(python).await.ok();
        rows.lines().map(|row| row.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    let app = shop.with("cartback-actor", "app");
    let line = app.add("guest", "tea", 2).await.line_id(0);
    assert_eq!(count().await, 2);

    shop.edit("guest", &line, json!({"attributes": {"pack": "tin"}})).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();
    app.add("ada", "mug", 3).await.ok();
    app.remove("ada", "mug").await.ok();

    assert_eq!([count().await, count().await], [5, 5]);
    let by_actor: Vec<(Option<String>, u64)> = shop.db.rows(block("Counting add-to-cart", "sql")).await;
    assert_eq!(by_actor, [(None, 1), (Some("app".into()), 2)]);
}

#[tokio::test]
async fn a_privacy_request_shows_everything_and_then_nothing() {
    let shop = shop_with_history().await;
    shop.set("guest", "secret", 1).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();
    shop.check_out("ada").await.ok();

    let replies = send_requests_of("A privacy request", &shop).await;

    assert_eq!(events_in(&replies[0]).len(), 4);
    assert_eq!(replies[3].body, empty_export("ada"));
    assert_eq!(shop.db.count("cartback_journal").await, 0);
    assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
}
