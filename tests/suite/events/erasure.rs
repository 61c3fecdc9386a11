//! Erasure and purge delete events, and leave one that says so.

use serde_json::json;

use super::consumer::Consumer;
use super::{HISTORY, history_of, shop_with_history, story_of};
use crate::support::Shop;
use crate::support::steps::LOCK_ROWS;

const ERASED: &str = "erase cart.erased";

async fn assert_no_secret(shop: &Shop) {
    shop.flush().await.ok();
    assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
}

under_every_ack! {
    async fn erasure_reaches_guests_through_several_merges_stored_or_not(shop, "--history=7d") {
        let mut consumer = Consumer::default();
        shop.set("phone", "secret", 1).await.ok();
        shop.set("stranger", "tea", 1).await.ok();
        shop.flush().await.ok();
        consumer.catch_up(&shop).await;
        shop.set("phone", "secret", 2).await.ok();
        shop.merge("laptop", "phone", "sum").await.ok();
        shop.merge("ada", "laptop", "sum").await.ok();

        for _ in 0..2 {
            shop.with("cartback-actor", "legal").erase("ada").await.ok();
            assert_no_secret(&shop).await;
        }

        for user in ["ada", "laptop", "phone"] {
            assert_eq!(story_of(&shop, user).await, [ERASED], "{user}");
            assert_eq!(history_of(&shop, user).await[0]["actor"], "legal");
        }
        assert_eq!(story_of(&shop, "stranger").await, ["request tea:0>1"]);
        assert_eq!(shop.db.count("cartback_event_merges").await, 0);
        assert_eq!(consumer.violations(&shop, &shop.db).await, [""; 0]);
    }
}

#[tokio::test]
async fn what_a_guest_id_did_after_the_merge_stays_and_a_consumer_ends_up_right() {
    let shop = shop_with_history().await;
    shop.set("kiosk", "secret", 1).await.ok();
    shop.flush().await.ok();
    let mut before_the_merge = Consumer::default();
    before_the_merge.catch_up(&shop).await;
    shop.merge("ada", "kiosk", "sum").await.ok();
    shop.set("kiosk", "tea", 1).await.ok();
    shop.flush().await.ok();
    shop.set("kiosk", "tea", 2).await.ok();
    let mut consumer = Consumer::default();
    consumer.catch_up(&shop).await;

    shop.erase("ada").await.ok();

    shop.set("kiosk", "tea", 3).await.ok();
    assert_no_secret(&shop).await;
    assert_eq!(story_of(&shop, "kiosk").await, [ERASED, "request tea:0>1", "request tea:1>2", "request tea:2>3"]);
    for mut consumer in [before_the_merge, consumer] {
        consumer.catch_up(&shop).await;
        assert_eq!(consumer.events.iter().filter(|event| event["changes"][0]["product_id"] == "tea").count(), 3);
        assert_eq!(consumer.violations(&shop, &shop.db).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_guest_that_mysql_refuses_stops_no_export_or_erasure_and_a_later_one_finds_the_rest() {
    let shop = shop_with_history().await;
    shop.db.refuse_13().await;
    shop.set("guest", "secret", 1).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();
    shop.set("guest", "tea", 13).await.ok();

    assert_eq!(shop.send("GET /v1/admin/users/ada").await.body["cart"]["total_quantity"], 1);
    shop.erase("ada").await.ok();

    shop.db.accept_13().await;
    shop.erase("ada").await.ok();
    assert_no_secret(&shop).await;
}

#[tokio::test]
async fn carts_that_were_merged_into_each_other_are_both_erased() {
    let shop = shop_with_history().await;
    shop.set("ada", "secret", 1).await.ok();
    for (into, from) in [("bo", "ada"), ("ada", "bo"), ("bo", "ada"), ("ada", "bo")] {
        shop.merge(into, from, "sum").await.ok();
    }

    shop.erase("ada").await.ok();

    assert_no_secret(&shop).await;
    assert_eq!([story_of(&shop, "ada").await, story_of(&shop, "bo").await], [[ERASED]; 2]);
}

#[tokio::test]
async fn an_erasure_that_is_stored_with_a_later_write_still_deletes_and_its_retry_finds_the_guests() {
    let shop = shop_with_history().await;
    let (mut eraser, mysql) = shop.behind_mysql_proxy(&[HISTORY]).await;
    shop.set("guest", "secret", 1).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();
    shop.flush().await.ok();
    let mut held = mysql.hold_request(LOCK_ROWS);
    let api = eraser.api.clone();
    let cut_off = async {
        held.reached().await;
        eraser.process.kill();
    };
    tokio::join!(api.erase("ada"), cut_off);

    shop.set("ada", "tea", 1).await.ok();

    assert_eq!(story_of(&shop, "ada").await, [ERASED, "request tea:0>1"]);
    shop.erase("ada").await.ok();
    assert_no_secret(&shop).await;
}

#[tokio::test]
async fn a_cart_that_mysql_refuses_is_erased_with_its_guests() {
    let shop = shop_with_history().await;
    shop.db.refuse_13().await;
    shop.set("guest", "secret", 13).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();

    shop.erase("ada").await.ok();

    assert_no_secret(&shop).await;
}

#[tokio::test]
async fn more_events_than_one_transaction_deletes_are_erased_and_purged_whatever_the_setting() {
    let shop = shop_with_history().await;
    let without = shop.another_instance(&[]).await;
    for user in ["ada", "idle"] {
        shop.set(user, "secret", 1).await.ok();
    }
    shop.make_old().await;
    for doubling in 1..14 {
        let copy = format!(
            "INSERT INTO cartback_events SELECT batch_id, place + (1 << {doubling}), user_id, type, version, \
             happened_at, cause, actor, details FROM cartback_events"
        );
        shop.db.run(&copy).await;
    }

    without.erase("ada").await.ok();
    shop.run(&["purge", "--idle-for=30d", HISTORY]).await.ok();

    assert_eq!(shop.db.count("cartback_events").await, 1);
    assert_eq!(story_of(&shop, "idle").await, ["purge cart.erased"]);
    assert_eq!(history_of(&shop, "idle").await[0]["version"], json!(0));
}
