//! What reaches MySQL and Redis, when, and at what cost.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::steps::{LOAD, READ_FENCE};
use crate::support::{Database, Instance, Redis, Shop, eventually, insist};

#[tokio::test]
async fn sixty_changes_become_three_rows_from_one_upsert() {
    let shop = Shop::open(&[]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&[]).await;
    for quantity in 1..=20 {
        for (user, product) in [("ada", "teapot"), ("ada", "mug"), ("bo", "teapot")] {
            api.set(user, product, quantity).await.ok();
            assert_eq!(api.quantity(user, product).await.body["quantity"], quantity);
        }
    }
    assert_eq!(shop.db.count("cartback_items").await + shop.db.count("cartback_carts").await, 0);
    mysql.take_sent();

    api.flush().await.ok();

    assert_eq!(shop.db.count("cartback_items WHERE quantity = 20").await, 3);
    let sent = mysql.take_sent();
    assert_eq!(sent.matches("INSERT INTO cartback_items").count(), 1);
    assert!(sent.contains("ON DUPLICATE KEY UPDATE"));
}

#[tokio::test]
async fn changes_that_cancel_out_are_never_written() {
    let shop = Shop::open(&[]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&[]).await;
    api.set("ada", "unchanged", 1).await.ok();
    api.flush().await.ok();
    for (product, adds, subtracts) in [("a", 3, 0), ("b", 3, 1), ("cancelled", 1, 1), ("unchanged", 1, 1)] {
        for op in [vec!["add"; adds], vec!["subtract"; subtracts]].concat() {
            api.patch("ada", json!([{"op": op, "product_id": product}])).await.ok();
        }
    }
    // The journal's entries name every product, and compression does not always hide that.
    mysql.take_sent();

    api.flush().await.ok();

    assert_eq!(shop.db.lines("ada").await, "unchanged=1 a=3 b=2");
    let sent = mysql.take_sent();
    assert!(!sent.contains("cancelled") && !sent.contains("unchanged"), "{sent}");
}

#[tokio::test]
async fn a_commit_also_stores_the_changes_that_came_before_it() {
    let shop = Shop::open(&["--ack=redis"]).await;
    let committing = shop.another_instance(&["--ack=mysql"]).await;
    committing.set("ada", "removed", 1).await.ok();
    shop.remove("ada", "removed").await.ok();
    shop.set("ada", "added", 1).await.ok();
    committing.cart("ada").await.ok();

    committing.set("ada", "last", 1).await.ok();

    assert_eq!(shop.db.lines("ada").await, "added=1 last=1");
}

#[tokio::test]
async fn three_flushing_instances_count_10000_adds_exactly() {
    let flags = ["--flush-interval=10ms"];
    let shop = Shop::open(&flags).await;
    let others = [shop.another_instance(&flags).await, shop.another_instance(&flags).await];
    let instances = [&shop.instance, &others[0], &others[1]];
    let add = async |turn: usize| drop(instances[turn % 3].add("ada", "teapot", 1).await.ok());
    stream::iter(0..10_000).for_each_concurrent(48, add).await;

    assert_eq!(shop.cart("ada").await.lines(), "teapot=10000");
    eventually("the flushers have stored it", async || shop.db.lines("ada").await == "teapot=10000").await;
}

#[tokio::test]
async fn workers_share_the_flushing_and_store_each_cart_once() {
    // With no journal, whatever the workers store comes from their flushes, and not from a trim.
    let shop = Shop::open(&["--ack=redis", "--no-flush", "--flush-interval=10ms"]).await;
    let worker = || Instance::start(shop.command(&["worker", "--flush-interval=200ms"]));
    shop.set_for_many(100, "teapot", 1).await;
    assert_eq!(shop.check_out("user0").await.status, 201);
    assert_eq!(shop.db.count("cartback_carts").await, 1, "--no-flush commits only for checkout");

    let workers = [worker().await, worker().await];
    eventually("all are stored", async || shop.status().await["dirty_carts"] == 0).await;

    assert_eq!(shop.db.count("cartback_items").await, 100);
    let flushed = join_all(workers.iter().map(|worker| worker.metric("flush_carts_sum"))).await;
    assert_eq!(flushed.iter().sum::<f64>(), 99.0);
    workers[0].send("GET /readyz").await.ok();
    workers[0].cart("user0").await.problem(404, "not_found");
}

