//! What a release stored must open in every later one. Add fixtures for a new format; never edit these.

use deadpool_redis::redis::Value;

use crate::support::{Database, Redis, Shop, send};

#[tokio::test]
async fn format_1_opens_whole() {
    let (redis, db) = (Redis::standalone("").await, Database::new().await);
    db.run(include_str!("../../sql/V1__carts_and_checkouts.sql")).await;
    db.run(include_str!("../fixtures/format-1.sql")).await;
    let commands: Vec<Vec<String>> = serde_json::from_str(include_str!("../fixtures/format-1.json")).unwrap();
    for command in commands {
        send::<Value>(redis.nodes[0].port, &command).await.unwrap();
    }
    let shop = Shop::on_servers(redis, db, &["--no-flush"]).await;

    assert_eq!(shop.flush().await.body["stored_carts"], 2);
    assert_eq!(shop.cart("ada").await.lines(), r#"teapot=3 mug{"engraving":"A"}=1"#);
    assert!(shop.keyed("stored").add("ada", "teapot", 2).await.replayed());
    assert!(shop.keyed("dirty").add("ada", "teapot", 1).await.replayed());
    let checkout = shop.keyed("pay").check_out("ada").await;
    assert_eq!((checkout.replayed(), checkout.lines()), (true, "teapot=2".into()));
    shop.complete("ada", &checkout.checkout_id(), "order").await.ok();

    // The guest was frozen in the middle of a keyed merge.
    let merged = shop.keyed("login").merge("ada", "guest", "sum").await;
    assert_eq!((merged.replayed(), merged.lines()), (true, r#"teapot=1 mug{"engraving":"A"}=1 tea=5"#.into()));
}
