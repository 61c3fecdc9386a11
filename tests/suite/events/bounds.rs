//! A cart sheds the events that are stored, and cannot gather the others without limit.

use futures_util::future::join_all;
use serde_json::json;

use super::consumer::Consumer;
use super::{HISTORY, history_of, shop_with_history};
use crate::support::{Shop, insist};

async fn carries_more_than(shop: &Shop, bytes: usize) -> bool {
    shop.redis.on_keys("*:cart:*", &format!("return redis.call('HSTRLEN', key, 'events') > {bytes}")).await > 0
}

under_every_ack! {
    async fn a_hot_cart_stores_its_events_without_a_flush(shop, "--history=7d") {
        let other = shop.another_instance(&[HISTORY]).await;
        let apis = [&shop.instance.api, &other.api];
        let shop = &shop;
        let click = |writer: usize| async move {
            for _ in 0..50 {
                apis[writer % 2].add("bot", "tea", 1).await.ok();
                assert!(writer > 0 || !carries_more_than(shop, 17_000).await);
            }
        };

        join_all((0..10).map(click)).await;

        assert_eq!(history_of(shop, "bot").await.len(), 500);
        assert_eq!(Consumer::default().violations(shop, &shop.db).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_flush_takes_the_events_out_of_redis_and_later_writes_do_not_bring_them_back() {
    let shop = shop_with_history().await;
    let flusher = shop.another_instance(&[]).await;
    for _ in 0..10 {
        shop.add("ada", "tea", 1).await.ok();
    }
    assert!(carries_more_than(&shop, 1000).await);

    flusher.flush().await.ok();
    assert!(!carries_more_than(&shop, 0).await);

    for _ in 0..2 {
        shop.add("ada", "tea", 1).await.ok();
    }
    assert!(!carries_more_than(&shop, 300).await);
    shop.redis.wipe().await;
    assert_eq!(history_of(&shop, "ada").await.len(), 12);
}

#[tokio::test]
async fn while_mysql_is_down_only_a_cart_that_is_full_of_events_stops_taking_writes() {
    let shop = shop_with_history().await;
    let (api, mysql) = shop.behind_mysql_proxy(&[HISTORY, "--ack=redis"]).await;
    let lines: Vec<_> = (0..400).map(|product| json!({"product_id": product, "quantity": 1})).collect();
    api.replace("stored", json!({"items": lines})).await.ok();
    api.add("bot", "tea", 1).await.ok();
    shop.flush().await.ok();

    mysql.cut();
    let mut clicks = 1;
    while api.add("bot", "tea", 1).await.succeeded() {
        clicks += 1;
        assert!(clicks < 200);
    }

    assert!(clicks > 100, "{clicks}");
    api.add("bot", "tea", 1).await.problem(503, "unavailable");
    assert_eq!(api.cart("bot").await.lines(), format!("tea={clicks}"));
    api.add("stored", "tea", 1).await.ok();
    mysql.restore();
    insist(async || api.add("bot", "tea", 1).await).await.ok();
    assert_eq!(history_of(&shop, "bot").await.len(), clicks + 1);
}

#[tokio::test]
async fn large_events_make_pages_short_and_all_arrive() {
    let shop = shop_with_history().await;
    let line = |product| json!({"product_id": product, "quantity": 1, "attributes": {"text": "x".repeat(2000)}});
    for _ in 0..2 {
        shop.replace("ada", json!({"items": (0..300).map(line).collect::<Vec<_>>()})).await.ok();
        shop.empty("ada").await.ok();
    }

    assert_eq!(shop.send("GET /v1/carts/ada/history").await.body["events"].as_array().unwrap().len(), 2);
    assert_eq!(history_of(&shop, "ada").await.len(), 4);
    let mut consumer = Consumer::default();
    assert_eq!(consumer.read_page(&shop, 1000).await, Some(2));
    assert_eq!(consumer.violations(&shop, &shop.db).await, [""; 0]);
}