#[tokio::test]
async fn a_cart_written_without_pause_is_still_stored() {
    let shop = Shop::open(&["--flush-interval=100ms"]).await;
    let mut stored = std::collections::BTreeSet::new();
    eventually("three versions have been stored", async || {
        join_all((0..20).map(|_| shop.add("ada", "teapot", 1))).await;
        stored.extend(shop.db.rows::<u64>("SELECT version FROM cartback_carts").await);
        stored.len() >= 3
    })
    .await;
}

#[tokio::test]
async fn a_flush_costs_nothing_for_100000_clean_carts() {
    let shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    shop.set("model", "teapot", 1).await.ok();
    shop.flush().await.ok();
    let (_, key) = shop.redis.find_cart("model").await.unwrap();
    shop.redis.run(0, &format!("EVAL for\tn=1,100000\tdo\tredis.call('COPY',KEYS[1],KEYS[1]..n)\tend 1 {key}")).await;
    let (api, mysql) = shop.behind_mysql_proxy(&["--ack=redis"]).await;
    shop.set_for_many(10, "teapot", 1).await;
    shop.redis.run(0, "CONFIG RESETSTAT").await;

    assert_eq!(api.flush().await.body["stored_carts"], 10);

    let commands: String = shop.redis.get(0, "INFO commandstats").await;
    assert!(commands.contains("cmdstat_hgetall:calls=10,") && !commands.contains("cmdstat_scan"), "{commands}");
    mysql.take_sent();
    api.flush().await.ok();
    assert!(!mysql.take_sent().contains("cartback_carts"));
}

#[tokio::test]
async fn an_idle_service_only_probes_mysql_and_expires_tombstones() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&["--flush-interval=10ms"]).await;
    api.set("ada", "teapot", 1).await.ok();
    eventually("the journal is trimmed", async || shop.db.count("cartback_journal").await == 0).await;

    let sent = mysql.wait_for(READ_FENCE, 6).await.replace("DELETE FROM cartback_tombstones", "");

    for work in ["cartback_carts", "cartback_items", "INSERT", "UPDATE", "DELETE"] {
        assert!(!sent.contains(work), "{sent}");
    }
}

#[tokio::test]
async fn a_clean_cart_expires_and_loads_again() {
    let shop = Shop::open(&["--cache-ttl=300ms"]).await;
    let before = shop.set("ada", "teapot", 2).await;
    shop.flush().await.ok();
    eventually("it has left Redis", async || shop.redis.find_cart("ada").await.is_none()).await;
    assert_eq!(shop.cart("ada").await.body, before.body);
}

#[tokio::test]
async fn reading_keeps_a_cart_from_expiring() {
    let shop = Shop::open(&["--cache-ttl=6s"]).await;
    let mut last = i64::MAX;
    let mut renewals = 0;
    eventually("reads have renewed it twice", async || {
        shop.cart("ada").await.ok();
        let ttl = shop.redis.ttl("ada").await.unwrap();
        renewals += u8::from(ttl > std::mem::replace(&mut last, ttl));
        renewals == 2
    })
    .await;
    assert_eq!(shop.metric("cache_misses_total").await, 1.0);
}

#[tokio::test]
async fn parallel_misses_on_one_cart_share_a_read() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 2).await.ok();
    shop.reload().await;
    let (api, mysql) = shop.behind_mysql_proxy(&["--threads=1"]).await;
    mysql.take_sent();

    let reads = join_all((0..200).map(|_| api.cart("ada"))).await;

    assert!(reads.iter().all(|read| read.lines() == "teapot=2"));
    assert_eq!(mysql.take_sent().matches(LOAD).count(), 1);
}

#[tokio::test]
async fn a_warm_request_is_one_redis_round_trip_and_no_sql() {
    let shop = Shop::on_stock_redis(&[]).await;
    let (api, redis) = shop.behind_redis_proxy(&["--ack=redis"]).await;
    api.set("ada", "teapot", 1).await.ok();
    api.cart("ada").await.ok();
    redis.take_sent();
    api.set("ada", "teapot", 2).await.ok();
    api.cart("ada").await.ok();
    assert_eq!(redis.take_sent().matches(":cart:ada").count(), 2);
}

