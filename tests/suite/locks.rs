//! Someone else holds locks in the tables. Only those who need the very rows wait.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mysql_async::prelude::Queryable;

use crate::support::steps::LOCK_CART;
use crate::support::{Proxy, Shop, eventually, insist};

#[tokio::test]
async fn a_report_that_locks_every_line_holds_up_no_recovery() {
    let mut shop = Shop::on_stock_redis(&["--no-flush"]).await;
    shop.set_for_many(300, "teapot", 1).await;
    shop.flush().await.ok();
    shop.db.run("CREATE TABLE report LIKE cartback_items").await;
    let mut report = shop.db.connect().await;
    report.query_drop("BEGIN; INSERT INTO report SELECT * FROM cartback_items").await.unwrap();
    shop.set_for_many(300, "teapot", 2).await;

    shop.redis.nodes[0].restart().await.unwrap();

    eventually("Redis is found again", async || shop.send("GET /readyz").await.succeeded()).await;
    assert_eq!(insist(async || shop.cart("user0").await).await.lines(), "teapot=2");
    let add = async |user| assert_eq!(shop.add(&format!("user{user}"), "teapot", 1).await.lines(), "teapot=3");
    stream::iter(0..300).for_each_concurrent(32, add).await;
    report.query_drop("COMMIT").await.unwrap();
    shop.flush().await.ok();
    assert_eq!(shop.db.count("cartback_items WHERE quantity = 3").await, 300);
}

#[tokio::test]
async fn checkouts_that_wait_for_one_locked_cart_leave_the_connections_to_others() {
    let shop = Shop::open(&[]).await;
    let mysql = Proxy::to(shop.db.port).await;
    let api = shop.another_instance(&["--mysql-url", &format!("{}?pool_max=3", shop.db.url_through(mysql.port))]).await;
    api.set("ada", "teapot", 1).await.ok();
    api.flush().await.ok();
    let lock = shop.db.lock("cartback_carts", "ada").await;
    let check_out_ada = async |_| insist(async || api.check_out("ada").await).await.ok();

    tokio::join!(join_all((0..60).map(check_out_ada)), async {
        mysql.wait_for("FOR UPDATE", 3).await;
        for quantity in 1..=4 {
            api.set("bo", "teapot", quantity).await.ok();
            assert_eq!(api.check_out("bo").await.state(), "open");
        }
        lock.disconnect().await.unwrap();
    });

    assert_eq!(shop.db.count("cartback_checkouts WHERE user_id = 'ada'").await, 1);
}

#[tokio::test]
async fn checkouts_of_one_cart_ask_for_its_row_one_at_a_time() {
    let shop = Shop::open(&[]).await;
    let (api, mysql) = shop.behind_mysql_proxy(&[]).await;
    for user in ["ada", "bo"] {
        api.set(user, "teapot", 1).await.ok();
    }
    let mut first = mysql.hold_request(LOCK_CART);

    let (checkouts, ()) = tokio::join!(join_all((0..10).map(|_| api.check_out("ada"))), async {
        first.reached().await;
        mysql.take_sent();
        api.check_out("bo").await.ok();
        assert_eq!(mysql.take_sent().matches(LOCK_CART).count(), 1);
        first.release();
    });

    assert!(checkouts.iter().all(|checkout| checkout.state() == "open"));
}
