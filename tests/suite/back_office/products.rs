//! `POST /v1/admin/products`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{age_checkouts, replace};
use crate::support::{Reply, Shop, steps};

const FIND_PRODUCTS: &str = "cartback:find_products";
const PAYING_LINES: &str = "cartback:paying_lines";

/// The changed carts and the skipped lines.
#[track_caller]
fn counts(reply: Reply) -> (u64, u64) {
    let body = reply.ok().body;
    (body["changed_carts"].as_u64().unwrap(), body["skipped_lines"].as_u64().unwrap())
}

async fn abandoned(shop: &Shop, filter: &str) -> Value {
    shop.send(&format!("GET /v1/admin/carts?idle_for=90d{filter}")).await.ok().body["carts"].clone()
}

/// Redis has to forget the carts too, or it would know better than their rows.
async fn abandon_all(shop: &Shop) {
    shop.make_old().await;
    shop.redis.wipe().await;
}

under_every_ack! {
    async fn it_finds_a_lamp_in_a_stored_a_held_and_a_dirty_cart(shop) {
        shop.set("stored", "lamp", 1).await.ok();
        shop.reload().await;
        shop.set("held", "lamp", 2).await.ok();
        let hold = shop.hold("held", "lamp").await.checkout_id();
        shop.set("dirty", "lamp", 3).await.ok();
        shop.set("other", "Lamp", 4).await.ok();

        assert_eq!(counts(replace(&shop, json!({"lamp": "light"})).await), (2, 1));

        for (user, lines) in [("stored", "light=1"), ("held", "lamp=2"), ("dirty", "light=3"), ("other", "Lamp=4")] {
            assert_eq!(shop.db.lines(user).await, lines);
            shop.assert_lasting(user, lines).await;
        }
        shop.check_out("held").await.problem(409, "checkout_held");
        assert_eq!(shop.complete_by_id(&hold, "order").await.lines(), "lamp=2");
        assert_eq!(shop.cart("held").await.lines(), "");
    }
}

#[tokio::test]
async fn it_finds_a_cart_that_is_only_in_the_journal() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "lamp", 1).await.ok();
    shop.redis.wipe().await;
    assert_eq!(shop.db.count("cartback_items").await, 0);

    assert_eq!(counts(replace(&shop, json!({"lamp": "light"})).await), (1, 0));

    shop.assert_lasting("ada", "light=1").await;
}

#[tokio::test]
async fn twins_add_up_add_ons_follow_and_lists_count() {
    let shop = Shop::open(&[]).await;
    for item in [
        json!({"product_id": "old", "add_ons": [{"product_id": "wrap"}]}),
        json!({"product_id": "new", "quantity": 2, "add_ons": [{"product_id": "wrap"}, {"product_id": "gone"}]}),
        json!({"product_id": "old", "attributes": {"size": "M"}, "metadata": {"price": 5}}),
        json!({"product_id": "gone", "add_ons": [{"product_id": "wrap"}]}),
    ] {
        shop.add_item("ada", item).await.ok();
    }
    shop.add_item("bob", json!({"product_id": "old", "list": "saved"})).await.ok();
    let before = shop.cart("ada").await;
    let replacements = json!({"old": "new", "gone": null});

    let dry_run = json!({"replace": replacements, "dry_run": true}).to_string();
    assert_eq!(counts(shop.send_text("POST /v1/admin/products", dry_run).await), (2, 0));
    assert_eq!(shop.cart("ada").await.body, before.body);
    assert_eq!(counts(replace(&shop, replacements.clone()).await), (2, 0));

    shop.assert_lasting("ada", r#"new=3 new/wrap=2 new{"size":"M"}=1"#).await;
    assert_eq!(shop.list("bob", "saved").await.lines(), "new=1");
    let after = shop.cart("ada").await;
    assert_eq!((after.line_id(0), &after.body["items"][2]["metadata"]), (before.line_id(0), &json!({"price": 5})));
    shop.if_match(before.version()).check_out("ada").await.problem(412, "version_mismatch");
    assert_eq!(counts(replace(&shop, replacements).await), (0, 0));
    assert_eq!(shop.cart("ada").await.body, after.body);
}

#[tokio::test]
async fn abandoned_carts_keep_their_idle_times() {
    let shop = Shop::open(&[]).await;
    shop.set_for_many(200, "old", 1).await;
    abandon_all(&shop).await;
    let idle_times = async || {
        let carts = abandoned(&shop, "&limit=1000").await;
        carts.as_array().unwrap().iter().map(|cart| cart["updated_at"].clone()).collect::<Vec<_>>()
    };
    let before = idle_times().await;

    assert_eq!(counts(replace(&shop, json!({"old": "new"})).await), (200, 0));

    assert_eq!((before.len(), idle_times().await), (200, before));
}

#[tokio::test]
async fn a_changed_cart_is_idle_even_before_it_is_flushed() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "mug", 1).await.ok();
    shop.set("ada", "gone", 1).await.ok();
    abandon_all(&shop).await;
    let lock = shop.db.lock("cartback_carts", "ada").await;

    assert_eq!(counts(replace(&shop, json!({"gone": null})).await), (1, 0));

    assert_eq!(shop.db.lines("ada").await, "mug=1 gone=1");
    let cart = shop.cart("ada").await.body;
    let listed = &abandoned(&shop, "&include=items").await[0];
    assert_eq!((&listed["version"], &listed["items"]), (&cart["version"], &cart["items"]));
    assert_eq!(abandoned(&shop, "").await[0].get("items"), None);
    assert_eq!(abandoned(&shop, "&product_id=gone").await, json!([]));
    drop(lock);
    assert!(shop.run(&["purge", "--idle-for=90d"]).await.ok().starts_with("Carts deleted: 1."));
}

