//! The jobs of the people around a shop: product changes, retention, and moving carts in.

mod import_file;
mod products;
mod refresh;
mod retention;

use serde_json::{Value, json};

use crate::support::{Api, Output, Reply, Shop, scratch};

async fn replace(api: &Api, replacements: Value) -> Reply {
    api.send_text("POST /v1/admin/products", json!({"replace": replacements}).to_string()).await
}

async fn import_file(shop: &Shop, content: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let folder = scratch();
    let path = folder.path().join("carts.jsonl");
    std::fs::write(&path, content).unwrap();
    shop.run(&[&["import", "--file", path.to_str().unwrap()], flags].concat()).await
}

/// As if so many days had passed since every checkout was opened.
async fn age_checkouts(shop: &Shop, days: u32) {
    shop.db.run(&format!("UPDATE cartback_checkouts SET created_at = created_at - INTERVAL {days} DAY")).await;
}
