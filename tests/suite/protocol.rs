//! The rules for loads and flushes, each shown by the trace that would lose a write without it.

use crate::support::steps::{COMMIT, INSERT_CARTS, LOAD, LOCK_CART, LOCK_ROWS};
use crate::support::{Proxy, Redis, Shop, insist};

#[tokio::test]
async fn a_stalled_load_cannot_install_an_old_cart() {
    let shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.reload().await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    let mut load = mysql.hold_reply(LOAD);

    let (read, ()) = tokio::join!(slow.cart("ada"), async {
        load.reached().await;
        shop.set("ada", "teapot", 2).await.ok();
        shop.flush().await.ok();
        shop.redis.expire("ada").await;
        load.release();
    });

    assert_eq!(read.lines(), "teapot=2");
}

#[tokio::test]
async fn a_lease_from_an_old_snapshot_is_void() {
    let mut shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.reload().await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    let mut load = mysql.hold_reply(LOAD);

    tokio::join!(slow.cart("ada"), async {
        load.reached().await;
        shop.redis.run(0, "SAVE").await;
        shop.set("ada", "teapot", 2).await.ok();
        shop.flush().await.ok();
        shop.redis.nodes[0].restart().await.unwrap();
        load.release();
    });

    assert_eq!(shop.cart("ada").await.lines(), "teapot=2");
}

#[tokio::test]
async fn a_dirty_cart_has_no_ttl() {
    let shop = Shop::open(&[]).await;
    for quantity in 1..=2 {
        shop.set("ada", "teapot", quantity).await.ok();
        assert_eq!(shop.redis.ttl("ada").await, Some(-1));
        shop.cart("ada").await.ok();
        assert_eq!(shop.redis.ttl("ada").await, Some(-1));
        shop.flush().await.ok();
        assert!(shop.redis.ttl("ada").await > Some(0));
    }
}

#[tokio::test]
async fn a_write_that_lands_during_a_flush_stays_dirty() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    let mut commit = mysql.hold_request(COMMIT);

    tokio::join!(slow.flush(), async {
        commit.reached().await;
        shop.set("ada", "teapot", 2).await.ok();
        commit.release();
    });

    assert_eq!(shop.redis.ttl("ada").await, Some(-1));
    shop.assert_lasting("ada", "teapot=2").await;
}

#[tokio::test]
async fn a_stalled_flush_cannot_overwrite_a_newer_one() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "removed", 1).await.ok();
    let mut flush = mysql.hold_request(LOCK_ROWS);

    tokio::join!(slow.flush(), async {
        flush.reached().await;
        shop.remove("ada", "removed").await.ok();
        shop.set("ada", "added", 1).await.ok();
        shop.flush().await.ok();
        flush.release();
    });

    assert_eq!(shop.db.lines("ada").await, "added=1");
}

#[tokio::test]
async fn two_flushes_that_both_find_no_row_keep_the_newer_cart() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    let mut insert = mysql.hold_request(INSERT_CARTS);

    let (flushed, ()) = tokio::join!(slow.flush(), async {
        insert.reached().await;
        shop.set("ada", "teapot", 2).await.ok();
        shop.flush().await.ok();
        insert.release();
    });

    flushed.ok();
    assert_eq!(shop.db.lines("ada").await, "teapot=2");
}

#[tokio::test]
async fn a_write_to_a_deposed_redis_is_dropped_though_its_stamp_is_later() {
    let shop = Shop::on_stock_redis(&[]).await;
    let other_primary = Redis::standalone("").await;
    let (other, mysql) = shop.behind_mysql_proxy(&["--ack=redis", "--redis-url", &other_primary.url]).await;
    insist(async || other.cart("ada").await).await.ok();
    // Without MySQL it cannot find out that its Redis is deposed.
    mysql.cut();
    insist(async || shop.keyed("once").add("ada", "teapot", 1).await).await.ok();
    assert_eq!(other.add("ada", "mug", 1).await.lines(), "mug=1");

    mysql.restore();
    insist(async || other.flush().await).await.ok();

    assert_eq!(shop.db.lines("ada").await, "teapot=1");
}

