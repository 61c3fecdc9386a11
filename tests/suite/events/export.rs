//! The export has all that erasing a user would remove.

use serde_json::{Value, json};

use super::{HISTORY, events_in, shop_with_history, spell};
use crate::support::{Api, Reply, Shop};

async fn export(api: &Api, user: &str) -> Reply {
    api.send(&format!("GET /v1/admin/users/{user}")).await
}

pub fn empty_export(user: &str) -> Value {
    let cart = json!({"user_id": user, "version": 0, "total_quantity": 0, "items": []});
    json!({"cart": cart, "lists": {}, "checkouts": [], "events": []})
}

#[tokio::test]
async fn it_has_the_cart_its_lists_and_what_guests_brought() {
    let shop = shop_with_history().await;
    assert_eq!(export(&shop, "ada").await.body, empty_export("ada"));
    shop.set("guest", "tea", 1).await.ok();
    let checkout = shop.check_out("guest").await.checkout_id();
    shop.merge("ada", "guest", "sum").await.ok();
    shop.set("guest", "of-a-stranger", 1).await.ok();
    let cart = shop.add_item("ada", json!({"product_id": "lamp", "list": "wishes"})).await;

    let exported = export(&shop, "ada").await;

    assert_eq!(exported.body["cart"], cart.body);
    assert_eq!(exported.body["lists"], json!({"wishes": shop.list("ada", "wishes").await.body["items"]}));
    assert_eq!(exported.body["checkouts"], json!([shop.checkout_by_id(&checkout).await.body]));
    let story =
        ["merge tea:0>1", "request wishes/lamp:0>1", "request tea:0>1", "request checkout.opened", "merge tea:1>0"];
    assert_eq!(events_in(&exported).iter().map(spell).collect::<Vec<_>>(), story);
}

#[tokio::test]
async fn it_has_nothing_of_someone_who_used_the_same_guest_id_before() {
    let shop = shop_with_history().await;
    for (user, product) in [("ada", "tea"), ("bo", "mug"), ("bo", "lamp")] {
        shop.set("guest", product, 1).await.ok();
        shop.merge(user, "guest", "sum").await.ok();
    }
    shop.flush().await.ok();

    let events: Vec<_> = events_in(&export(&shop, "bo").await).iter().map(spell).collect();

    let as_guest = ["request mug:0>1", "merge mug:1>0", "request lamp:0>1", "merge lamp:1>0"];
    assert_eq!(events, [&["merge mug:0>1", "merge lamp:0>1"], &as_guest[..]].concat());
}

#[tokio::test]
async fn many_pages_make_one_document_with_history_off_too() {
    let shop = Shop::open(&[]).await;
    let writer = shop.another_instance(&[HISTORY, "--ack=redis"]).await;
    for click in 0..606 {
        writer.add("ada", "tea", 1).await.ok();
        if click % 6 == 0 {
            writer.check_out("ada").await.ok();
        }
    }

    let exported = export(&shop, "ada").await;

    assert_eq!(exported.header("transfer-encoding"), "chunked");
    assert_eq!(exported.body["checkouts"].as_array().unwrap().len(), 101);
    let quantities = events_in(&exported).iter().filter_map(|event| event["changes"][0]["to"].as_u64());
    assert!(quantities.eq(1..=606));
}

#[tokio::test]
async fn a_locked_cart_is_a_503_and_not_a_long_wait() {
    let shop = shop_with_history().await;
    shop.set("ada", "tea", 1).await.ok();
    shop.flush().await.ok();
    shop.set("ada", "tea", 2).await.ok();
    let _lock = shop.db.lock("cartback_carts", "ada").await;

    export(&shop, "ada").await.problem(503, "unavailable");
}

#[tokio::test]
async fn a_failure_half_way_does_not_look_like_a_whole_export() {
    let shop = shop_with_history().await;
    let (api, mysql) = shop.behind_mysql_proxy(&[HISTORY]).await;
    api.set("ada", "tea", 1).await.ok();
    let mut held = mysql.hold_request("/* cartback:list_events */");
    let fail = async {
        held.reached().await;
        mysql.cut();
    };

    let (cut_off, ()) = tokio::join!(export(&api, "ada"), fail);

    assert_eq!(cut_off.status, 0, "{}", cut_off.body);
    export(&api, "ada").await.problem(503, "unavailable");
}
