//! Which events each request leaves, and how a cart's history shows them.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::{HISTORY, events_in, history_of, shop_with_history, spell, story_of};
use crate::support::{Shop, scratch};

under_every_ack! {
    async fn a_click_that_is_undone_before_the_flush_leaves_both_events(shop, "--history=7d") {
        let added = shop.set("ada", "teapot", 2).await;
        let removed = shop.with("cartback-actor", "ios-app").remove("ada", "teapot").await;

        let history = history_of(&shop, "ada").await;

        let at = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_micros(removed.version()));
        let expected = json!({
            "type": "cart.changed", "user_id": "ada", "version": removed.version(), "at": at.to_string(),
            "cause": "request", "actor": "ios-app",
            "changes": [{"line_id": added.line_id(0), "product_id": "teapot", "from": 2, "to": 0}],
        });
        assert_eq!(history[1..], [expected]);
        assert_eq!((spell(&history[0]), history[0].get("actor")), ("request teapot:0>2".into(), None));
        shop.reload().await;
        assert_eq!(history_of(&shop, "ada").await, history);
    }

    async fn a_checkout_and_a_merge_leave_their_events_in_order(shop, "--history=7d") {
        let till = shop.with("cartback-actor", "till");
        till.set("guest", "tea", 2).await.ok();
        let cancelled = till.check_out("guest").await.checkout_id();
        till.cancel(&cancelled).await.ok();
        till.merge("ada", "guest", "sum").await.ok();
        let paid = till.check_out("ada").await.checkout_id();
        till.check_out("ada").await.ok();
        till.add("ada", "tea", 1).await.ok();
        for _ in 0..2 {
            till.complete("ada", &paid, "order-1").await.ok();
        }

        let guest = ["request tea:0>2", "request checkout.opened", "request checkout.cancelled", "merge tea:2>0"];
        assert_eq!(story_of(&shop, "guest").await, guest);
        let ada = ["merge tea:0>2", "request checkout.opened", "request tea:2>3", "order tea:3>1", "order checkout.completed"];
        assert_eq!(story_of(&shop, "ada").await, ada);
        let events = [history_of(&shop, "guest").await, history_of(&shop, "ada").await].concat();
        assert!(events.iter().all(|event| event["actor"] == "till"), "{events:#?}");
        assert_eq!(events[2]["checkout_id"], cancelled);
        assert_eq!((&events[8]["checkout_id"], &events[8]["order_id"]), (&json!(paid), &json!("order-1")));
    }
}

#[tokio::test]
async fn a_refusal_a_repeat_and_a_write_that_changes_nothing_leave_none() {
    let shop = shop_with_history().await;
    for _ in 0..2 {
        shop.keyed("once").add("ada", "tea", 1).await.ok();
    }
    shop.if_match(1).add("ada", "tea", 1).await.problem(412, "version_mismatch");
    shop.keyed("new").set("ada", "tea", 1).await.ok();
    shop.remove("ada", "mug").await.ok();
    shop.sync("ada").await.ok();
    shop.merge("ada", "nobody", "sum").await.ok();

    assert_eq!(story_of(&shop, "ada").await, ["request tea:0>1"]);
    assert!(story_of(&shop, "nobody").await.is_empty());
}

#[tokio::test]
async fn moves_new_names_and_metadata_show_without_any_value() {
    let shop = shop_with_history().await;
    let shirt = json!({"product_id": "shirt", "attributes": {"size": "M"}, "add_ons": [{"product_id": "wrap"}]});
    let line = shop.add_item("ada", shirt).await.line_id(0);
    shop.edit("ada", &line, json!({"attributes": {"size": "L\t'\\"}})).await.ok();
    shop.edit("ada", &line, json!({"metadata": {"note": "secret"}})).await.ok();
    shop.set_metadata("ada", json!({"email": "secret"})).await.ok();
    shop.move_line("ada", &line, Some("saved")).await.ok();

    let history = history_of(&shop, "ada").await;

    let story = [
        "request shirt:0>1 wrap:0>1",
        "request shirt:1>0 shirt:0>1",
        "request shirt:1>1",
        "request",
        "request shirt:1>0 wrap:1>0 saved/shirt:0>1 saved/wrap:0>1",
    ];
    assert_eq!(history.iter().map(spell).collect::<Vec<_>>(), story);
    assert_eq!(history[0]["changes"][1]["parent_line_id"], line);
    assert_eq!(history[1]["changes"][1]["attributes"], json!({"size": "L\t'\\"}));
    assert_eq!(history[2]["changes"][0]["metadata_keys"], json!(["note"]));
    assert_eq!(history[3]["metadata_keys"], json!(["email"]));
    assert!(!json!(history).to_string().contains("secret"));
}

