//! The feed gives each event once, whatever the order of commits, and events expire.

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;

use super::consumer::Consumer;
use super::{HISTORY, shop_with_history, spell};
use crate::support::{Shop, eventually};

#[tokio::test]
async fn a_batch_that_commits_late_is_not_skipped() {
    let shop = shop_with_history().await;
    let mut consumer = Consumer::default();
    consumer.catch_up(&shop).await;
    // Stands in for a flush that has taken its batch's id, and is slow to commit.
    let mut slow = shop.db.connect().await;
    let insert = "BEGIN; INSERT INTO cartback_event_batches (event_count, bytes) VALUES (1, 99); \
        INSERT INTO cartback_events VALUES \
        (LAST_INSERT_ID(), 0, 'slow', 'cart.erased', 0, UTC_TIMESTAMP(6), 'erase', NULL, '{\"changes\":[]}')";
    slow.query_drop(insert).await.unwrap();
    shop.set("quick", "tea", 1).await.ok();
    shop.flush().await.ok();
    consumer.catch_up(&shop).await;

    slow.query_drop("COMMIT").await.unwrap();
    consumer.catch_up(&shop).await;

    assert_eq!(consumer.events.iter().map(|event| &event["user_id"]).collect::<Vec<_>>(), ["quick", "slow"]);
}

#[tokio::test]
async fn readers_on_any_instance_see_one_order_while_all_instances_flush() {
    let flags = [HISTORY, "--flush-interval=10ms"];
    let shop = Shop::open(&flags).await;
    let other = shop.another_instance(&flags).await;
    let apis = [&shop.instance.api, &other.api];
    let write = |writer: usize| async move {
        for click in 0..60 {
            apis[click % 2].add(&format!("user{}", (writer + click) % 5), "tea", 1).await.ok();
        }
    };
    let read = |limit: usize| async move {
        let mut consumer = Consumer::default();
        eventually("the consumer has every event", async || {
            for api in apis {
                assert!(consumer.read_page(api, limit).await <= Some(limit));
            }
            consumer.events.len() >= 8 * 60
        })
        .await;
        consumer
    };

    let (_, consumers) = tokio::join!(join_all((0..8).map(write)), join_all([7, 1000].map(read)));

    assert_eq!(consumers[0].events, consumers[1].events);
    for consumer in consumers {
        assert_eq!(consumer.violations(&shop, &shop.db).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_gap_that_an_erasure_left_is_crossed_in_one_step() {
    let shop = shop_with_history().await;
    let (reader, mysql) = shop.behind_mysql_proxy(&[HISTORY]).await;
    for click in 0..30 {
        shop.add("ada", "tea", 1).await.ok();
        if click == 10 {
            shop.add("bo", "mug", 1).await.ok();
        }
        if click % 8 == 7 {
            shop.flush().await.ok();
        }
    }
    shop.erase("ada").await.ok();
    mysql.take_sent();

    let mut consumer = Consumer::default();
    for events in [1, 1, 0] {
        assert_eq!(consumer.read_page(&reader, 1).await, Some(events));
    }

    assert_eq!(consumer.events.iter().map(spell).collect::<Vec<_>>(), ["request mug:0>1", "erase cart.erased"]);
    assert_eq!(mysql.take_sent().matches("cartback:list_batches").count(), 5);
}

#[tokio::test]
async fn events_expire_without_redis_and_only_a_cursor_that_missed_some_is_refused() {
    let mut shop = shop_with_history().await;
    let mut consumer = Consumer::default();
    consumer.catch_up(&shop).await;
    let before_all = consumer.cursor.clone();
    shop.set("guest", "tea", 1).await.ok();
    shop.merge("ada", "guest", "sum").await.ok();
    shop.flush().await.ok();
    consumer.read_page(&shop, 2).await;
    let half_way = consumer.cursor.clone();
    consumer.catch_up(&shop).await;

    let _forgetful = shop.another_instance(&["--history=1s"]).await;
    shop.redis.nodes.iter_mut().for_each(|node| node.process.kill());
    for table in ["cartback_events", "cartback_event_batches", "cartback_event_merges"] {
        eventually("the events have expired", async || shop.db.count(table).await == 0).await;
    }

    for cursor in [before_all, half_way] {
        shop.send(&format!("GET /v1/admin/events?cursor={cursor}")).await.problem(410, "cursor_expired");
    }
    for mut consumer in [consumer, Consumer::default()] {
        for _ in 0..2 {
            assert_eq!(consumer.read_page(&shop, 10).await, Some(0));
        }
    }
}

#[tokio::test]
async fn a_cursor_outlasts_a_restore_of_mysql() {
    let shop = shop_with_history().await;
    let backup = shop.db.back_up().await;
    for user in ["ada", "bo"] {
        shop.set(user, "tea", 1).await.ok();
        shop.flush().await.ok();
    }
    let mut consumer = Consumer::default();
    consumer.catch_up(&shop).await;

    shop.db.restore(&backup).await;
    shop.db.run("ALTER TABLE cartback_event_batches AUTO_INCREMENT = 1").await;
    shop.set("cy", "mug", 1).await.ok();
    shop.flush().await.ok();

    consumer.catch_up(&shop).await;
    assert_eq!(spell(&consumer.events[2]), "request mug:0>1");
}
