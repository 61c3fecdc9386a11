//! Abandoned carts, and erasing a user.

use serde_json::{Value, json};

use crate::support::Shop;
use crate::support::steps::LOCK_ROWS;

#[tokio::test]
async fn abandoned_carts_have_lines_and_no_recent_change() {
    let shop = Shop::open(&[]).await;
    for user in ["a&b", "old", "older", "emptied", "back again"] {
        shop.set(user, "teapot", 2).await.ok();
    }
    shop.empty("emptied").await.ok();
    shop.flush().await.ok();
    shop.db.run("UPDATE cartback_carts SET updated_at = updated_at - INTERVAL 2 DAY").await;
    shop.set("recent", "teapot", 1).await.ok();
    shop.flush().await.ok();
    shop.set("back again", "teapot", 3).await.ok();

    let mut found = Vec::new();
    let mut cursor = Value::from("");
    while let Some(after) = cursor.as_str() {
        let page = shop.send(&format!("GET /v1/admin/carts?idle_for=24h&limit=1&cursor={after}")).await.ok().body;
        found.extend(
            page["carts"]
                .as_array()
                .unwrap()
                .iter()
                .map(|cart| format!("{} {}", cart["user_id"], cart["total_quantity"])),
        );
        cursor = page["next_cursor"].clone();
    }

    assert_eq!(found, [r#""a&b" 2"#, r#""old" 2"#, r#""older" 2"#]);
    assert_eq!(shop.send("GET /v1/admin/carts?idle_for=3d").await.body["carts"], json!([]));
}

#[tokio::test]
async fn abandoned_carts_can_be_filtered_and_listed_with_their_lines() {
    let shop = Shop::open(&[]).await;
    for (user, product) in [("a_1", "mug"), ("a_2", "tea"), ("ab", "mug"), ("b", "Mug")] {
        shop.add_item(user, json!({"product_id": product, "attributes": {"size": "M"}, "metadata": {"price": 5}}))
            .await
            .ok();
    }
    let cart = shop.set_metadata("b", json!({"email": "b@example.com"})).await.body;
    shop.flush().await.ok();
    let hours = "IF(user_id = 'ab', 30, 24.5)";
    shop.db.run(&format!("UPDATE cartback_carts SET updated_at = updated_at - INTERVAL 60 * {hours} MINUTE")).await;
    let list = async |query: &str| shop.send(&format!("GET /v1/admin/carts?{query}")).await.ok().body["carts"].clone();

    for (query, expected) in [
        ("", "a_1 a_2 ab b"),
        ("idle_for=24h&idle_at_most=25h", "a_1 a_2 b"),
        ("idle_for=25h&idle_at_most=31h", "ab"),
        ("prefix=a_", "a_1 a_2"),
        ("product_id=mug", "a_1 ab"),
        ("product_id=mug&prefix=a&idle_at_most=25h", "a_1"),
    ] {
        let carts = list(query).await;
        let users: Vec<_> = carts.as_array().unwrap().iter().map(|cart| cart["user_id"].as_str().unwrap()).collect();
        assert_eq!(users.join(" "), expected, "{query}");
    }
    assert_eq!(list("prefix=b").await[0].get("items"), None);
    let whole = list("prefix=b&include=items").await;
    assert_eq!((&whole[0]["items"], &whole[0]["metadata"]), (&cart["items"], &cart["metadata"]));
}

#[tokio::test]
async fn erasing_clears_both_stores_even_against_a_late_flush() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&[]).await;
    for user in ["grace", "bo"] {
        shop.keyed("add").add(user, "teapot", 2).await.ok();
        let checkout = shop.keyed("pay").check_out(user).await.checkout_id();
        shop.complete(user, &checkout, &format!("order-of-{user}")).await.ok();
        shop.set(user, "mug", 1).await.ok();
    }
    let mut flush = mysql.hold_request(LOCK_ROWS);

    tokio::join!(slow.flush(), async {
        flush.reached().await;
        assert_eq!(shop.send("DELETE /v1/admin/users/grace").await.status, 204);
        flush.release();
    });

    assert_eq!(shop.redis.find_cart("grace").await, None);
    for table in ["cartback_items", "cartback_checkouts", "cartback_checkout_items", "cartback_checkout_keys"] {
        assert_eq!(shop.db.count(table).await, 1, "only bo is left in {table}");
    }
    shop.flush().await.ok();
    assert_eq!(shop.db.tables_with("grace").await, [""; 0]);

    assert_eq!(shop.keyed("add").add("grace", "teapot", 2).await.lines(), "teapot=2");
    let checkout = shop.keyed("pay").check_out("grace").await.checkout_id();
    assert_eq!(shop.complete("grace", &checkout, "a new order").await.body["status"], "completed");
}
