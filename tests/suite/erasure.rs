//! An erased or purged cart stays gone, and what its user does next stays. `payments/erasure.rs` has its checkouts.

use futures_util::future::join_all;
use serde_json::Value;

use crate::support::steps::{APPEND, LOCK_ROWS};
use crate::support::{Held, Proxy, Shop, eventually, insist};

/// The two ways to delete a cart.
#[derive(Clone, Copy, Debug)]
enum Deletion {
    Erase,
    Purge,
}

impl Deletion {
    const BOTH: [Self; 2] = [Self::Erase, Self::Purge];

    async fn delete(self, shop: &Shop, user: &str) {
        match self {
            Self::Erase => drop(shop.erase(user).await.ok()),
            Self::Purge => {
                shop.make_old().await;
                let report = shop.run(&["purge", "--idle-for=90d", "--prefix", user]).await.ok();
                assert!(report.starts_with("Carts deleted: 1."), "{report}");
            }
        }
    }
}

async fn erase_and_flush(shop: &Shop) {
    shop.erase("ada").await.ok();
    shop.flush().await.ok();
    assert_eq!(shop.db.count("cartback_carts").await, 0);
}

async fn assert_stays_erased(shop: &Shop) {
    shop.assert_erased("ada").await;
    assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
}

#[tokio::test]
async fn the_row_goes_at_once_and_flushers_trim_the_entries_by_themselves() {
    let shop = Shop::open(&["--flush-interval=100ms"]).await;
    shop.set("visitor", "secret", 1).await.ok();
    shop.sync("visitor").await.ok();

    shop.erase("visitor").await.ok();

    assert_eq!(shop.db.count("cartback_carts").await, 0);
    assert_eq!(shop.cart("visitor").await.version(), 0);
    eventually("the journal is trimmed", async || shop.db.count("cartback_journal").await == 0).await;
    assert_eq!(shop.db.tables_with("visitor").await, [""; 0]);
}

#[tokio::test]
async fn a_write_that_follows_an_erasure_stays_however_busy_the_empty_cart_was() {
    let shop = Shop::open(&["--flush-interval=100ms"]).await;
    for (number, route) in ["/checkout", "/sync"].repeat(5).into_iter().enumerate() {
        let user = &format!("user{number}");
        shop.set(user, "secret", 1).await.ok();
        shop.erase(user).await.ok();
        let repeat_until_unknown = async |_| {
            while insist(async || shop.cart(user).await).await.version() != 0 {
                shop.on_cart("POST", user, route, Value::Null).await;
            }
        };
        join_all((0..4).map(repeat_until_unknown)).await;

        insist(async || shop.keyed("once").add(user, "mug", 1).await).await.ok();

        assert_eq!(insist(async || shop.sync(user).await).await.lines(), "mug=1", "{user}, after {route}");
    }
    shop.reload().await;
    assert_eq!(shop.db.count("cartback_items WHERE product_id = 'mug'").await, 10);
}

under_every_ack! {
    async fn a_deleted_cart_starts_again_at_a_later_version(shop) {
        for deletion in Deletion::BOTH {
            let before = shop.set("ada", "secret", 1).await.version();
            deletion.delete(&shop, "ada").await;
            assert_eq!(shop.sync("ada").await.version(), 0, "{deletion:?}");
            shop.check_out("ada").await.problem(409, "cart_empty");
            assert_eq!(shop.db.count("cartback_carts").await, 0, "{deletion:?}");

            assert!(shop.add("ada", "mug", 1).await.version() > before, "{deletion:?}");

            shop.if_match(before).empty("ada").await.problem(412, "version_mismatch");
            shop.assert_lasting("ada", "mug=1").await;
        }
    }
}

#[tokio::test]
async fn a_checkout_that_saw_the_cart_before_its_erasure_finds_it_empty() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "secret", 1).await.ok();
    let mut lock = mysql.hold_request("FOR UPDATE");

    let (checkout, ()) = tokio::join!(slow.check_out("ada"), async {
        lock.reached().await;
        erase_and_flush(&shop).await;
        shop.cart("ada").await.ok();
        // A write makes the instance catch up with the fence.
        slow.set("bo", "teapot", 1).await.ok();
        lock.release();
    });

    checkout.problem(409, "cart_empty");
    assert_stays_erased(&shop).await;
}

#[tokio::test]
async fn an_earlier_entry_in_the_journal_does_not_bring_the_cart_back() {
    let shop = Shop::open(&["--no-flush"]).await;
    shop.set("ada", "secret", 1).await.ok();
    shop.erase("ada").await.ok();
    assert!(shop.db.count("cartback_journal").await > 0);

    shop.redis.wipe().await;

    assert_stays_erased(&shop).await;
}

#[tokio::test]
async fn a_flush_from_before_the_erasure_stores_nothing() {
    for step in [LOCK_ROWS, "INSERT INTO cartback_carts"] {
        let shop = Shop::open(&["--no-flush"]).await;
        let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
        shop.set("ada", "secret", 1).await.ok();
        shop.set("bo", "teapot", 1).await.ok();
        let mut flush = mysql.hold_request(step);

        let (flushed, ()) = tokio::join!(slow.flush(), async {
            flush.reached().await;
            shop.erase("ada").await.ok();
            flush.release();
        });

        flushed.ok();
        assert_eq!(shop.db.lines("bo").await, "teapot=1", "{step}");
        assert_stays_erased(&shop).await;
    }
}

#[tokio::test]
async fn an_append_from_before_the_erasure_does_not_bring_the_cart_back() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    let mut append = mysql.hold_request(APPEND);

    tokio::join!(slow.set("ada", "secret", 1), async {
        append.reached().await;
        erase_and_flush(&shop).await;
        append.release();
    });

    shop.redis.wipe().await;
    assert_stays_erased(&shop).await;
}