#[tokio::test]
async fn shops_with_different_prefixes_share_a_redis() {
    let shop = Shop::open(&[]).await;
    let other_database = Database::new().await;
    let other = shop.another_instance(&["--key-prefix=cartback:other", "--mysql-url", &other_database.url]).await;
    shop.set("ada", "teapot", 1).await.ok();
    assert_eq!(other.set("ada", "mug", 1).await.lines(), "mug=1");

    shop.run(&["resync"]).await.ok();
    other.flush().await.ok();
    assert_eq!((shop.db.lines("ada").await, other_database.lines("ada").await), ("teapot=1".into(), "mug=1".into()));
}

#[tokio::test]
async fn cold_carts_too_large_for_one_read_arrive_whole() {
    let shop = Shop::open(&[]).await;
    let users: Vec<_> = (0..20).map(|user| format!("user{user}")).collect();
    let items: Vec<_> = (0..700).map(|line| serde_json::json!({"product_id": line, "quantity": 1})).collect();
    for user in &users {
        shop.minimal().replace(user, serde_json::json!({"items": items})).await.ok();
    }
    // Each thread gathers its own reads, and two would share them out into loads that fit.
    let (api, mysql) = shop.behind_mysql_proxy(&["--threads=1"]).await;
    mysql.delay(std::time::Duration::from_millis(100));

    // On a busy machine the unoptimized build can run out of time. Then all the carts are made cold again.
    eventually("every cart is served at its first read", async || {
        shop.reload().await;
        insist(async || api.cart("waits-for-the-recovery").await).await.ok();
        let reads = join_all(users.iter().map(|user| api.cart(user))).await;
        assert!(reads.iter().all(|read| read.status == 503 || read.pairs().len() == 700));
        reads.iter().all(|read| read.succeeded())
    })
    .await;
}

#[tokio::test]
async fn tables_that_have_outgrown_their_statistics_are_not_scanned() {
    const STORED: u64 = 5000;
    let (_server, db) = Database::alone().await;
    let shop = Shop::on_servers(Redis::standalone("").await, db, &["--ack=redis"]).await;
    for table in ["cartback_carts", "cartback_items"] {
        shop.db.run(&format!("ALTER TABLE {table} STATS_AUTO_RECALC = 0; ANALYZE TABLE {table}")).await;
    }
    let rows_read = async || {
        let counts = shop.db.rows::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Handler_read%next'").await;
        counts.iter().map(|(_, count)| count).sum::<u64>()
    };
    let before = rows_read().await;

    let digits = (0..10).map(|digit| format!("SELECT {digit} AS n")).collect::<Vec<_>>().join(" UNION ");
    let query = format!(
        "SELECT CONCAT(a.n, b.n, c.n, d.n) AS user_id, 'teapot' AS product_id, 1 AS quantity \
         FROM ({digits}) a, ({digits}) b, ({digits}) c, ({digits}) d WHERE a.n < {}",
        STORED / 1000
    );
    shop.run(&["import", "--from", &shop.db.url, "--query", &query]).await.ok();

    let read = rows_read().await - before;
    assert!(read < 3 * STORED, "{read} rows were read");
    assert_eq!(shop.db.count("cartback_items").await, STORED);

    // This reloads the statistics, which say that the tables are empty.
    shop.db.run("FLUSH TABLES cartback_carts, cartback_items").await;
    let before = rows_read().await;
    assert!(shop.run(&["purge", "--idle-for=0s", "--prefix=000"]).await.ok().starts_with("Carts deleted: 10."));
    let read = rows_read().await - before;
    assert!(read < STORED / 2, "{read} rows were read to delete 10 carts");

    // Every cart then counts as active during the product change, which looks up its lines.
    shop.db.run("UPDATE cartback_carts SET updated_at = UTC_TIMESTAMP(6) + INTERVAL 1 HOUR").await;
    let before = rows_read().await;
    shop.send_text("POST /v1/admin/products", json!({"replace": {"lamp": null}}).to_string()).await.ok();
    let read = rows_read().await - before;
    assert!((2 * STORED..8 * STORED).contains(&read), "{read} rows were read to look for a product");
}
