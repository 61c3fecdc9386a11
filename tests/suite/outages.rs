//! What callers and operators see while a server is away, and after.

use futures_util::future::join_all;

use crate::support::steps::{COMMIT, INSERT_CARTS, LOCK_ROWS};
use crate::support::{Proxy, Redis, Shop, eventually};

#[tokio::test]
async fn without_mysql_under_redis_ack_cached_carts_work_and_nothing_expires() {
    let shop = Shop::open(&["--ack=redis", "--cache-ttl=300ms"]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&["--ack=redis", "--flush-interval=1s", "--cache-ttl=300ms"]).await;
    api.set("cold", "teapot", 1).await.ok();
    api.flush().await.ok();
    api.set("ada", "teapot", 1).await.ok();

    mysql.cut();
    api.set("ada", "teapot", 2).await.ok();
    eventually("a clean cart has expired", async || shop.redis.find_cart("cold").await.is_none()).await;
    eventually("a flush has failed", async || api.metric("flush_failures_total").await > 0.0).await;

    assert_eq!(api.add("ada", "teapot", 1).await.lines(), "teapot=3");
    for refused in [api.cart("cold").await, api.sync("ada").await, api.check_out("ada").await, api.flush().await] {
        assert!(!refused.problem(503, "unavailable").contains("127.0.0.1"));
        assert_eq!(refused.header("retry-after"), "1");
    }
    eventually("readiness names MySQL", async || api.send("GET /readyz").await.ok().body["mysql"] == "down").await;
    let unreachable = shop.db.url_through(mysql.port);
    assert!(shop.run(&["status", "--mysql-url", &unreachable]).await.ok().contains("Dirty carts    1"));

    mysql.restore();
    eventually("the flusher has stored it", async || shop.db.lines("ada").await == "teapot=3").await;
    assert_eq!(api.cart("cold").await.lines(), "teapot=1");
    eventually("the end is logged", async || api.process.log().contains("MySQL outage ended")).await;
    assert_eq!(api.process.log().matches("outage").count(), 2, "{}", api.process.log());
}

