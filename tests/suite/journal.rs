//! What the journal takes, and when it lets go: each rule shown by the trace that would lose a write without it.

use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use serde_json::json;

use crate::support::steps::{APPEND, COMMIT, LIST_MARKS, LOCK_ROWS, TRIM};
use crate::support::{Api, Database, Instance, Proxy, Redis, Shop, cartback, eventually, insist};

const AFTER_SIXTY_CHANGES: &str = "teapot=20 mug=20 tea=20";

/// Returns a new user, who has made them well within the default flush interval.
async fn make_sixty_changes(api: &Api) -> String {
    let mut user = String::new();
    eventually("sixty changes take under 2 s", async || {
        user = format!("user-{:08x}", rand::random::<u32>());
        let started = Instant::now();
        for product in ["teapot", "mug", "tea"].repeat(20) {
            api.add(&user, product, 1).await.ok();
        }
        started.elapsed() < Duration::from_secs(2)
    })
    .await;
    user
}

async fn rows_naming(shop: &Shop, user: &str) -> u64 {
    shop.db.count(&format!("cartback_journal WHERE INSTR(users, '{user}')")).await
}

#[tokio::test]
async fn by_default_sixty_changes_are_one_upsert_and_a_wipe_before_it_loses_none() {
    let redis = Redis::with_replica("save \"\"").await;
    let db = Database::new().await;
    let mysql = Proxy::to(db.port).await;
    let mut serve = cartback(&redis.url, &db.url_through(mysql.port));
    serve.arg("serve");
    let api = Instance::start(serve).await;

    for is_wiped in [false, true] {
        mysql.take_sent();
        let user = make_sixty_changes(&api).await;
        assert_eq!(db.lines(&user).await, "");
        if is_wiped {
            redis.wipe().await;
        }

        assert_eq!(api.cart(&user).await.lines(), AFTER_SIXTY_CHANGES);
        eventually("the journal is trimmed", async || db.count("cartback_journal").await == 0).await;
        assert_eq!(db.lines(&user).await, AFTER_SIXTY_CHANGES);
        let is_upsert = |sql: &&str| sql.contains("INSERT INTO cartback_items") && sql.contains(&user);
        assert_eq!(mysql.take_sent().split(';').filter(is_upsert).count(), 1);
    }
}

#[tokio::test]
async fn status_and_metrics_show_the_journal_until_it_is_trimmed() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.set("ada", "teapot", 2).await.ok();

    let journal = shop.status().await["journal"].clone();
    assert_eq!(journal["rows"], 2);
    assert_eq!(journal["bytes"], shop.db.value::<u64>("SELECT SUM(LENGTH(entries)) FROM cartback_journal").await);
    assert!(journal["oldest_seconds"].as_f64() > Some(0.0));
    eventually("the gauge shows it", async || shop.metric("journal_rows").await == 2.0).await;
    assert!(shop.metric("journal_bytes").await > 0.0 && shop.metric("journal_oldest_seconds").await > 0.0);

    shop.flush().await.ok();
    assert_eq!(shop.status().await["journal"], json!({"rows": 0, "bytes": 0, "oldest_seconds": 0.0}));
}

#[tokio::test]
async fn an_append_from_before_a_recovery_is_not_acknowledged() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&[]).await;
    let once = slow.keyed("once");
    shop.add("ada", "teapot", 1).await.ok();
    let mut append = mysql.hold_request(APPEND);

    let (added, ()) = tokio::join!(once.add("ada", "mug", 1), async {
        append.reached().await;
        shop.redis.wipe().await;
        assert_eq!(shop.cart("ada").await.lines(), "teapot=1");
        append.release();
    });

    added.problem(503, "unavailable");
    insist(async || once.add("ada", "mug", 1).await).await.ok();
    shop.assert_lasting("ada", "teapot=1 mug=1").await;
}

#[tokio::test]
async fn a_flush_from_before_a_recovery_cannot_beat_a_later_load() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--ack=redis", "--no-flush"]).await;
    slow.add("ada", "never-journaled", 1).await.ok();
    let mut flush = mysql.hold_request(LOCK_ROWS);

    tokio::join!(slow.flush(), async {
        flush.reached().await;
        shop.redis.wipe().await;
        shop.add("ada", "teapot", 1).await.ok();
        flush.release();
    });

    shop.assert_lasting("ada", "teapot=1").await;
}