#[tokio::test]
async fn a_line_is_being_paid_for_during_a_hold_or_a_checkouts_first_day() {
    let shop = Shop::open(&[]).await;
    for user in ["held", "lapsed", "stale", "fresh", "cancelled"] {
        shop.set(user, "old", 1).await.ok();
    }
    shop.hold("held", "old").await.ok();
    shop.db.lapse(&shop.hold("lapsed", "old").await.checkout_id()).await;
    let stale = shop.check_out("stale").await.checkout_id();
    age_checkouts(&shop, 1).await;
    shop.check_out("fresh").await.ok();
    shop.cancel(&shop.check_out("cancelled").await.checkout_id()).await.ok();

    assert_eq!(counts(replace(&shop, json!({"old": "new"})).await), (3, 2));

    assert_eq!(shop.cart("held").await.lines(), "old=1");
    assert_eq!(shop.cart("fresh").await.lines(), "old=1");
    assert_eq!(shop.checkout_by_id(&stale).await.lines(), "old=1");
}

#[tokio::test]
async fn coming_back_to_an_old_checkout_protects_its_lines_for_another_day() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "old", 1).await.ok();
    let id = shop.check_out("ada").await.checkout_id();
    age_checkouts(&shop, 2).await;
    shop.make_old().await;
    assert_eq!(shop.check_out("ada").await.checkout_id(), id);

    assert_eq!(counts(replace(&shop, json!({"old": "new"})).await), (0, 1));

    shop.complete("ada", &id, "order").await.ok();
    assert_eq!(shop.cart("ada").await.lines(), "");
}

#[tokio::test]
async fn a_checkout_that_wins_the_race_keeps_its_line() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "old", 1).await.ok();
    let mut nothing_is_being_paid = mysql.hold_reply(PAYING_LINES);

    let (replaced, ()) = tokio::join!(replace(&slow, json!({"old": "new"})), async {
        nothing_is_being_paid.reached().await;
        shop.hold("ada", "old").await.ok();
        nothing_is_being_paid.release();
    });

    assert_eq!(counts(replaced), (0, 1));
    shop.assert_lasting("ada", "old=1").await;
}

#[tokio::test]
async fn a_checkout_that_loses_the_race_takes_the_new_line() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("ada", "old", 1).await.ok();
    let mut has_seen_the_old_line = mysql.hold_request(steps::LOCK_CART);

    let (checkout, ()) = tokio::join!(slow.check_out("ada"), async {
        has_seen_the_old_line.reached().await;
        assert_eq!(counts(replace(&shop, json!({"old": "new"})).await), (1, 0));
        // A cart that is not in Redis would make the checkout look again anyway.
        slow.cart("ada").await.ok();
        has_seen_the_old_line.release();
    });

    assert_eq!(checkout.lines(), "new=1");
    shop.complete_by_id(&checkout.checkout_id(), "order").await.ok();
    shop.assert_lasting("ada", "").await;
}

#[tokio::test]
async fn a_line_that_a_login_moves_meanwhile_is_found() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&["--no-flush"]).await;
    shop.set("guest", "old", 1).await.ok();
    shop.add_item("saver", json!({"product_id": "old", "list": "saved"})).await.ok();
    let mut found_the_guests = mysql.hold_reply(FIND_PRODUCTS);

    let (replaced, ()) = tokio::join!(replace(&slow, json!({"old": "new"})), async {
        found_the_guests.reached().await;
        shop.merge("ada", "guest", "sum").await.ok();
        shop.merge("bob", "saver", "sum").await.ok();
        found_the_guests.release();
    });

    assert_eq!(counts(replaced), (2, 0));
    shop.assert_lasting("ada", "new=1").await;
    assert_eq!(shop.list("bob", "saved").await.lines(), "new=1");
}

