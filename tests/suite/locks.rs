//! Someone else holds locks in the tables. Only those who need the very rows wait.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mysql_async::prelude::Queryable;

use crate::support::{Shop, eventually, insist};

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
    let api = shop.another_instance(&["--mysql-url", &format!("{}?pool_max=3", shop.db.url)]).await;
    for user in ["ada", "bo"] {
        api.set(user, "teapot", 1).await.ok();
    }
    api.flush().await.ok();
    let lock = shop.db.lock("cartback_carts", "ada").await;
    let waiting_for_ada = "information_schema.processlist \
        WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info LIKE '%ada%FOR UPDATE%'";
    let check_out_ada = async |_| insist(async || api.check_out("ada").await).await.ok();

    tokio::join!(join_all((0..60).map(check_out_ada)), async {
        eventually("one of them waits for the row", async || shop.db.count(waiting_for_ada).await > 0).await;
        for quantity in 2..=5 {
            api.set("bo", "teapot", quantity).await.ok();
            assert_eq!(api.check_out("bo").await.state(), "open");
            assert!(shop.db.count(waiting_for_ada).await <= 1);
        }
        lock.disconnect().await.unwrap();
    });

    assert_eq!(shop.db.count("cartback_checkouts WHERE user_id = 'ada'").await, 1);
}