#[tokio::test]
async fn a_replay_or_a_write_that_changes_nothing_waits_for_the_journal() {
    let shop = Shop::open(&[]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&[]).await;
    for (user, api) in [("replayed", api.keyed("once")), ("unchanged", api.api.clone())] {
        let mut append = mysql.hold_request(APPEND);
        let (first_try, ()) = tokio::join!(api.set(user, "teapot", 1), async move { append.reached().await });
        first_try.problem(503, "unavailable");

        assert_eq!(api.set(user, "teapot", 1).await.ok().replayed(), user == "replayed");

        shop.redis.wipe().await;
        assert_eq!(shop.cart(user).await.lines(), "teapot=1", "{user}");
    }
}

#[tokio::test]
async fn while_mysql_is_known_to_be_down_a_write_is_refused_before_redis_changes() {
    let shop = Shop::open(&[]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&[]).await;
    api.set("ada", "teapot", 1).await.ok();
    mysql.cut();
    eventually("it is known", async || api.send("GET /readyz").await.ok().body["mysql"] == "down").await;

    api.set("ada", "teapot", 2).await.problem(503, "unavailable");

    assert_eq!(api.cart("ada").await.lines(), "teapot=1");
    assert!(api.status().await["journal"].is_null());
    mysql.restore();
    assert_eq!(insist(async || api.keyed("once").add("ada", "mug", 1).await).await.lines(), "teapot=1 mug=1");
}

#[tokio::test]
async fn a_large_cart_is_stored_at_once() {
    let shop = Shop::open(&[]).await;
    let item = |line| json!({"product_id": line, "quantity": 1, "attributes": {"note": "x".repeat(200)}});
    let items: Vec<_> = (0..1000).map(item).collect();

    shop.minimal().replace("ada", json!({"items": items})).await.ok();

    assert_eq!(shop.db.count("cartback_items").await, 1000);
    assert_eq!(shop.db.count("cartback_journal").await, 0);
}

#[tokio::test]
async fn keys_that_an_entry_leaves_out_survive_a_recovery() {
    let shop = Shop::open(&[]).await;
    for key in 0..90 {
        shop.keyed(key).add("ada", "teapot", 1).await.ok();
    }
    let last_row = "SELECT LENGTH(entries) FROM cartback_journal ORDER BY id DESC LIMIT 1";
    let bytes_with_all_keys: u64 = shop.db.value(last_row).await;
    shop.flush().await.ok();
    shop.keyed("journaled").add("ada", "teapot", 1).await.ok();
    assert!(shop.db.value::<u64>(last_row).await < bytes_with_all_keys / 4);

    shop.redis.wipe().await;

    for key in ["0", "89", "journaled"] {
        assert!(shop.keyed(key).add("ada", "teapot", 1).await.replayed(), "{key}");
    }
    shop.assert_lasting("ada", "teapot=91").await;
}

