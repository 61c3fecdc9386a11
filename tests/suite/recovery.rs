//! Seals and their recovery: each rule shown by the trace that would lose a write without it.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use crate::support::steps::{
    BEGIN_GENERATION, LIST_JOURNAL, READ_JOURNAL, REBUILD, RECORD_RECOVERY, SEAL, STAMPS, TAKE_RECOVERY_LEASE,
};
use crate::support::{Api, Held, Proxy, Shop, eventually, insist};

/// The tables have one teapot for `ada`, and the journal has two.
async fn shop_with_a_journaled_write() -> Shop {
    let shop = Shop::on_stock_redis(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.set("ada", "teapot", 2).await.ok();
    shop
}

async fn assert_recovered(shop: &Shop, cause: &str) {
    assert_eq!(shop.cart("ada").await.lines(), "teapot=2");
    eventually(cause, async || shop.status().await["last_recovery"]["cause"] == cause).await;
    // The first start is a recovery too.
    eventually("it is timed", async || shop.metric("recovery_duration_seconds_count").await == 2.0).await;
    let recoveries = shop.metric(&format!("recoveries_total{{cause=\"{cause}\"}}")).await;
    assert_eq!(recoveries, if cause == "empty" { 2.0 } else { 1.0 });
}

#[tokio::test]
async fn a_wiped_redis_is_rebuilt_from_the_journal_and_the_tables_are_left_alone() {
    let shop = shop_with_a_journaled_write().await;
    shop.redis.wipe().await;
    assert_recovered(&shop, "empty").await;
    assert_eq!(shop.db.lines("ada").await, "teapot=1");
    assert_eq!(shop.redis.ttl("ada").await, Some(-1));
}

#[tokio::test]
async fn the_seal_of_an_old_snapshot_is_void() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.redis.run(0, "SAVE").await;
    shop.set("ada", "teapot", 2).await.ok();

    shop.redis.nodes[0].restart().await.unwrap();

    assert_recovered(&shop, "restarted").await;
}