#[tokio::test]
async fn it_loses_no_write_that_races_it() {
    let shop = Shop::open(&["--flush-interval=20ms"]).await;
    let other = shop.another_instance(&[]).await;
    shop.set_for_many(300, "old", 100).await;
    let shopper = async |first: usize| {
        for user in (first..300).step_by(30).cycle().take(30) {
            other.add(&format!("user{user}"), "new", 1).await.ok();
        }
    };

    let (replaced, _) = tokio::join!(replace(&shop, json!({"old": "new"})), join_all((0..30).map(shopper)));

    assert_eq!(counts(replaced), (300, 0));
    shop.flush().await.ok();
    let lines = "SELECT product_id, quantity, COUNT(*) FROM cartback_items GROUP BY 1, 2";
    assert_eq!(shop.db.rows::<(String, u64, u64)>(lines).await, [("new".into(), 103, 300)]);
}

#[tokio::test]
async fn it_walks_past_the_first_step_of_a_large_table() {
    let shop = Shop::open(&[]).await;
    shop.set_for_many(5100, "mug", 1).await;
    shop.flush().await.ok();
    let around_the_boundary = "SELECT user_id FROM cartback_carts ORDER BY user_id LIMIT 4 OFFSET 4998";
    for user in shop.db.rows::<String>(around_the_boundary).await {
        shop.set(&user, "old", 1).await.ok();
    }
    abandon_all(&shop).await;

    assert_eq!(counts(replace(&shop, json!({"old": null})).await), (4, 0));
}

#[tokio::test]
async fn a_stuck_cart_stops_no_other() {
    let shop = Shop::open(&[]).await;
    for user in ["ada", "damaged"] {
        shop.set(user, "old", 1).await.ok();
    }
    shop.reload().await;
    shop.db.run("UPDATE cartback_items SET metadata = 'x' WHERE user_id = 'damaged'").await;
    shop.db.refuse_13().await;
    shop.set("refused", "old", 13).await.ok();

    let detail = replace(&shop, json!({"old": "new"})).await.problem(503, "unavailable");

    assert!(detail.starts_with("carts that could not be changed: 1;"), "{detail}");
    assert_eq!(shop.cart("ada").await.lines(), "new=1");
    assert_eq!(shop.cart("refused").await.lines(), "new=13");
}

#[tokio::test]
async fn chains_swaps_and_bad_ids_are_refused() {
    let shop = Shop::open(&[]).await;
    let numbered = |count: u32| (0..count).map(|id| (id.to_string(), Value::from(5000 + id))).collect::<Value>();
    shop.set("ada", "999", 1).await.ok();
    for (replacements, rule) in [
        (json!({"999": "b", "b": "c"}), "replace: b is both"),
        (json!({"a": "b", "b": "a"}), "is both"),
        (json!({"a": ""}), "must be 1 to 128"),
        (json!({" a": "b"}), "white space"),
        (json!({}), "1 to 1000"),
        (numbered(1001), "1 to 1000"),
    ] {
        let detail = replace(&shop, replacements).await.problem(422, "invalid_request");
        assert!(detail.contains(rule), "{detail}");
    }

    assert_eq!(counts(replace(&shop, numbered(1000)).await), (1, 0));
    assert_eq!(shop.cart("ada").await.lines(), "5999=1");
}

#[tokio::test]
async fn the_manuals_recipe_takes_a_discontinued_product_out_of_every_cart() {
    let shop = Shop::open(&[]).await;
    let recipe = include_str!("../../../docs/back-office.md").split("### A discontinued product").nth(1).unwrap();
    let requests = recipe.split("\n## ").next().unwrap().lines().filter_map(|line| line.trim().split_once("   {"));
    let [count, remove] = requests.collect::<Vec<_>>().try_into().unwrap();
    let send = async |(line, body): (&str, &str)| counts(shop.send_text(line, format!("{{{body}")).await);
    shop.add_item("ada", json!({"product_id": "lamp", "add_ons": [{"product_id": "wrap"}]})).await.ok();
    shop.set("bob", "lamp", 1).await.ok();
    let payment = shop.hold("bob", "lamp").await.checkout_id();

    assert_eq!(send(count).await, (1, 1));
    assert_eq!(send(remove).await, (1, 1));
    shop.cancel(&payment).await.ok();
    assert_eq!(send(remove).await, (1, 0));

    assert_eq!(shop.db.count("cartback_items").await, 0);
}
