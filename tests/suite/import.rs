//! `cartback import`.

use std::process::Command;

use cartback::dev::Process;
use futures_util::future::join_all;

use crate::support::{Shop, eventually, run, scratch};

fn import(shop: &Shop, query: &str) -> Command {
    shop.command(&["import", "--from", &shop.db.url, "--query", query])
}

/// 3,000 users with 4 rows each, and no user's rows next to each other.
async fn shop_with_old_table() -> Shop {
    let shop = Shop::open(&[]).await;
    let rows: Vec<_> =
        (1..=4).flat_map(|product| (0..3000).map(move |user| format!("({user},{product},{product})"))).collect();
    shop.db.run("CREATE TABLE CartItem (userId BIGINT, productId BIGINT, quantity INT)").await;
    shop.db.run(&format!("INSERT INTO CartItem VALUES {}", rows.join(","))).await;
    shop
}

const QUERY: &str = "SELECT userId, productId, quantity FROM CartItem;";
const IMPORTED: &str = "1=1 2=2 3=3 4=4";

#[tokio::test]
async fn import_reports_bad_rows_and_takes_the_rest() {
    let shop = Shop::open(&[]).await;
    shop.db
        .run("CREATE TABLE old (`the user` VARCHAR(20), product VARCHAR(20), quantity DECIMAL(12,2)) CHARSET latin1")
        .await;
    shop.db
        .run(
            "INSERT INTO old VALUES ('abc','a',1), ('ABC','b',2), ('abc','c',3), ('abc','a',1), ('é','a',1), ('abc','zero',0), \
             (NULL,'a',1), ('abc',' padded',1), ('abc','half',1.5), ('abc','negative',-1), ('abc','huge',1000001), ('emptied','a',1)",
        )
        .await;
    shop.set("emptied", "x", 1).await.ok();
    shop.empty("emptied").await.ok();
    shop.cart("ABC").await.ok();

    let output = run(import(&shop, "SELECT * FROM old -- all of it")).await;

    assert!(
        output.stdout.starts_with("Carts imported: 3, from 5 rows. Users who already had a cart: 1. Bad rows: 5."),
        "{output:?}"
    );
    for complaint in ["user id: must not be NULL", "white space", "\"half\"", "\"negative\"", "at most 1000000"] {
        assert!(output.stderr.contains(complaint), "{output:?}");
    }
    for (user, lines) in [("abc", "a=2 c=3"), ("ABC", "b=2"), ("é", "a=1"), ("emptied", "")] {
        assert_eq!((shop.cart(user).await.lines(), shop.db.lines(user).await), (lines.into(), lines.into()));
    }
    assert!(run(import(&shop, "SELECT * FROM old")).await.ok().starts_with("Carts imported: 0,"));
    assert!(run(import(&shop, "SELECT 1, 2")).await.stderr.contains("must select 3 columns"));
    assert!(run(import(&shop, "SELECT * FROM missing")).await.stderr.contains("--query failed"));
}

#[tokio::test]
async fn import_overwrites_no_write_that_races_it() {
    let shop = shop_with_old_table().await;
    let writer = async |first: usize| {
        let mut written = Vec::new();
        for user in (first..3000).step_by(20).map(|user| user.to_string()) {
            written.push((shop.add(&user, "live", 1).await.lines(), user));
        }
        written
    };
    let (imported, written) = tokio::join!(run(import(&shop, QUERY)), join_all((0..4).map(writer)));

    imported.ok();
    shop.reload().await;
    assert_eq!(shop.db.count("cartback_carts").await, 3000);
    for (lines, user) in written.concat() {
        assert!(lines == "live=1" || lines == format!("{IMPORTED} live=1"), "{lines}");
        assert_eq!(shop.cart(&user).await.lines(), lines);
    }
}

#[tokio::test]
async fn a_killed_import_leaves_whole_carts_and_can_be_run_again() {
    let (shop, folder) = (shop_with_old_table().await, scratch());
    let mut first = Process::spawn(import(&shop, QUERY), &folder.path().join("log")).unwrap();
    eventually("it is under way", async || shop.db.count("cartback_carts").await > 0).await;
    first.kill();
    let partial = "(SELECT 1 FROM cartback_items GROUP BY user_id HAVING COUNT(*) <> 4) AS partial";
    assert_eq!(shop.db.count(partial).await, 0);

    run(import(&shop, QUERY)).await.ok();

    assert_eq!((shop.db.count("cartback_items").await, shop.db.count(partial).await), (12_000, 0));
    assert_eq!(shop.cart("2999").await.lines(), IMPORTED);
}
