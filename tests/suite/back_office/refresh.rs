//! Moving in from an old table without a freeze: `import --refresh`, the cart's metadata, and goods sold by weight.

use serde_json::json;

use super::replace;
use crate::support::{Output, Shop};

const MANUAL: &str = include_str!("../../../docs/import.md");
const QUERY: &str = "SELECT userId, productId, quantity FROM CartItem";

async fn import(shop: &Shop, query: &str, flags: &[&str]) -> Output {
    shop.run(&[&["import", "--from", &shop.db.url, "--query", query], flags].concat()).await
}

fn query_under(heading: &str) -> &'static str {
    MANUAL.split(heading).nth(1).unwrap().split("```sql\n").nth(1).unwrap().split("```").next().unwrap()
}

async fn shop_with_rows(rows: &str) -> Shop {
    let shop = Shop::open(&[]).await;
    shop.db.run("CREATE TABLE CartItem (userId VARCHAR(20), productId VARCHAR(20), quantity DECIMAL(9,3))").await;
    shop.db.run(&format!("INSERT INTO CartItem VALUES {rows}")).await;
    shop
}

#[tokio::test]
async fn a_refresh_replaces_only_imported_carts_that_nobody_has_changed() {
    let touched = ["shopping", "paying", "erased", "renamed", "native"];
    let rows: Vec<_> = touched.iter().chain(&["idle"]).map(|user| format!("('{user}','{user}',1)")).collect();
    let shop = shop_with_rows(&format!("{}, ('same','tea',5)", rows.join(","))).await;
    shop.set("native", "own", 1).await.ok();
    import(&shop, QUERY, &[]).await.ok();
    shop.cart("idle").await.ok();
    shop.add("shopping", "mug", 1).await.ok();
    shop.check_out("paying").await.ok();
    shop.erase("erased").await.ok();
    replace(&shop, json!({"renamed": "new"})).await.ok();
    let same = shop.cart("same").await;
    shop.db.run("UPDATE CartItem SET quantity = 5").await;

    assert!(import(&shop, QUERY, &[]).await.ok().starts_with("Carts imported: 0,"));
    let rehearsal = import(&shop, QUERY, &["--refresh", "--dry-run"]).await.ok();
    assert!(rehearsal.contains("refreshed: 2, from 2 rows. Users whose cart has changed here: 5."), "{rehearsal}");
    let summary = import(&shop, QUERY, &["--refresh"]).await.ok();

    let counts = "refreshed: 1, from 1 rows. Already up to date: 1. Users whose cart has changed here: 5.";
    assert!(summary.contains(counts), "{summary}");
    shop.assert_lasting("idle", "idle=5").await;
    for (user, lines) in touched.into_iter().zip(["shopping=1 mug=1", "paying=1", "", "new=1", "own=1"]) {
        assert_eq!(shop.cart(user).await.lines(), lines);
    }
    assert_eq!(shop.cart("same").await.body, same.body);
}

#[tokio::test]
async fn a_refresh_gives_no_line_the_id_of_another() {
    let shop = shop_with_rows("('ada','a',1), ('ada','b',1)").await;
    let query = "SELECT *, '2023-05-01' AS added_at FROM CartItem";
    import(&shop, query, &[]).await.ok();
    let first = shop.cart("ada").await;

    for change in ["DELETE FROM CartItem WHERE productId = 'b'", "INSERT INTO CartItem VALUES ('ada','c',1)"] {
        shop.db.run(change).await;
        import(&shop, query, &["--refresh"]).await.ok();
    }

    assert_eq!(shop.cart("ada").await.line_id(0), first.line_id(0));
    assert_eq!(shop.remove_line("ada", &first.line_id(1)).await.lines(), "a=1 c=1");
}

#[tokio::test]
async fn the_manuals_query_empties_a_cart_that_was_ordered_in_the_old_shop() {
    let shop = shop_with_rows("('ada','a',1), ('bob','b',1)").await;
    shop.db.run("CREATE TABLE Customer (id VARCHAR(20))").await;
    shop.db.run("INSERT INTO Customer VALUES ('ada'), ('bob'), ('cy')").await;
    let query = query_under("## Moving without a freeze");
    import(&shop, query, &[]).await.ok();
    shop.db.run("DELETE FROM CartItem WHERE userId = 'ada'").await;

    import(&shop, query, &["--refresh"]).await.ok();

    shop.assert_lasting("ada", "").await;
    assert_eq!(shop.cart("bob").await.lines(), "b=1");
    assert_eq!(shop.cart("cy").await.version(), 0);
}

#[tokio::test]
async fn a_decimal_quantity_is_told_to_count_in_grams() {
    let shop = shop_with_rows("('ada','cheese',0.35), ('ada','mug',2)").await;
    shop.db.run("CREATE TABLE Product (id VARCHAR(20), unit VARCHAR(9))").await;
    shop.db.run("INSERT INTO Product VALUES ('cheese','kg'), ('mug','piece')").await;

    let output = import(&shop, QUERY, &[]).await;

    assert!(output.code == 1 && output.stderr.contains("such as grams: ROUND(quantity * 1000)"), "{output:?}");
    import(&shop, query_under("## Goods sold by weight"), &[]).await.ok();
    assert_eq!(shop.cart("ada").await.lines(), "cheese=350 mug=2");
}

#[tokio::test]
async fn the_column_cart_metadata_is_the_carts_own() {
    let shop = Shop::open(&[]).await;
    let query = r#"SELECT 'ada', 'a', 1, '{"coupon": "A"}' AS cart_metadata
        UNION ALL SELECT 'ada', 'b', 1, '{"coupon": "B", "currency": "EUR"}'
        UNION ALL SELECT 'ada', 'c', 1, NULL
        UNION ALL SELECT 'text', 'a', 1, 'WINTER10'
        UNION ALL SELECT 'large', 'a', 1, JSON_OBJECT('a', REPEAT('x', 8192))"#;

    let output = import(&shop, query, &[]).await;

    for rule in ["cart_metadata: must be JSON", "cart_metadata: must be at most 8192 bytes"] {
        assert!(output.stderr.contains(rule), "{output:?}");
    }
    assert_eq!(shop.db.count("cartback_carts").await, 1);
    assert_eq!(shop.cart("ada").await.body["metadata"], json!({"coupon": "A", "currency": "EUR"}));
}
