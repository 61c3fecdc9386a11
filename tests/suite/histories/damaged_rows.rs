//! Someone else writes to the tables or the journal, or makes MySQL refuse a cart. Only that cart's user notices.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::{Shop, eventually, insist};

/// Each makes the stored cart of `user7` unreadable.
const DAMAGES: [&str; 4] = [
    "UPDATE cartback_items SET metadata = 'x' WHERE user_id = 'user7'",
    "UPDATE cartback_items SET attributes = 'x' WHERE user_id = 'user7'",
    "UPDATE cartback_carts SET metadata = 'x' WHERE user_id = 'user7'",
    "UPDATE cartback_carts SET markers = 'x' WHERE user_id = 'user7'",
];

const DAMAGE_LATEST_JOURNAL_ROW: &str = "UPDATE cartback_journal SET entries = 'x' ORDER BY id DESC LIMIT 1";

async fn assert_only_user7_is_failing(shop: &Shop) {
    eventually("status names a cart", async || shop.status().await["failing_carts"] != 0).await;
    let status = shop.status().await;
    assert_eq!(status["failing_carts"], 1, "{status}");
    assert_eq!(status["failing"][0]["user_id"], "user7", "{status}");
    assert!(status["failing"][0]["reason"].as_str().unwrap().contains("damaged"), "{status}");
    assert_eq!(status["faults"], serde_json::json!([]));
}

async fn assert_erasing_mends_user7(shop: &Shop) {
    assert_eq!(shop.erase("user7").await.status, 204);
    shop.flush().await.ok();
    assert_eq!(shop.status().await["failing_carts"], 0);
    assert_eq!(shop.db.count("cartback_journal").await, 0);
    shop.assert_erased("user7").await;
    assert_eq!(shop.db.tables_with("user7").await, [""; 0]);
    shop.set("user7", "mug", 1).await.ok();
    shop.assert_lasting("user7", "mug=1").await;
}

#[tokio::test]
async fn a_damaged_line_of_a_journaled_cart_holds_up_no_recovery() {
    let shop = Shop::open(&[]).await;
    shop.set_for_many(20, "teapot", 1).await;
    shop.flush().await.ok();
    shop.set_for_many(20, "mug", 1).await;
    shop.db.run(DAMAGES[0]).await;

    shop.redis.wipe().await;

    assert_eq!(shop.cart("user0").await.lines(), "teapot=1 mug=1");
    shop.flush().await.problem(503, "unavailable");
    assert_eq!(shop.db.count("cartback_items WHERE product_id = 'mug'").await, 19);
    assert_only_user7_is_failing(&shop).await;
    assert_erasing_mends_user7(&shop).await;
}

#[tokio::test]
async fn a_damaged_stored_cart_fails_no_other_that_is_loaded_with_it_and_can_be_erased() {
    for damage in DAMAGES {
        let shop = Shop::open(&[]).await;
        shop.set_for_many(20, "teapot", 1).await;
        shop.reload().await;
        shop.db.run(damage).await;
        let (api, mysql) = shop.behind_mysql_proxy(&["--threads=1"]).await;
        // While one load is on its way, the others gather.
        mysql.delay(Duration::from_millis(50));

        let reads = join_all((0..20).map(async |user| api.cart(&format!("user{user}")).await.status)).await;

        assert_eq!(reads, (0..20).map(|user| if user == 7 { 503 } else { 200 }).collect::<Vec<_>>(), "{damage}");
        assert_only_user7_is_failing(&shop).await;
        assert_erasing_mends_user7(&shop).await;
    }
}

#[tokio::test]
async fn a_stored_cart_is_served_again_once_its_row_is_repaired() {
    let shop = Shop::open(&[]).await;
    shop.set("user7", "teapot", 1).await.ok();
    shop.reload().await;
    shop.db.run(DAMAGES[0]).await;
    shop.cart("user7").await.problem(503, "unavailable");

    shop.db.run("UPDATE cartback_items SET metadata = NULL").await;

    assert_eq!(insist(async || shop.cart("user7").await).await.lines(), "teapot=1");
    shop.set("user7", "teapot", 2).await.ok();
    shop.assert_lasting("user7", "teapot=2").await;
    assert_eq!(shop.status().await["failing_carts"], 0);
}

#[tokio::test]
async fn a_damaged_journal_row_stops_only_the_cart_whose_latest_write_it_had() {
    let shop = Shop::open(&[]).await;
    shop.set("user7", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.set("bo", "teapot", 1).await.ok();
    shop.db.run(DAMAGE_LATEST_JOURNAL_ROW).await;
    shop.set("bo", "teapot", 2).await.ok();
    shop.set("user7", "teapot", 2).await.ok();
    shop.db.run(DAMAGE_LATEST_JOURNAL_ROW).await;

    for _ in 0..2 {
        shop.redis.wipe().await;

        assert_eq!(shop.cart("bo").await.lines(), "teapot=2");
        shop.cart("user7").await.problem(503, "unavailable");
        shop.flush().await.problem(503, "unavailable");
        assert_only_user7_is_failing(&shop).await;
    }
    assert_erasing_mends_user7(&shop).await;
}

#[tokio::test]
async fn a_damaged_journal_row_does_no_harm_while_redis_has_its_cart() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.db.run(DAMAGE_LATEST_JOURNAL_ROW).await;

    shop.assert_lasting("ada", "teapot=1").await;

    assert_eq!(shop.db.count("cartback_journal").await, 0);
}

#[tokio::test]
async fn a_cart_that_mysql_refuses_can_be_erased_after_a_checkout_has_failed_on_it() {
    let shop = Shop::open(&[]).await;
    shop.db.run("ALTER TABLE cartback_items ADD CONSTRAINT picky CHECK (product_id <> 'secret')").await;
    shop.set("ada", "secret", 1).await.ok();
    let detail = shop.check_out("ada").await.problem(503, "unavailable");

    assert_eq!(shop.erase("ada").await.status, 204);

    assert!(detail.contains("MySQL refuses") && !detail.contains("damaged"), "{detail}");
    shop.assert_erased("ada").await;
    assert_eq!(shop.db.count("cartback_journal").await, 0);
}
