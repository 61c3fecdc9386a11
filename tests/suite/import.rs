//! `cartback import`.

use std::process::Command;

use cartback::dev::Process;
use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Database, Redis, Shop, cartback, eventually, run, scratch};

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
async fn a_cart_with_a_bad_row_waits_whole_for_the_repair() {
    let shop = Shop::open(&[]).await;
    shop.db
        .run("CREATE TABLE old (`the user` VARCHAR(20), product VARCHAR(20), quantity DECIMAL(12,2)) CHARSET latin1")
        .await;
    shop.db
        .run(
            "INSERT INTO old VALUES ('abc','a',1), ('ABC','b',2), ('abc','c',3), ('abc','a',1), ('é','a',1), ('abc','zero',0), \
             (NULL,'a',1), ('bad',' padded',1), ('bad','half',1.5), ('bad','negative',-1), ('bad','huge',1000001), ('bad','good',1), ('emptied','a',1)",
        )
        .await;
    shop.set("emptied", "x", 1).await.ok();
    shop.empty("emptied").await.ok();
    shop.cart("ABC").await.ok();

    let output = run(import(&shop, "SELECT * FROM old -- all of it")).await;

    let summary =
        "Carts imported: 3, from 5 rows. Users who already had a cart: 1. Bad rows: 5. Carts left out for them: 1.";
    assert!(output.code == 1 && output.stdout.starts_with(summary), "{output:?}");
    for complaint in ["user id: must not be NULL", "white space", "\"half\"", "\"negative\"", "at most 1000000"] {
        assert!(output.stderr.contains(complaint), "{output:?}");
    }
    for (user, lines) in [("abc", "a=2 c=3"), ("ABC", "b=2"), ("é", "a=1"), ("emptied", ""), ("bad", "")] {
        assert_eq!((shop.cart(user).await.lines(), shop.db.lines(user).await), (lines.into(), lines.into()));
    }
    shop.db.run("DELETE FROM old WHERE `the user` IS NULL OR `the user` = 'bad' AND product <> 'good'").await;
    assert!(run(import(&shop, "SELECT * FROM old")).await.ok().starts_with("Carts imported: 1,"));
    assert_eq!(shop.cart("bad").await.lines(), "good=1");
    assert!(run(import(&shop, "SELECT * FROM old")).await.ok().starts_with("Carts imported: 0,"));
    assert!(run(import(&shop, "SELECT 1, 2, 3, 4 AS price")).await.stderr.contains("selects `price`"));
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
    let shop = shop_with_old_table().await;
    let folder = scratch();
    let mut first = Process::spawn(import(&shop, QUERY), &folder.path().join("log")).unwrap();
    eventually("it is under way", async || shop.db.count("cartback_carts").await > 0).await;
    first.kill();
    let partial = "(SELECT 1 FROM cartback_items GROUP BY user_id HAVING COUNT(*) <> 4) AS partial";
    assert_eq!(shop.db.count(partial).await, 0);

    run(import(&shop, QUERY)).await.ok();

    assert_eq!((shop.db.count("cartback_items").await, shop.db.count(partial).await), (12_000, 0));
    assert_eq!(shop.cart("2999").await.lines(), IMPORTED);
}

/// OpenCart's own table, and the query that docs/import.md gives for it.
async fn create_opencart_table(db: &Database) -> &'static str {
    db.run(
        "CREATE TABLE oc_cart (cart_id INT AUTO_INCREMENT PRIMARY KEY, customer_id INT, session_id VARCHAR(32), \
         product_id INT, `option` TEXT, quantity INT, date_added DATETIME)",
    )
    .await;
    db.run(
        r#"INSERT INTO oc_cart (customer_id, session_id, product_id, `option`, quantity, date_added) VALUES
            (7, 's1', 50, '{"226":"M"}', 1, '2023-05-01 10:00:00'),
            (0, 's2', 40, '', 1, '2023-01-01 00:00:00'),
            (7, 's1', 50, '{"226":"L"}', 1, '2023-05-02 10:00:00'),
            (7, 's1', 42, '{"223":["10","11"],"218":5}', 1, '2023-05-02 10:00:00'),
            (7, 's1', 30, '[]', 4, '2023-05-02 10:00:00'),
            (7, 's3', 50, '{"226": "L"}', 1, '2023-06-01 10:00:00'),
            (7, 's3', 99, NULL, 1, '2022-12-24 18:00:00')"#,
    )
    .await;
    let page = include_str!("../../docs/import.md");
    page.split("```sql\n").nth(1).unwrap().split("```").next().unwrap()
}

