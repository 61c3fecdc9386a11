//! Someone else writes to a cart's key in Redis.

use crate::support::{Shop, eventually};

#[tokio::test]
async fn an_unknown_field_is_kept_through_writes_recovery_and_the_tables() {
    let mut shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.redis.tamper("ada", "wishes", "later").await;
    // A new process has no copy of the cart, and so reads the hash.
    shop.instance.restart().await;

    shop.set("ada", "teapot", 2).await.ok();
    shop.redis.wipe().await;

    shop.assert_lasting("ada", "teapot=2").await;
    assert_eq!(shop.redis.on_keys("*:cart:ada", "return redis.call('HGET', key, 'wishes') == 'later'").await, 1);
}

#[tokio::test]
async fn a_damaged_dirty_cart_is_reported_holds_up_no_other_and_can_be_erased() {
    let damages = [
        "redis.call('HSET', key, ':teapot', 'many')",
        "redis.call('HSET', key, 'keys', 'short')",
        "redis.call('SET', key, 'no hash')",
    ];
    let mut shop = Shop::open(&[]).await;
    for (quantity, damage) in (1..).zip(damages) {
        shop.set_for_many(200, "teapot", quantity).await;
        assert_eq!(shop.redis.on_keys("*:cart:user7", &format!("return {damage}")).await, 1);
        shop.instance.restart().await;

        shop.flush().await.problem(503, "unavailable");

        // The damaged cart's last write reaches the tables from the journal.
        assert_eq!(shop.db.count(&format!("cartback_items WHERE quantity = {quantity}")).await, 200, "{damage}");
        let status = shop.status().await;
        assert_eq!(status["failing"][0]["user_id"], "user7", "{damage}");
        assert!(status["failing"][0]["reason"].as_str().unwrap().contains("damaged"), "{status}");
        shop.cart("user7").await.problem(503, "unavailable");
        eventually("the gauge shows it", async || shop.metric("failing_carts").await == 1.0).await;

        shop.erase("user7").await.ok();
        shop.assert_erased("user7").await;
    }
    assert!(!shop.instance.process.log().contains("outage"));
}

#[tokio::test]
async fn a_dirty_cart_with_a_damaged_head_comes_back_from_the_journal() {
    let mut shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.redis.tamper("ada", "head", "nonsense").await;
    shop.instance.restart().await;

    shop.assert_lasting("ada", "teapot=1").await;
}

#[tokio::test]
async fn a_damaged_clean_cart_is_loaded_again() {
    let mut shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.redis.tamper("ada", ":teapot", "many").await;
    shop.instance.restart().await;

    assert_eq!(shop.cart("ada").await.lines(), "teapot=1");
}