#[tokio::test]
async fn imports_and_product_changes_name_their_cause() {
    let shop = shop_with_history().await;
    let folder = scratch();
    let file = folder.path().join("carts.jsonl");
    for quantity in [1, 2, 2] {
        let items = json!([{"product_id": "old", "quantity": quantity}, {"product_id": "gone", "quantity": 1}]);
        std::fs::write(&file, json!({"user_id": "ada", "items": items}).to_string()).unwrap();
        shop.run(&["import", "--refresh", HISTORY, "--file", file.to_str().unwrap()]).await.ok();
    }
    for dry_run in [true, false, false] {
        let body = json!({"replace": {"old": "new", "gone": null}, "dry_run": dry_run}).to_string();
        shop.with("cartback-actor", "catalogue").send_text("POST /v1/admin/products", body).await.ok();
    }

    let story = ["import old:0>1 gone:0>1", "import old:1>2", "product old:2>0 gone:1>0 new:0>2"];
    assert_eq!(story_of(&shop, "ada").await, story);
    assert_eq!(history_of(&shop, "ada").await[2]["actor"], "catalogue");
}

#[tokio::test]
async fn pages_go_back_in_time_and_a_new_click_does_not_shift_them() {
    let shop = shop_with_history().await;
    for quantity in 1..=6 {
        shop.set("ada", "tea", quantity).await.ok();
        if quantity == 3 {
            shop.flush().await.ok();
        }
    }
    let mut quantities = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(before) = cursor {
        let page = shop.send(&format!("GET /v1/carts/ada/history?limit=2&cursor={before}")).await;
        quantities.push(events_in(&page).iter().map(|event| event["changes"][0]["to"].clone()).collect::<Vec<_>>());
        cursor = page.body["next_cursor"].as_str().map(String::from);
        shop.add("ada", "tea", 1).await.ok();
    }
    assert_eq!(json!(quantities), json!([[6, 5], [4, 3], [2, 1]]));
}

#[tokio::test]
async fn bad_input_is_named() {
    let shop = shop_with_history().await;
    for route in ["/v1/carts/ada/history", "/v1/admin/events"] {
        for query in ["limit=0", "limit=1001", "cursor=soon", "cursor=99999999999999999999-0", "after=1"] {
            let detail = shop.send(&format!("GET {route}?{query}")).await.problem(422, "invalid_request");
            assert!(detail.starts_with(query.split('=').next().unwrap()), "{detail}");
        }
    }
    let refused = shop.with("cartback-actor", "x".repeat(129)).add("ada", "tea", 1).await;
    assert!(refused.problem(422, "invalid_request").starts_with("Cartback-Actor"));
    assert_eq!(shop.with("cartback-actor", "x".repeat(128)).add("ada", "tea", 1).await.lines(), "tea=1");
    assert_eq!(history_of(&shop, "ada").await[0]["actor"], "x".repeat(128));
}

#[tokio::test]
async fn with_history_off_no_event_is_made_and_the_routes_name_the_setting() {
    let shop = Shop::open(&["--history=off"]).await;
    shop.set("guest", "tea", 1).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();
    assert_eq!(shop.redis.on_keys("*:cart:*", "return redis.call('HGET', key, 'events')").await, 0);
    shop.check_out("ada").await.ok();
    shop.flush().await.ok();

    for table in ["cartback_events", "cartback_event_batches", "cartback_event_merges"] {
        assert_eq!(shop.db.count(table).await, 0, "{table}");
    }
    for route in ["GET /v1/carts/ada/history", "GET /v1/admin/events"] {
        assert!(shop.send(route).await.problem(404, "not_found").contains("CARTBACK_HISTORY"));
    }
}

#[tokio::test]
async fn an_instance_without_history_passes_on_and_stores_the_events_of_one_with_it() {
    let without = Shop::open(&[]).await;
    let with = without.another_instance(&[HISTORY]).await;
    with.add("ada", "tea", 1).await.ok();
    without.add("ada", "mug", 1).await.ok();
    with.add("ada", "tea", 1).await.ok();
    without.add("ada", "mug", 1).await.ok();

    without.redis.wipe().await;
    without.flush().await.ok();

    assert_eq!(without.db.count("cartback_events").await, 2);
    assert_eq!(story_of(&with, "ada").await, ["request tea:0>1", "request tea:1>2"]);
}
