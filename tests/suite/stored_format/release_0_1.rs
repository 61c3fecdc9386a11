//! Format 1.

use deadpool_redis::redis::Value;

use super::releases::{RELEASE_0_1, SCHEMA_1};
use super::{repeat_keyed_requests, states_of_checkouts};
use crate::support::{Database, Redis, Shop, send};

#[tokio::test]
async fn format_1_opens_whole() {
    let redis = Redis::standalone("").await;
    let db = Database::new().await;
    db.run(SCHEMA_1).await;
    db.run(include_str!("../../fixtures/format-1.sql")).await;
    let commands: Vec<Vec<String>> = serde_json::from_str(include_str!("../../fixtures/format-1.json")).unwrap();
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

#[tokio::test]
async fn released_carts_keep_their_lines_versions_and_keys() {
    RELEASE_0_1
        .after_upgrade(async |shop| {
            for (user, version) in [("stored", 1_799_073_278_568_305), ("dirty", 1_799_073_278_879_094)] {
                for reply in repeat_keyed_requests(shop, user).await {
                    assert!(reply.replayed(), "{user}: {reply:?}");
                    assert_eq!(reply.lines(), r#"tea=5 teapot=1 mug{"engraving":"Zoë \"A\"","size":"L"}=1 spoon=3"#);
                    assert_eq!(reply.version(), version);
                }
                assert_eq!(shop.keyed("set").set(user, "teapot", 3).await.status, 422);
                assert_eq!(shop.cart(&format!("guest-of-{user}")).await.lines(), "");
            }
            assert_eq!(shop.add("changed", "tea", 1).await.lines(), "tea=3");
            assert_eq!(shop.add("cached", "tea", 1).await.lines(), "tea=8");
        })
        .await;
}

#[tokio::test]
async fn released_merges_under_way_count_once() {
    RELEASE_0_1
        .after_upgrade(async |shop| {
            for guest in ["frozen", "absorbed"] {
                let host = &format!("host-of-{guest}");
                assert_eq!(shop.keyed("login").merge(host, guest, "sum").await.lines(), "tea=3", "{guest}");
                shop.assert_lasting(guest, "").await;
                shop.assert_lasting(host, "tea=3").await;
            }
        })
        .await;
}

#[tokio::test]
async fn released_checkouts_keep_their_status_and_keys_and_open_ones_complete() {
    RELEASE_0_1
        .after_upgrade(async |shop| {
            assert_eq!(states_of_checkouts(shop, "ordered").await, ["superseded by order", "completed", "open"]);
            assert_eq!(states_of_checkouts(shop, "merged-away").await, ["superseded by merge"]);

            let winner = shop.keyed("winner").check_out("ordered").await;
            assert!(winner.replayed());
            shop.keyed("complete").complete("ordered", &winner.checkout_id(), "order-1").await.ok();
            assert_eq!(shop.cart("ordered").await.lines(), "milk=1");

            for (user, key, lines) in [("open", "checkout", r#"coat{"size":"M"}=1"#), ("ordered", "next", "milk=1")] {
                let open = shop.keyed(key).check_out(user).await;
                assert!(open.replayed());
                assert_eq!(open.lines(), lines);
                assert_eq!(shop.check_out(user).await.checkout_id(), open.checkout_id(), "an unchanged cart has one");
                assert_eq!(shop.complete(user, &open.checkout_id(), "order-3").await.state(), "completed");
                shop.assert_lasting(user, "").await;
            }
        })
        .await;
}

#[tokio::test]
async fn a_released_order_and_erasure_that_only_redis_has_are_carried_out() {
    RELEASE_0_1
        .after_upgrade(async |shop| {
            let winner = shop.keyed("winner").check_out("ordering").await.checkout_id();
            shop.complete("ordering", &winner, "another-order").await.problem(409, "checkout_completed");
            assert_eq!(shop.complete("ordering", &winner, "order-2").await.body["order_id"], "order-2");
            assert_eq!(states_of_checkouts(shop, "ordering").await, ["superseded by order", "completed"]);
            shop.assert_lasting("ordering", "milk=1").await;

            for user in ["erasing", "erased"] {
                shop.assert_lasting(user, "").await;
                assert_eq!(states_of_checkouts(shop, user).await, [""; 0]);
            }
            assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
        })
        .await;
}

#[tokio::test]
async fn what_was_stored_opens_without_redis() {
    let shop = RELEASE_0_1.upgrade_beside(Redis::standalone("").await).await;
    for reply in repeat_keyed_requests(&shop, "stored").await {
        assert!(reply.replayed(), "{reply:?}");
    }
    assert_eq!(states_of_checkouts(&shop, "ordered").await, ["superseded by order", "completed", "open"]);
    assert_eq!(shop.keyed("login").merge("host-of-absorbed", "absorbed", "sum").await.lines(), "tea=3");
    for (user, lines) in [("changed", "tea=1 gone=1"), ("cached", "tea=7"), ("absorbed", ""), ("erased", "")] {
        shop.assert_lasting(user, lines).await;
    }
}