#[tokio::test]
async fn an_old_entry_does_not_let_a_snapshots_cart_past_the_tables() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    let storing = shop.another_instance(&["--ack=mysql", "--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.set("bo", "secret", 1).await.ok();
    shop.redis.run(0, "SAVE").await;
    storing.set("ada", "teapot", 2).await.ok();
    shop.erase("bo").await.ok();
    assert_eq!(shop.db.count("cartback_journal").await, 2);

    shop.redis.nodes[0].restart().await.unwrap();

    assert_eq!(insist(async || shop.cart("ada").await).await.lines(), "teapot=2");
    assert_eq!(shop.cart("bo").await.lines(), "");
}

#[tokio::test]
async fn an_evicted_dirty_cart_breaks_the_seal() {
    let shop = shop_with_a_journaled_write().await;
    assert_eq!(shop.redis.evict("*:cart:ada").await, 1);
    assert_recovered(&shop, "evicted").await;
}

#[tokio::test]
async fn an_evicted_dirty_set_takes_the_seal_with_it() {
    let shop = shop_with_a_journaled_write().await;
    assert!(shop.redis.evict("*:dirty").await > 0);
    shop.redis.evict("*:cart:ada").await;
    assert_recovered(&shop, "empty").await;
}

#[tokio::test]
async fn a_cart_that_is_written_after_its_mark_was_evicted_is_still_stored() {
    let shop = shop_with_a_journaled_write().await;
    shop.redis.evict("*:dirty").await;

    insist(async || shop.set("ada", "teapot", 3).await).await.ok();

    shop.assert_lasting("ada", "teapot=3").await;
}

#[tokio::test]
async fn a_cart_that_outlived_a_restart_and_is_evicted_during_its_flush_hides_no_later_write() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    let trusting = shop.another_instance(&["--ack=redis", "--no-flush"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    trusting.set("ada", "teapot", 1).await.ok();
    shop.redis.run(0, "SAVE").await;
    shop.redis.nodes[0].restart().await.unwrap();
    insist(async || slow.cart("bo").await).await.ok();
    let mut flush = mysql.hold_request("INSERT INTO cartback_carts");

    tokio::join!(slow.flush(), async {
        flush.reached().await;
        assert_eq!(shop.redis.evict("*:cart:ada").await, 1);
        insist(async || shop.keyed("once").add("ada", "mug", 1).await).await.ok();
        flush.release();
    });

    shop.assert_lasting("ada", "mug=1").await;
}

#[tokio::test]
async fn no_cart_is_loaded_until_redis_is_rebuilt() {
    let mut shop = shop_with_a_journaled_write().await;
    shop.instance.process.kill();
    let (_recovering, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    let (reader, redis) = shop.behind_redis_proxy(&["--no-flush"]).await;
    redis.cut();
    let mut reading = mysql.hold_request(READ_JOURNAL);
    shop.redis.wipe().await;
    reading.reached().await;
    redis.restore();

    let (read, ()) = tokio::join!(insist(async || reader.cart("ada").await), async {
        // Enough looks at a seal for a read that did not wait to be over.
        redis.wait_for("{0}:dirty", 10).await;
        reading.release();
    });

    assert_eq!(read.lines(), "teapot=2");
}

#[tokio::test]
async fn a_stalled_recovery_cannot_seal_after_another_wipe() {
    let mut shop = shop_with_a_journaled_write().await;
    shop.instance.process.kill();
    let (stalled, redis) = shop.behind_redis_proxy(&["--no-flush"]).await;
    let (other, others_redis) = shop.behind_redis_proxy(&["--no-flush"]).await;
    others_redis.cut();
    let mut seal = redis.hold_request(SEAL);
    shop.redis.wipe().await;

    let (read, ()) = tokio::join!(insist(async || stalled.cart("ada").await), async {
        seal.reached().await;
        shop.redis.wipe().await;
        others_redis.restore();
        insist(async || other.set("ada", "teapot", 3).await).await.ok();
        others_redis.cut();
        shop.redis.wipe().await;
        seal.release();
    });

    assert_eq!(read.lines(), "teapot=3");
}

#[tokio::test]
async fn a_stalled_rebuild_cannot_overwrite_what_came_after_it() {
    let mut shop = shop_with_a_journaled_write().await;
    shop.set("bo", "teapot", 1).await.ok();
    shop.instance.process.kill();
    let (stalled, redis) = shop.behind_redis_proxy(&["--no-flush"]).await;
    let (other, others_redis) = shop.behind_redis_proxy(&["--ack=redis", "--no-flush"]).await;
    others_redis.cut();
    let mut rebuild = redis.hold_request(":cart:bo");
    shop.redis.wipe().await;

    tokio::join!(stalled.cart("ada"), async {
        rebuild.reached().await;
        shop.redis.wipe().await;
        others_redis.restore();
        insist(async || other.erase("ada").await).await.ok();
        // Only Redis has this write, so no later recovery could bring it back.
        other.set("bo", "teapot", 2).await.ok();
        rebuild.release();
    });

    shop.instance.restart().await;
    shop.assert_lasting("bo", "teapot=2").await;
    shop.assert_erased("ada").await;
}

#[tokio::test]
async fn a_trim_in_the_middle_of_a_recovery_hides_no_write() {
    for step in [LIST_JOURNAL, STAMPS, READ_JOURNAL] {
        let mut shop = shop_with_a_journaled_write().await;
        shop.set("ada", "teapot", 3).await.ok();
        shop.instance.process.kill();
        let (recovering, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
        // The lock keeps the trimmer from storing the cart until the recovery is under way.
        let lock = shop.db.lock("cartback_carts", "ada").await;
        let (_trimmer, trimmers_redis) = shop.behind_redis_proxy(&["--flush-interval=50ms"]).await;
        trimmers_redis.cut();
        let mut held = mysql.hold_reply(step);
        shop.redis.wipe().await;

        let (read, ()) = tokio::join!(insist(async || recovering.cart("ada").await), async {
            held.reached().await;
            lock.disconnect().await.unwrap();
            eventually("the journal is trimmed", async || shop.db.count("cartback_journal").await == 0).await;
            held.release();
        });

        assert_eq!(read.lines(), "teapot=3", "{step}");
    }
}

/// The next instance to start has to take the recovery over, unless it had not begun or had ended.
async fn killed_recovery_is_finished(hold: fn(&Proxy, &str) -> Held, step: &str, cause: &str) {
    let mut shop = shop_with_a_journaled_write().await;
    shop.instance.process.kill();
    let (mut victim, redis, mysql) = shop.behind_proxies(&["--no-flush"]).await;
    let mut held = hold(if [TAKE_RECOVERY_LEASE, REBUILD, SEAL].contains(&step) { &redis } else { &mysql }, step);
    shop.redis.wipe().await;
    held.reached().await;

    victim.process.kill();
    drop(held);
    shop.instance.restart().await;

    assert_eq!(shop.cart("ada").await.lines(), "teapot=2", "{step}");
    assert_eq!(shop.status().await["last_recovery"]["cause"], cause, "{step}");
}

#[tokio::test]
async fn a_recovery_killed_at_any_step_is_finished_by_another() {
    tokio::join!(
        killed_recovery_is_finished(Proxy::hold_request, TAKE_RECOVERY_LEASE, "empty"),
        killed_recovery_is_finished(Proxy::hold_reply, TAKE_RECOVERY_LEASE, "interrupted"),
        killed_recovery_is_finished(Proxy::hold_reply, BEGIN_GENERATION, "interrupted"),
        killed_recovery_is_finished(Proxy::hold_request, READ_JOURNAL, "interrupted"),
        killed_recovery_is_finished(Proxy::hold_reply, REBUILD, "interrupted"),
        killed_recovery_is_finished(Proxy::hold_request, SEAL, "interrupted"),
        killed_recovery_is_finished(Proxy::hold_request, RECORD_RECOVERY, "empty"),
    );
}

/// Gives `user0` up to `user<count>` a cart of 100 KB that does not compress well.
async fn write_large_carts(api: &Api, count: usize) {
    let random_cart = || {
        let note = || Alphanumeric.sample_string(&mut rand::rng(), 2000);
        let item = |line| json!({"product_id": line, "quantity": 1, "metadata": {"note": note()}});
        json!({"items": (0..50).map(item).collect::<Vec<_>>()})
    };
    let write = async |user| {
        // This is slow. On the test's thread it would stall open connections until cartback closed them.
        let cart = tokio::task::spawn_blocking(random_cart).await.unwrap();
        insist(async || api.minimal().replace(&format!("user{user}"), cart.clone()).await).await.ok();
    };
    stream::iter(0..count).for_each_concurrent(20, write).await;
}

#[tokio::test]
async fn a_journal_of_large_carts_is_recovered_in_little_memory() {
    const SMALL: [&str; 3] = ["--no-flush", "--threads=1", "--copies-mb=1"];
    let mut shop = Shop::on_stock_redis(&SMALL).await;
    let idle_memory = shop.instance.peak_memory();
    // Behind a slow MySQL, many carts share each row.
    let (writer, mysql) = shop.behind_mysql_proxy(&SMALL).await;
    mysql.delay(Duration::from_millis(20));
    write_large_carts(&writer, 200).await;
    drop(writer);
    // An entry may be in the journal any number of times, and copying is quicker than writing.
    let columns = "SELECT GROUP_CONCAT(column_name) FROM information_schema.columns \
        WHERE table_schema = DATABASE() AND table_name = 'cartback_journal' AND column_name <> 'id'";
    let columns: String = shop.db.value(columns).await;
    while shop.db.value::<u64>("SELECT SUM(LENGTH(entries)) FROM cartback_journal").await < 100_000_000 {
        shop.db.run(&format!("INSERT INTO cartback_journal ({columns}) SELECT {columns} FROM cartback_journal")).await;
    }

    shop.redis.wipe().await;

    assert_eq!(insist(async || shop.cart("user0").await).await.pairs().len(), 50);
    let growth = shop.instance.peak_memory() - idle_memory;
    assert!(growth < 50.0, "it grew by {growth} MB");
    shop.instance.process.kill();
    shop.run(&["flush"]).await.ok();
    assert_eq!(shop.db.count("cartback_items").await, 200 * 50);
}

#[tokio::test]
async fn a_redis_with_no_room_for_the_journaled_carts_is_recovered_all_the_same() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    write_large_carts(&shop, 60).await;
    shop.instance.process.kill();
    shop.redis.wipe().await;
    shop.redis.run(0, "CONFIG SET maxmemory-policy volatile-lru maxmemory 5mb").await;

    shop.instance.restart().await;

    for user in (0..60).map(|user| format!("user{user}")) {
        assert_eq!(insist(async || shop.cart(&user).await).await.pairs().len(), 50, "{user}");
    }
}