#[tokio::test]
async fn an_opencart_table_keeps_its_options_dates_and_order() {
    let shop = Shop::open(&[]).await;
    let query = create_opencart_table(&shop.db).await;

    assert!(run(import(&shop, query)).await.ok().starts_with("Carts imported: 2, from 7 rows."));

    let lines = r#"99=1 50{"226":"M"}=1 50{"226":"L"}=2 42{"218":"5","223":["10","11"]}=1 30=4"#;
    shop.assert_lasting("7", lines).await;
    let cart = shop.cart("7").await;
    assert_eq!(cart.body["items"][1]["added_at"], "2023-05-01T10:00:00Z");
    assert_eq!(cart.body["items"][2]["added_at"], "2023-05-02T10:00:00Z");
    let idle = shop.send("GET /v1/admin/carts?idle_for=365d").await.body["carts"].clone();
    assert_eq!([&idle[0]["user_id"], &idle[0]["updated_at"]], ["7", "2023-06-01T10:00:00Z"]);
    assert_eq!([&idle[1]["user_id"], &idle[1]["updated_at"]], ["guest-s2", "2023-01-01T00:00:00Z"]);

    let again = json!({"product_id": 50, "attributes": {"226": "M"}});
    assert_eq!(shop.add_item("7", again).await.body["items"][1]["quantity"], 2);
    assert_eq!(shop.add("7", "new", 1).await.lines(), lines.replace(r#""M"}=1"#, r#""M"}=2"#) + " new=1");
}

#[tokio::test]
async fn lines_of_the_same_date_keep_the_order_of_their_rows() {
    let shop = shop_with_old_table().await;
    let query = "SELECT productId, userId, 1, '2023-05-01' AS added_at FROM CartItem WHERE userId < 300";

    run(import(&shop, query)).await.ok();

    let in_order: Vec<_> = (0..300).map(|product| format!("{product}=1")).collect();
    for user in ["1", "2", "3", "4"] {
        assert_eq!(shop.cart(user).await.lines(), in_order.join(" "));
    }
}

#[tokio::test]
async fn metadata_and_unix_seconds_are_known_by_name_and_checked() {
    let shop = Shop::open(&[]).await;
    let query = r#"SELECT 'good', 'a', 1, 1700000000 AS UPDATED_AT, '{"price": 1.50}' AS metadata,
            1600000000 AS added_at, NULL AS attributes
        UNION ALL SELECT 'serialized', 'a', 1, 0, NULL, 0, 'a:0:{}'
        UNION ALL SELECT 'list', 'a', 1, 0, '[1]', 0, NULL
        UNION ALL SELECT 'large', 'a', 1, 0, JSON_OBJECT('a', REPEAT('x', 2041)), 0, NULL
        UNION ALL SELECT 'millis', 'a', 1, 1700000000000, NULL, 0, NULL
        UNION ALL SELECT 'long', 'a', 1, 0, NULL, 0, NULL
        UNION ALL SELECT 'long', 'b', 1, 0, NULL, 0, NULL"#;
    let mut command = import(&shop, query);
    command.arg("--max-lines=1");

    let output = run(command).await;

    assert!(output.code == 1 && output.stdout.contains("Bad rows: 6. Carts left out for them: 5."), "{output:?}");
    for rule in
        ["attributes: must be JSON", "must be an object", "2048 bytes", "updated_at: must be", "at most 1 lines"]
    {
        assert!(output.stderr.contains(rule), "{rule}: {output:?}");
    }
    let line = shop.cart("good").await.body["items"][0].clone();
    assert_eq!((&line["metadata"], &line["added_at"]), (&json!({"price": 1.5}), &json!("2020-09-13T12:26:40Z")));
    let stored: Vec<String> = shop.db.rows("SELECT DATE_FORMAT(updated_at, '%Y-%m-%d %T') FROM cartback_carts").await;
    assert_eq!(stored, ["2023-11-14 22:13:20"]);
}

#[tokio::test]
async fn a_dry_run_reports_and_writes_nothing() {
    let db = Database::new().await;
    let redis = Redis::standalone("").await;
    let query = create_opencart_table(&db).await;
    let import = async |flags: &[&str]| {
        let mut command = cartback(&redis.url, &db.url);
        command.args(["import", "--from", &db.url, "--query", query]).args(flags);
        run(command).await
    };

    assert!(import(&["--dry-run"]).await.ok().starts_with("Carts that would be imported: 2, from 7 rows."));
    let strict = import(&["--dry-run", "--max-quantity=3"]).await;
    assert!(strict.code == 1 && strict.stderr.contains(r#"user "7", product "30""#), "{strict:?}");
    assert_eq!(db.rows::<String>("SHOW TABLES").await, ["oc_cart"]);
    assert_eq!(redis.get::<u64>(0, "DBSIZE").await, 0);

    import(&[]).await.ok();
    assert!(import(&["--dry-run"]).await.ok().contains("imported: 0, from 0 rows. Users who already had a cart: 2."));
}

#[tokio::test]
async fn import_fails_until_mysql_has_stored_every_cart() {
    let shop = Shop::open(&[]).await;
    shop.db.run("ALTER TABLE cartback_items ADD CONSTRAINT picky CHECK (product_id <> 'teapot')").await;
    let query = "SELECT 'ada', 'teapot', 1";

    for _ in 0..2 {
        let output = run(import(&shop, query)).await;
        assert_eq!(output.code, 1, "{output:?}");
    }

    shop.db.run("ALTER TABLE cartback_items DROP CONSTRAINT picky").await;
    run(import(&shop, query)).await.ok();
    assert_eq!(shop.db.lines("ada").await, "teapot=1");
}