#[tokio::test]
async fn without_redis_nothing_is_served_from_mysql() {
    let mut shop = Shop::on(Redis::standalone(cartback::dev::DURABLE).await, &[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.set("ada", "teapot", 2).await.ok();

    shop.redis.nodes[0].process.kill();
    shop.cart("ada").await.problem(503, "unavailable");
    let readiness = shop.send("GET /readyz").await;
    assert_eq!((readiness.status, &readiness.body["redis"]), (503, &"down".into()));
    shop.send("GET /healthz").await.ok();

    shop.redis.nodes[0].restart().await.unwrap();
    assert_eq!(shop.add("ada", "teapot", 1).await.lines(), "teapot=3");
}

async fn the_tables_catch_up_without_the_first_primary(redis: Redis) {
    let mut shop = Shop::on(redis, &["--no-flush"]).await;
    let (_flusher, mysql) = shop.behind_mysql_proxy(&["--flush-interval=200ms"]).await;
    mysql.cut();
    shop.set_for_many(100, "teapot", 1).await;

    shop.redis.nodes[0].process.kill();
    mysql.restore();

    eventually("the journal is trimmed", async || shop.db.count("cartback_journal").await == 0).await;
    assert_eq!(shop.db.count("cartback_items").await, 100);
}

#[tokio::test]
async fn without_redis_the_tables_catch_up_from_the_journal() {
    the_tables_catch_up_without_the_first_primary(Redis::standalone("").await).await;
}

#[tokio::test]
async fn without_one_primary_of_a_cluster_the_tables_catch_up_from_the_journal() {
    the_tables_catch_up_without_the_first_primary(Redis::cluster("", false).await).await;
}

#[tokio::test]
async fn a_full_redis_refuses_writes_and_still_flushes() {
    let shop = Shop::on(Redis::standalone("appendonly yes\nappendfsync always").await, &[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.redis.run(0, "CONFIG SET maxmemory 1").await;

    shop.set("ada", "teapot", 2).await.problem(503, "unavailable");

    assert_eq!(shop.cart("ada").await.lines(), "teapot=1");
    shop.run(&["flush"]).await.ok();
    assert_eq!(shop.db.lines("ada").await, "teapot=1");
}

#[tokio::test]
async fn the_carts_of_a_killed_flusher_are_stored_by_another() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (mut doomed, mysql) = shop.behind_mysql_proxy(&["--flush-interval=200ms"]).await;
    let mut commit = mysql.hold_request(INSERT_CARTS);
    shop.set("ada", "teapot", 1).await.ok();
    commit.reached().await;
    doomed.process.kill();

    let _heir = shop.another_instance(&["--flush-interval=200ms"]).await;

    eventually("it is stored", async || shop.db.lines("ada").await == "teapot=1").await;
}

#[tokio::test]
async fn a_flusher_that_stalls_holding_rows_loses_them() {
    let shop = Shop::open(&[]).await;
    let (mut stalled, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.set("ada", "teapot", 2).await.ok();
    let mut commit = mysql.hold_request(COMMIT);
    let api = stalled.api.clone();
    tokio::spawn(async move { api.flush().await });
    commit.reached().await;
    stalled.process.signal(nix::sys::signal::Signal::SIGSTOP);

    eventually("another can store the cart", async || shop.sync("ada").await.succeeded()).await;
}

/// `ada`'s cart cannot be stored until `mend` runs.
async fn one_cart_holds_up_no_other(shop: &Shop, reason: &str, mend: impl Future) {
    shop.set_for_many(100, "teapot", 1).await;
    shop.set("ada", "teapot", 13).await.ok();

    shop.flush().await.problem(503, "unavailable");

    assert_eq!(shop.db.count("cartback_items WHERE user_id <> 'ada'").await, 100);
    let status = shop.status().await;
    assert_eq!((&status["dirty_carts"], &status["failing_carts"]), (&1.into(), &1.into()));
    assert_eq!(status["failing"][0]["user_id"], "ada");
    assert!(status["failing"][0]["reason"].as_str().unwrap().contains(reason), "{status}");
    assert_eq!(shop.run(&["flush"]).await.code, 1);
    assert_eq!(shop.db.lines("ada").await, "teapot=1");

    let _flusher = shop.another_instance(&["--flush-interval=50ms"]).await;
    mend.await;
    eventually("it is stored", async || shop.db.lines("ada").await == "teapot=13").await;
    eventually("it is no longer reported", async || shop.status().await["failing_carts"] == 0).await;
}

async fn shop_with_ada_stored() -> Shop {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop
}

#[tokio::test]
async fn a_cart_that_a_trigger_refuses_holds_up_no_other() {
    let shop = shop_with_ada_stored().await;
    shop.db.refuse_13().await;
    one_cart_holds_up_no_other(&shop, "unlucky", shop.db.accept_13()).await;
}

#[tokio::test]
async fn a_locked_cart_row_holds_up_no_other() {
    let shop = shop_with_ada_stored().await;
    let lock = shop.db.lock("cartback_carts", "ada").await;
    one_cart_holds_up_no_other(&shop, "lock", lock.disconnect()).await;
}

#[tokio::test]
async fn a_locked_line_row_holds_up_no_other() {
    let shop = shop_with_ada_stored().await;
    let lock = shop.db.lock("cartback_items", "ada").await;
    one_cart_holds_up_no_other(&shop, "lock", lock.disconnect()).await;
}

#[tokio::test]
async fn under_mysql_ack_a_refused_cart_fails_no_other_write() {
    let shop = Shop::open(&["--ack=mysql"]).await;
    shop.db.refuse_13().await;
    let replies =
        join_all((1..=30).map(async |quantity| shop.set(&format!("user{quantity}"), "teapot", quantity).await.status))
            .await;
    assert_eq!(replies, (1..=30).map(|quantity| if quantity == 13 { 503 } else { 200 }).collect::<Vec<_>>());
}

#[tokio::test]
async fn checkout_does_not_wait_for_a_stalled_flusher() {
    let shop = Shop::open(&[]).await;
    let mysql = Proxy::to(shop.db.port).await;
    let api = shop.another_instance(&["--mysql-url", &format!("{}?pool_max=1", shop.db.url_through(mysql.port))]).await;
    api.set("bo", "teapot", 1).await.ok();
    let mut flush = mysql.hold_request(LOCK_ROWS);

    let (flushed, ()) = tokio::join!(api.flush(), async {
        flush.reached().await;
        api.set("ada", "teapot", 1).await.ok();
        assert_eq!(api.check_out("ada").await.status, 201);
        flush.release();
    });

    flushed.ok();
}

#[tokio::test]
async fn a_hung_server_costs_a_503_and_no_restart() {
    let shop = Shop::on_stock_redis(&[]).await;
    for (api, proxy) in [shop.behind_redis_proxy(&[]).await, shop.behind_mysql_proxy(&[]).await] {
        api.set("ada", "teapot", 1).await.ok();
        proxy.hang();
        api.set("ada", "teapot", 2).await.problem(503, "unavailable");
        proxy.restore();
        eventually("it is back", async || api.set("ada", "teapot", 3).await.succeeded()).await;
    }
}

#[tokio::test]
async fn overload_is_shed_in_bounded_memory() {
    let shop = Shop::on_stock_redis(&[]).await;
    let (api, redis) = shop.behind_redis_proxy(&[]).await;
    redis.hang();
    let body = format!("{{\"quantity\": 1{}}}", " ".repeat(4_000_000));

    let replies = join_all((0..100).map(|_| api.send_text("PUT /v1/carts/ada/items/teapot", body.clone()))).await;

    let shed =
        replies.iter().filter(|reply| reply.status == 503 && reply.body["detail"].to_string().contains("too many"));
    assert!(shed.clone().count() > 0 && shed.clone().all(|reply| reply.header("retry-after") == "1"));
    assert!(api.metric("requests_shed_total").await >= 50.0);
    assert!(api.peak_memory() < 250.0, "{} MB", api.peak_memory());
    redis.restore();
    eventually("it is back", async || api.set("ada", "teapot", 3).await.succeeded()).await;
}