#[tokio::test]
async fn a_checkout_does_not_sell_the_cart_that_it_read_before_a_recovery() {
    let shop = Shop::open(&["--ack=redis"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "wiped", 1).await.ok();
    let mut lock = mysql.hold_request(LOCK_CART);

    let (checkout, ()) = tokio::join!(slow.check_out("ada"), async {
        lock.reached().await;
        shop.redis.wipe().await;
        // From this write on, the instance knows the new revision.
        slow.set("ada", "teapot", 1).await.ok();
        lock.release();
    });

    assert_eq!(checkout.lines(), "teapot=1");
}

#[tokio::test]
async fn a_write_that_changes_nothing_on_an_outdated_copy_is_not_acknowledged() {
    let shop = Shop::on_stock_redis(&[]).await;
    let other_primary = Redis::standalone("").await;
    let redis = Proxy::to(other_primary.nodes[0].port).await;
    let other = shop.another_instance(&["--redis-url", &redis.redis_url()]).await;
    insist(async || other.cart("ada").await).await.ok();
    let mut removal = redis.hold_reply(":cart:ada");

    let (removed, ()) = tokio::join!(insist(async || other.remove("ada", "teapot").await), async {
        removal.reached().await;
        insist(async || shop.keyed("teapot").add("ada", "teapot", 1).await).await.ok();
        removal.release();
    });

    removed.ok();
    insist(async || shop.sync("ada").await).await.ok();
    assert_eq!(shop.db.lines("ada").await, "");
}

#[tokio::test]
async fn a_refusal_that_rests_on_an_outdated_cart_does_not_stand() {
    let shop = Shop::on_stock_redis(&[]).await;
    let other_primary = Redis::standalone("").await;
    let redis = Proxy::to(other_primary.nodes[0].port).await;
    let other = shop.another_instance(&["--redis-url", &redis.redis_url()]).await;
    for user in ["writer", "buyer"] {
        insist(async || other.cart(user).await).await.ok();
        let mut empty_cart = redis.hold_reply(&format!(":cart:{user}"));
        let needs_a_cart = async || match user {
            "writer" => other.with("if-match", "*").set(user, "mug", 1).await,
            _ => other.check_out(user).await,
        };

        let (reply, ()) = tokio::join!(insist(needs_a_cart), async {
            empty_cart.reached().await;
            insist(async || shop.keyed("teapot").add(user, "teapot", 1).await).await.ok();
            empty_cart.release();
        });

        assert!(reply.lines().starts_with("teapot=1"), "{user}");
    }
}

#[tokio::test]
async fn a_merge_that_saw_an_outdated_empty_guest_is_not_acknowledged() {
    let shop = Shop::on_stock_redis(&[]).await;
    let other_primary = Redis::standalone("").await;
    let redis = Proxy::to(other_primary.nodes[0].port).await;
    let other = shop.another_instance(&["--redis-url", &redis.redis_url()]).await;
    let login = other.keyed("login");
    let mut rehearsal = redis.hold_request(":cart:ada");

    let (merged, ()) = tokio::join!(login.merge("ada", "guest", "sum"), async {
        rehearsal.reached().await;
        insist(async || shop.keyed("teapot").add("guest", "teapot", 1).await).await.ok();
        rehearsal.release();
    });

    merged.problem(503, "unavailable");
    assert_eq!(insist(async || login.merge("ada", "guest", "sum").await).await.lines(), "teapot=1");
}

#[tokio::test]
async fn carts_from_an_old_snapshot_are_not_served() {
    let mut shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    shop.set("clean", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.set("dirty", "teapot", 1).await.ok();
    shop.set("unflushed", "teapot", 1).await.ok();
    shop.redis.run(0, "SAVE").await;
    for user in ["clean", "dirty"] {
        shop.set(user, "teapot", 2).await.ok();
        shop.sync(user).await.ok();
    }

    shop.redis.nodes[0].restart().await.unwrap();

    assert_eq!(shop.cart("clean").await.lines(), "teapot=2");
    assert_eq!(shop.add("dirty", "teapot", 1).await.lines(), "teapot=3");
    assert_eq!(shop.cart("unflushed").await.lines(), "teapot=1");
}

#[tokio::test]
async fn a_copy_that_matches_an_old_snapshot_is_not_served() {
    let mut shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    let other = shop.another_instance(&["--ack=redis"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.redis.run(0, "SAVE").await;
    other.set("ada", "teapot", 2).await.ok();
    other.sync("ada").await.ok();

    shop.redis.nodes[0].restart().await.unwrap();

    assert_eq!(shop.cart("ada").await.lines(), "teapot=2");
}

#[tokio::test]
async fn a_copy_that_matches_a_demoted_primary_is_not_served() {
    let shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    let new_primary = Proxy::to(shop.redis.nodes[0].port).await;
    new_primary.hang();
    shop.set("ada", "teapot", 1).await.ok();

    // Until it has synced, it keeps its carts and its replication id.
    shop.redis.run(0, &format!("REPLICAOF 127.0.0.1 {}", new_primary.port)).await;

    assert_eq!(shop.cart("ada").await.status, 503);
}

#[tokio::test]
async fn a_commit_that_a_reloaded_cart_would_hide_is_refused() {
    let shop = Shop::open(&["--ack=mysql"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--ack=mysql"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    let mut commit = mysql.hold_request(COMMIT);

    let (written, ()) = tokio::join!(slow.set("ada", "teapot", 2), async {
        commit.reached().await;
        shop.redis.wipe().await;
        assert_eq!(shop.cart("ada").await.lines(), "teapot=1");
        commit.release();
    });

    written.problem(503, "unavailable");
    shop.assert_lasting("ada", "teapot=1").await;
}

#[tokio::test]
async fn a_commit_that_reads_would_not_show_is_not_acknowledged() {
    let shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--ack=mysql"]).await;
    shop.cart("ada").await.ok();
    let mut commit = mysql.hold_request(COMMIT);

    let (written, ()) = tokio::join!(slow.set("ada", "teapot", 1), async {
        commit.reached().await;
        shop.redis.wipe().await;
        shop.set("ada", "mug", 1).await.ok();
        commit.release();
    });

    written.problem(503, "unavailable");
}

#[tokio::test]
async fn ordered_lines_stay_gone_despite_reads_and_a_stalled_flush() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "teapot", 2).await.ok();
    let checkout = shop.check_out("ada").await.checkout_id();
    shop.set("ada", "mug", 1).await.ok();
    let mut flush = mysql.hold_request(LOCK_ROWS);

    tokio::join!(slow.flush(), async {
        flush.reached().await;
        let reads = futures_util::future::join_all((0..20).map(|_| shop.cart("ada")));
        tokio::join!(shop.complete("ada", &checkout, "order"), reads).0.ok();
        flush.release();
    });

    shop.assert_lasting("ada", "mug=1").await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_sent_again() {
    let shop = Shop::on_stock_redis(&["--ack=redis"]).await;
    let (api, redis) = shop.behind_redis_proxy(&["--ack=redis"]).await;
    api.add("ada", "teapot", 1).await.ok();
    let mut reply = redis.hold_reply(":teapot");

    let (added, ()) = tokio::join!(api.add("ada", "teapot", 1), async move { reply.reached().await });

    added.problem(503, "unavailable");
    assert_eq!(api.cart("ada").await.lines(), "teapot=2");
}

#[tokio::test]
async fn a_cart_that_was_only_read_expires_on_the_replica_too() {
    let shop = Shop::on(Redis::with_replica("").await, &[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.reload().await;

    shop.cart("ada").await.ok();

    shop.redis.replicate().await;
    let (_, key) = shop.redis.find_cart("ada").await.unwrap();
    assert!(shop.redis.get::<i64>(1, &format!("PTTL {key}")).await > 0);
}