#[tokio::test]
async fn an_entry_stays_until_the_tables_have_it() {
    let shop = Shop::open(&["--flush-interval=50ms"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    let lock = shop.db.lock("cartback_carts", "ada").await;
    shop.set("ada", "teapot", 2).await.ok();
    shop.set("grace", "teapot", 1).await.ok();

    eventually("the later row is trimmed", async || rows_naming(&shop, "grace").await == 0).await;

    shop.redis.wipe().await;
    assert_eq!(shop.cart("ada").await.lines(), "teapot=2");
    lock.disconnect().await.unwrap();
    eventually("the journal is trimmed", async || shop.db.count("cartback_journal").await == 0).await;
    assert_eq!(shop.db.lines("ada").await, "teapot=2");
}

#[tokio::test]
async fn a_write_that_is_appended_during_a_flush_or_a_trim_is_kept() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    for step in [COMMIT, TRIM] {
        shop.set("ada", "teapot", 1).await.ok();
        let mut held = mysql.hold_request(step);

        let (flushed, ()) = tokio::join!(slow.flush(), async {
            held.reached().await;
            shop.set("ada", "teapot", 2).await.ok();
            held.release();
        });

        flushed.ok();
        shop.redis.wipe().await;
        assert_eq!(shop.cart("ada").await.lines(), "teapot=2", "{step}");
    }
}

#[tokio::test]
async fn a_row_that_commits_after_a_later_one_is_not_trimmed_with_it() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.db.run("CREATE TABLE late AS SELECT * FROM cartback_journal; DELETE FROM cartback_journal").await;
    shop.redis.wipe().await;
    shop.set("bo", "teapot", 1).await.ok();
    let mut append = shop.db.connect().await;
    append.query_drop("BEGIN; INSERT INTO cartback_journal SELECT * FROM late").await.unwrap();
    let mut trim = mysql.hold_request(TRIM);

    let (flushed, ()) = tokio::join!(slow.flush(), async {
        trim.reached().await;
        append.query_drop("COMMIT").await.unwrap();
        trim.release();
    });

    flushed.ok();
    shop.redis.wipe().await;
    assert_eq!(shop.cart("ada").await.lines(), "teapot=1");
}

#[tokio::test]
async fn a_flush_whose_marks_a_wipe_has_taken_still_stores_their_carts() {
    let shop = Shop::on_stock_redis(&["--no-flush"]).await;
    let (slow, redis) = shop.behind_redis_proxy(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    let mut marks = redis.hold_request(LIST_MARKS);

    let (flushed, ()) = tokio::join!(slow.flush(), async {
        marks.reached().await;
        shop.redis.wipe().await;
        marks.release();
    });

    flushed.ok();
    assert_eq!(shop.db.lines("ada").await, "teapot=1");
}

#[tokio::test]
async fn a_refused_cart_keeps_no_entry_of_those_that_shared_its_row() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&["--no-flush", "--threads=1"]).await;
    shop.db.refuse_13().await;
    mysql.delay(Duration::from_millis(50));
    let shared_rows = "cartback_journal WHERE INSTR(users, 'refused') AND INSTR(users, 'user')";
    eventually("a row is shared", async || {
        tokio::join!(api.set("user0", "teapot", 1), api.set("refused", "teapot", 13), api.set("user1", "teapot", 1));
        shop.db.count(shared_rows).await > 0
    })
    .await;

    shop.flush().await.problem(503, "unavailable");

    assert_eq!(shop.db.count("cartback_journal").await, 1);
    assert_eq!((rows_naming(&shop, "refused").await, rows_naming(&shop, "user").await), (1, 0));
    shop.redis.wipe().await;
    assert_eq!(shop.cart("refused").await.lines(), "teapot=13");
}

#[tokio::test]
async fn a_refused_cart_keeps_only_its_latest_entry_and_holds_up_no_recovery() {
    let shop = Shop::open(&[]).await;
    shop.db.refuse_13().await;
    for quantity in 11..=13 {
        shop.set("ada", "teapot", quantity).await.ok();
        shop.set("bo", "teapot", quantity - 10).await.ok();
    }

    shop.flush().await.problem(503, "unavailable");
    assert_eq!(shop.db.count("cartback_journal").await, 1);

    shop.set("bo", "teapot", 4).await.ok();
    shop.redis.wipe().await;
    // `flush` waits until every shard is recovered.
    shop.flush().await.problem(503, "unavailable");
    assert_eq!(shop.cart("bo").await.lines(), "teapot=4");
    assert_eq!(shop.cart("ada").await.lines(), "teapot=13");
    assert_eq!(shop.status().await["failing"][0]["user_id"], "ada");

    shop.db.accept_13().await;
    shop.assert_lasting("ada", "teapot=13").await;
    assert_eq!(shop.db.count("cartback_journal").await, 0);
}

#[tokio::test]
async fn a_refused_cart_can_be_erased_after_a_recovery() {
    let shop = Shop::open(&[]).await;
    shop.db.refuse_13().await;
    shop.set("ada", "teapot", 13).await.ok();
    shop.redis.wipe().await;

    shop.erase("ada").await.ok();

    shop.db.accept_13().await;
    shop.assert_erased("ada").await;
}
