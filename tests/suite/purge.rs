//! `cartback purge`.

use futures_util::future::join_all;
use serde_json::Value;

use crate::support::steps::{COMMIT, LOCK_ROWS};
use crate::support::{Proxy, Shop};

#[tokio::test]
async fn purge_deletes_idle_carts_with_their_checkouts() {
    let shop = Shop::open(&[]).await;
    for user in ["guest_1", "guest_dirty", "guest_flushed", "guestX1", "Guest_1", "ada"] {
        shop.set(user, "teapot", 1).await.ok();
        shop.keyed("pay").check_out(user).await.ok();
    }
    shop.make_old().await;
    shop.set("guest_flushed", "teapot", 2).await.ok();
    shop.flush().await.ok();
    shop.set("guest_dirty", "teapot", 2).await.ok();

    let purge = ["purge", "--idle-for", "90d", "--prefix", "guest_", "--dry-run"];
    assert!(
        shop.run(&purge)
            .await
            .ok()
            .starts_with("Carts that would be deleted: 1. Kept because they changed meanwhile: 1.")
    );
    assert_eq!(shop.db.count("cartback_carts").await, 6);
    assert!(shop.run(&purge[..5]).await.ok().starts_with("Carts deleted: 1."));
    assert_eq!(shop.cart("guest_1").await.version(), 0);
    assert!(shop.run(&purge[..3]).await.ok().starts_with("Carts deleted: 3."));

    for table in ["carts", "items", "checkouts", "checkout_items", "checkout_keys"] {
        assert_eq!(shop.db.count(&format!("cartback_{table}")).await, 2, "{table}");
    }
    shop.assert_lasting("guest_dirty", "teapot=2").await;
    assert_eq!(shop.add("ada", "mug", 1).await.lines(), "mug=1");
    shop.assert_lasting("ada", "mug=1").await;
}

#[tokio::test]
async fn a_write_during_a_purge_starts_a_new_cart() {
    let shop = Shop::open(&[]).await;
    let mysql = Proxy::to(shop.db.port).await;
    let purge = ["purge", "--idle-for=90d", "--prefix=ada", "--mysql-url", &shop.db.url_through(mysql.port)];
    shop.set("ada", "teapot", 1).await.ok();
    for step in [LOCK_ROWS, COMMIT] {
        shop.make_old().await;
        let mut delete = mysql.hold_request(step);

        let (purged, ()) = tokio::join!(shop.run(&purge), async {
            delete.reached().await;
            assert_eq!(shop.add("ada", "mug", 1).await.lines(), "mug=1", "{step}");
            delete.release();
        });

        purged.ok();
        shop.assert_lasting("ada", "mug=1").await;
    }
}

#[tokio::test]
async fn purge_finishes_though_a_flush_or_a_recovery_overtakes_it() {
    for (step, is_wiped) in [("FOR UPDATE", false), ("FOR UPDATE", true), (COMMIT, true)] {
        let shop = Shop::open(&["--no-flush"]).await;
        let mysql = Proxy::to(shop.db.port).await;
        let purge = ["purge", "--idle-for=90d", "--mysql-url", &shop.db.url_through(mysql.port)];
        shop.set("ada", "teapot", 1).await.ok();
        shop.make_old().await;
        let mut held = mysql.hold_request(step);

        let (purged, ()) = tokio::join!(shop.run(&purge), async {
            held.reached().await;
            if is_wiped {
                shop.redis.wipe().await;
            }
            shop.flush().await.ok();
            held.release();
        });

        purged.ok();
        assert_eq!(shop.db.count("cartback_carts").await, 0, "held at {step}, wiped: {is_wiped}");
        shop.assert_erased("ada").await;
    }
}

#[tokio::test]
async fn a_stalled_sync_or_checkout_does_not_bring_purged_lines_back() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    for route in ["sync", "checkout"] {
        let user = &format!("{route}-user");
        shop.set(user, "purged", 1).await.ok();
        shop.make_old().await;
        slow.cart(user).await.ok();
        let mut first_statement = mysql.hold_request(user);
        let route = format!("/{route}");

        tokio::join!(slow.on_cart("POST", user, &route, Value::Null), async {
            first_statement.reached().await;
            shop.run(&["purge", "--idle-for=90d", "--prefix", user]).await.ok();
            shop.add(user, "new", 1).await.ok();
            first_statement.release();
        });

        shop.assert_lasting(user, "new=1").await;
        assert_eq!(shop.db.count("cartback_checkout_items WHERE product_id = 'purged'").await, 0);
    }
}

#[tokio::test]
async fn purge_loses_no_write_that_races_it() {
    let shop = Shop::open(&["--flush-interval=20ms"]).await;
    shop.set_for_many(1500, "old", 1).await;
    shop.make_old().await;

    let writer = async |first: usize| {
        let mut written = Vec::new();
        for user in (first..1500).step_by(16).map(|user| format!("user{user}")) {
            written.push((shop.add(&user, "new", 1).await.lines(), user));
        }
        written
    };
    let (purged, written) = tokio::join!(shop.run(&["purge", "--idle-for=90d"]), join_all((0..8).map(writer)));

    purged.ok();
    shop.reload().await;
    let written = written.concat();
    assert_eq!(shop.db.count("cartback_carts").await, written.len() as u64);
    for (lines, user) in written {
        assert_eq!(shop.cart(&user).await.lines(), lines, "{user}");
    }
}
