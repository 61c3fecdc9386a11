//! `purge --checkouts-older-than`.

use serde_json::json;

use super::age_checkouts;
use crate::support::{Proxy, Shop, steps};

const PURGE: [&str; 3] = ["purge", "--checkouts-older-than", "2y"];
const OWNERS_ARE_LOCKED: &str = "cartback:lock_owners";

async fn purge(shop: &Shop, flags: &[&str]) -> String {
    shop.run(&[&PURGE, flags].concat()).await.ok()
}

#[tokio::test]
async fn an_old_checkout_goes_while_its_user_goes_on_shopping() {
    let shop = Shop::open(&[]).await;
    for product in ["coat", "hat"] {
        shop.set("ada", product, 1).await.ok();
    }
    let with_address = json!({"items": [{"product_id": "coat"}], "metadata": {"address": "Baker Street"}});
    let order = shop.keyed("pay").check_out_with("ada", with_address).await.checkout_id();
    shop.complete_by_id(&order, "order").await.ok();
    let held = shop.hold("ada", "hat").await.checkout_id();
    age_checkouts(&shop, 800).await;
    shop.set("ada", "socks", 1).await.ok();
    let recent = shop.check_out_only("ada", "socks").await.checkout_id();
    let cart = shop.add("ada", "socks", 1).await;

    let summary = "deleted: 1. Kept because they are held or in use: 1.";
    assert!(purge(&shop, &["--dry-run"]).await.starts_with(&format!("Checkouts that would be {summary}")));
    assert_eq!(shop.db.tables_with("Baker Street").await, ["cartback_checkouts"]);
    assert!(purge(&shop, &[]).await.starts_with(&format!("Checkouts {summary}")));

    assert!(shop.db.tables_with("Baker Street").await.is_empty());
    assert_eq!(shop.db.count("cartback_checkout_items").await, 2);
    assert_eq!(shop.db.count("cartback_checkout_keys").await, 0);
    assert_eq!(shop.checkout_ids("ada", 10).await, [recent, held.clone()]);
    assert_eq!(shop.cart("ada").await.body, cart.body);
    shop.db.lapse(&held).await;
    assert!(purge(&shop, &[]).await.starts_with("Checkouts deleted: 1."));
}

#[tokio::test]
async fn the_prefix_is_that_of_the_cart_which_has_the_checkout_now() {
    let shop = Shop::open(&[]).await;
    for user in ["guest_1", "guest_2", "guestX"] {
        shop.set(user, "coat", 1).await.ok();
        shop.check_out(user).await.ok();
    }
    shop.merge("ada", "guest_2", "max").await.ok();
    age_checkouts(&shop, 800).await;

    purge(&shop, &["--prefix=guest_"]).await;

    assert_eq!(shop.db.rows::<String>("SELECT owner FROM cartback_checkouts ORDER BY 1").await, ["ada", "guestX"]);
    assert!(purge(&shop, &["--idle-for=90d"]).await.contains("\nCheckouts deleted: 2."));
    assert_eq!(shop.run(&["purge", "--prefix=guest_"]).await.code, 2);
}

#[tokio::test]
async fn many_checkouts_go_in_bounded_steps() {
    let shop = Shop::open(&[]).await;
    let rows: Vec<_> =
        (0..4500).map(|id| format!("('{id}', 'u{id}', 'u{id}', 1, 'cancelled', '2001-01-01', 10)")).collect();
    let columns = "checkout_id, user_id, owner, cart_version, status, created_at, line_count";
    shop.db.run(&format!("INSERT INTO cartback_checkouts ({columns}) VALUES {}", rows.join(","))).await;
    let mysql = Proxy::to(shop.db.port).await;
    mysql.take_sent();

    let summary = purge(&shop, &["--mysql-url", &shop.db.url_through(mysql.port)]).await;

    assert!(summary.starts_with("Checkouts deleted: 4500."), "{summary}");
    assert_eq!(mysql.take_sent().matches("cartback:delete_old_checkouts").count(), 9);
}

#[tokio::test]
async fn a_checkout_that_is_being_completed_stays() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "coat", 1).await.ok();
    let id = shop.check_out("ada").await.checkout_id();
    age_checkouts(&shop, 800).await;
    let purges_mysql = Proxy::to(shop.db.port).await;
    let url = shop.db.url_through(purges_mysql.port);
    let mut first_try = purges_mysql.hold_request(OWNERS_ARE_LOCKED);

    let (summary, ()) = tokio::join!(async { purge(&shop, &["--mysql-url", &url]).await }, async {
        first_try.reached().await;
        let mut has_read_the_checkout = mysql.hold_request(steps::COMMIT);
        let (completed, ()) = tokio::join!(slow.complete_by_id(&id, "order"), async {
            has_read_the_checkout.reached().await;
            let mut second_try = purges_mysql.hold_request(OWNERS_ARE_LOCKED);
            first_try.release();
            second_try.reached().await;
            assert_eq!(shop.db.count("cartback_checkouts").await, 1);
            has_read_the_checkout.release();
            second_try.release();
        });
        assert_eq!(completed.state(), "completed");
    });

    assert!(summary.starts_with("Checkouts deleted: 1."), "{summary}");
    shop.assert_lasting("ada", "").await;
}

#[tokio::test]
async fn a_checkout_that_gets_a_new_hold_meanwhile_stays() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "coat", 1).await.ok();
    let id = shop.hold("ada", "coat").await.checkout_id();
    shop.db.lapse(&id).await;
    age_checkouts(&shop, 800).await;
    let mysql = Proxy::to(shop.db.port).await;
    let flags = ["--mysql-url", &shop.db.url_through(mysql.port)];
    let mut found_it_unheld = mysql.hold_request(OWNERS_ARE_LOCKED);

    let (summary, ()) = tokio::join!(purge(&shop, &flags), async {
        found_it_unheld.reached().await;
        assert_eq!(shop.hold("ada", "coat").await.checkout_id(), id);
        found_it_unheld.release();
    });

    assert!(summary.starts_with("Checkouts deleted: 0. Kept because they are held or in use: 1."), "{summary}");
    assert_eq!(shop.complete_by_id(&id, "order").await.state(), "completed");
}