#[tokio::test]
async fn an_erasure_costs_the_write_of_another_cart_no_503() {
    let shop = Shop::open(&["--no-flush"]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    let mut append = mysql.hold_request(APPEND);

    let (written, ()) = tokio::join!(slow.add("bo", "teapot", 1), async {
        append.reached().await;
        shop.erase("ada").await.ok();
        shop.flush().await.ok();
        append.release();
    });

    written.ok();
    shop.assert_lasting("bo", "teapot=1").await;
}

#[tokio::test]
async fn a_dirty_cart_from_a_redis_that_missed_the_erasure_is_dropped() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    shop.set("ada", "secret", 1).await.ok();
    shop.redis.run(0, "SAVE").await;
    erase_and_flush(&shop).await;

    shop.redis.nodes[0].restart().await.unwrap();

    assert_stays_erased(&shop).await;
}

#[tokio::test]
async fn resync_skips_a_clean_cart_from_a_redis_that_missed_the_erasure() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    shop.set("ada", "secret", 1).await.ok();
    shop.flush().await.ok();
    shop.redis.run(0, "SAVE").await;
    erase_and_flush(&shop).await;
    shop.redis.nodes[0].restart().await.unwrap();

    shop.run(&["resync"]).await.ok();

    assert_stays_erased(&shop).await;
}

#[tokio::test]
async fn a_redis_that_saw_the_erasure_keeps_its_dirty_carts() {
    let mut shop = Shop::on_stock_redis(&["--ack=redis", "--no-flush"]).await;
    erase_and_flush(&shop).await;
    shop.set("ada", "mug", 1).await.ok();
    shop.set("bo", "teapot", 1).await.ok();
    shop.redis.run(0, "SAVE").await;

    shop.redis.nodes[0].restart().await.unwrap();

    shop.assert_lasting("bo", "teapot=1").await;
    shop.assert_lasting("ada", "mug=1").await;
}

/// Kills an instance in the middle of merging `guest` into `ada`, at the call that gives `ada` the guest's teapot.
async fn shop_with_a_merge_cut_off(hold: fn(&Proxy, &str) -> Held) -> Shop {
    let shop = Shop::on_stock_redis(&["--no-flush"]).await;
    let (mut victim, redis) = shop.behind_redis_proxy(&["--no-flush"]).await;
    shop.set("ada", "mug", 1).await.ok();
    shop.set("guest", "teapot", 1).await.ok();
    let api = victim.api.clone();
    let mut absorb = hold(&redis, "teapot");

    tokio::join!(api.merge("ada", "guest", "sum"), async {
        absorb.reached().await;
        victim.process.kill();
    });
    shop
}

#[tokio::test]
async fn purging_the_guest_of_a_cut_off_merge_does_not_refill_its_deleted_target() {
    for deletion in Deletion::BOTH {
        let shop = shop_with_a_merge_cut_off(Proxy::hold_reply).await;
        assert_eq!(shop.sync("ada").await.lines(), "mug=1 teapot=1");
        deletion.delete(&shop, "ada").await;
        shop.make_old().await;

        shop.run(&["purge", "--idle-for=90d", "--prefix=guest"]).await.ok();

        assert_eq!(shop.cart("ada").await.lines(), "", "{deletion:?}");
        shop.assert_erased("ada").await;
        shop.assert_lasting("guest", "").await;
    }
}

#[tokio::test]
async fn a_merge_that_its_target_had_not_taken_when_it_was_deleted_leaves_the_lines_with_the_guest() {
    for deletion in Deletion::BOTH {
        let shop = shop_with_a_merge_cut_off(Proxy::hold_request).await;
        deletion.delete(&shop, "ada").await;
        shop.reload().await;

        assert_eq!(shop.add("guest", "tea", 1).await.lines(), "teapot=1 tea=1", "{deletion:?}");

        shop.assert_erased("ada").await;
        assert_eq!(shop.merge("ada", "guest", "sum").await.lines(), "teapot=1 tea=1", "{deletion:?}");
    }
}

#[tokio::test]
async fn a_second_import_skips_a_user_who_was_deleted_since_the_first() {
    for deletion in Deletion::BOTH {
        let shop = Shop::open(&[]).await;
        let import = ["import", "--from", &shop.db.url, "--query", "SELECT 'ada', 'secret', 1"];
        assert!(shop.run(&import).await.ok().starts_with("Carts imported: 1,"));
        deletion.delete(&shop, "ada").await;
        shop.reload().await;

        let report = shop.run(&import).await.ok();

        assert!(report.starts_with("Carts imported: 0,"), "{deletion:?}: {report}");
        assert_stays_erased(&shop).await;
    }
}

#[tokio::test]
async fn a_tombstone_goes_after_30_days() {
    let shop = Shop::open(&["--no-flush"]).await;
    for (user, days) in [("earlier", 2), ("later", 29)] {
        shop.set(user, "teapot", 1).await.ok();
        shop.erase(user).await.ok();
        shop.db.run(&format!("UPDATE cartback_tombstones SET erased_at = erased_at - INTERVAL {days} DAY")).await;
    }

    let _flusher = shop.another_instance(&["--flush-interval=100ms"]).await;

    eventually("one is gone", async || shop.db.count("cartback_tombstones").await < 2).await;
    assert_eq!(shop.db.count("cartback_tombstones WHERE erased_at > UTC_TIMESTAMP() - INTERVAL 30 DAY").await, 1);
    assert_eq!(shop.add("earlier", "mug", 1).await.lines(), "mug=1");
    shop.assert_lasting("earlier", "mug=1").await;
}
