//! Runs the requests of each recipe, as the manual has them.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Api, Database, Redis, Reply, Shop};

const MANUAL: &str = include_str!("../../docs/recipes.md");
const USER: &str = "user-ada";

struct Recipe(&'static str);

impl Recipe {
    fn titled(title: &str) -> Self {
        Self(MANUAL.split("\n## ").find(|section| section.starts_with(title)).expect("the manual has this recipe"))
    }

    fn requests<const COUNT: usize>(&self) -> [Request; COUNT] {
        let blocks = self.0.split("```text\n").skip(1).map(|block| block.split("```").next().unwrap());
        let requests: Vec<_> = blocks.flat_map(str::lines).map(|line| Request(line.into())).collect();
        requests.try_into().expect("the test runs every request of the recipe")
    }
}

#[derive(Debug)]
struct Request(String);

impl Request {
    fn with(&self, placeholder: &str, value: &str) -> Self {
        assert!(self.0.contains(placeholder), "{self:?}");
        Self(self.0.replace(placeholder, value))
    }

    async fn send(&self, api: &Api) -> Reply {
        let (line, body) = self.0.split_once("   ").unwrap_or((&self.0, ""));
        api.send_text(&line.replacen(" C", &format!(" /v1/carts/{USER}"), 1), body.to_owned()).await
    }
}

#[test]
fn every_recipe_has_a_test() {
    for title in MANUAL.lines().filter_map(|line| line.strip_prefix("## ")) {
        assert!(include_str!("recipes.rs").contains(&format!("Recipe::titled({title:?})")), "{title}");
    }
}

#[tokio::test]
async fn a_new_price_updates_the_same_line() {
    let shop = Shop::open(&[]).await;
    let [add, record] = Recipe::titled("The price has changed since adding").requests();
    let shirt = add.send(&shop).await.line_id(0);

    let recorded = record.with("{line_id}", &shirt).send(&shop).await;

    assert_eq!(recorded.body["items"][0]["metadata"]["unit_price"], 1799);
    assert_eq!(add.send(&shop).await.lines(), r#"shirt{"size":"M"}=2"#);
}

#[tokio::test]
async fn ten_clicks_on_two_flavours_leave_three_bars() {
    let shop = Shop::open(&[]).await;
    let other = shop.another_instance(&[]).await;
    let [cocoa, lemon] = Recipe::titled("A purchase limit").requests();

    let clicks = join_all((0..5).flat_map(|_| [cocoa.send(&shop), lemon.send(&other)])).await;

    assert_eq!(clicks.iter().filter(|click| click.state() == "409 quantity_limit").count(), 7);
    assert_eq!(shop.cart(USER).await.body["total_quantity"], 3);
    let limited = |mut body: Value| {
        body["max_product_quantity"] = 3.into();
        body
    };
    let saved = json!({"product_id": "protein-bar", "list": "saved"});
    shop.add_item(USER, limited(saved)).await.ok();
    let bar = shop.list(USER, "saved").await.line_id(0);
    let tea = shop.add(USER, "tea", 1).await;
    let tea = tea.line_id(tea.pairs().len() - 1);
    for refused in [
        shop.move_with(USER, &bar, limited(json!({"to": null}))).await,
        shop.edit(USER, &tea, limited(json!({"product_id": "protein-bar"}))).await,
        shop.on_cart("PUT", USER, "/items/protein-bar", limited(json!({"quantity": 1}))).await,
    ] {
        refused.problem(409, "quantity_limit");
    }
}

#[tokio::test]
async fn grams_add_up() {
    let shop = Shop::open(&[]).await;
    let [weigh] = Recipe::titled("Goods by weight").requests();
    weigh.send(&shop).await.ok();
    assert_eq!(weigh.send(&shop).await.lines(), "gouda=700");
}

#[tokio::test]
async fn a_line_is_saved_and_taken_back_and_a_wish_counts_once() {
    let shop = Shop::open(&[]).await;
    let [save, show, take_back, wish] = Recipe::titled("Saved for later").requests();
    let mug = shop.add(USER, "mug", 2).await.line_id(0);

    assert_eq!(save.with("{line_id}", &mug).send(&shop).await.lines(), "");
    assert_eq!(show.send(&shop).await.lines(), "mug=2");
    assert_eq!(take_back.with("{line_id}", &mug).send(&shop).await.lines(), "mug=2");

    let wished = wish.send(&shop).await;
    assert_eq!(wished.body["lists"], json!({"wishlist": 1}));
    assert_eq!(wish.send(&shop).await.version(), wished.version());
}

#[tokio::test]
async fn a_gift_and_its_wrap_go_with_the_kettle() {
    let shop = Shop::open(&[]).await;
    let [add, wrap] = Recipe::titled("Gift wrap, warranties and free gifts").requests();
    let kettle = add.send(&shop).await.line_id(0);

    let wrapped = wrap.with("{line_id}", &kettle).send(&shop).await;

    assert_eq!(wrapped.lines(), "kettle=1 kettle/descaler=1 kettle/gift-wrap=1");
    assert_eq!(shop.remove_line(USER, &kettle).await.lines(), "");
}

#[tokio::test]
async fn buying_again_adds_the_same_things_though_the_line_was_edited() {
    let shop = Shop::open(&[]).await;
    let [read, add] = Recipe::titled("Buying again").requests();
    let add_all = async |shown: Reply| {
        let mut items = shown.body["items"].clone();
        items.as_array_mut().unwrap().iter_mut().for_each(|item| item["op"] = "add".into());
        add.with(r#"[{"op": "add", ...item}, ...]"#, &items.to_string()).send(&shop).await
    };
    let shirt = json!({"product_id": "shirt", "attributes": {"size": "M"}, "add_ons": [{"product_id": "wrap"}]});
    let shirt = shop.add_item(USER, shirt).await.line_id(0);
    let checkout = shop.check_out(USER).await.checkout_id();
    shop.edit(USER, &shirt, json!({"attributes": {"size": "L"}})).await.ok();
    shop.complete_by_id(&checkout, "order").await.ok();

    let again = add_all(read.with("{checkout_id}", &checkout).send(&shop).await).await;

    let wrapped = |size: &str| format!(r#"shirt{{"size":"{size}"}}=1 shirt{{"size":"{size}"}}/wrap=1"#);
    assert_eq!(again.lines(), format!("{} {}", wrapped("L"), wrapped("M")));

    shop.move_line(USER, &shirt, Some("weekly")).await.ok();
    let copied = add_all(shop.list(USER, "weekly").await).await;
    assert_eq!(copied.lines(), format!("{} {}", wrapped("M"), wrapped("L")));
    assert_eq!(shop.list(USER, "weekly").await.lines(), wrapped("L"));
}

#[tokio::test]
async fn an_order_takes_its_coupon_off_once() {
    let shop = Shop::open(&[]).await;
    let [enter, check_out, complete] = Recipe::titled("A coupon for one order").requests();
    shop.add(USER, "coat", 1).await.ok();
    shop.add(USER, "socks", 1).await.ok();
    enter.send(&shop).await.ok();
    let checkout = check_out.send(&shop).await.checkout_id();
    let complete = complete.with("{checkout_id}", &checkout);

    assert_eq!(complete.send(&shop.keyed("order")).await.body["cart_metadata"]["coupon"], "WELCOME");

    shop.assert_lasting(USER, "socks=1").await;
    assert_eq!(shop.cart(USER).await.body.get("metadata"), None);
    shop.keyed("order").complete_by_id(&checkout, "order-1001").await.problem(422, "idempotency_key_reused");
    let entered_again = enter.send(&shop).await;
    complete.send(&shop).await.ok();
    assert_eq!(shop.cart(USER).await.body, entered_again.body);
}

#[tokio::test]
async fn the_hourly_mail_finds_a_day_old_cart_and_knows_a_buyer() {
    let shop = Shop::open(&[]).await;
    let [list] = Recipe::titled("Abandoned-cart mail").requests();
    for user in ["user-buyer", "user-idle", "user-older", "user-recent", "guest-1"] {
        shop.add(user, "coat", 1).await.ok();
        shop.add(user, "socks", 1).await.ok();
    }
    shop.check_out("user-idle").await.ok();
    let checkout = shop.check_out_only("user-buyer", "coat").await.checkout_id();
    let order = shop.complete_by_id(&checkout, "order").await;
    shop.flush().await.ok();
    let minutes = "CASE user_id WHEN 'user-older' THEN 1530 WHEN 'user-recent' THEN 1410 ELSE 1470 END";
    shop.db.run(&format!("UPDATE cartback_carts SET updated_at = updated_at - INTERVAL ({minutes}) MINUTE")).await;

    let page = list.send(&shop).await.body;

    let [buyer, idle] = &page["carts"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!(buyer["last_order_at"], order.body["completed_at"]);
    assert_eq!(buyer["items"][0]["product_id"], "socks");
    assert_eq!(idle["user_id"], "user-idle");
    assert_eq!(idle.get("last_order_at"), None);
}

#[tokio::test]
async fn the_binary_log_shows_each_table_that_the_recipe_names() {
    let (_server, db) = Database::alone().await;
    let shop = Shop::on_servers(Redis::standalone("").await, db, &[]).await;
    let recipe = Recipe::titled("Following changes");
    shop.db.run("FLUSH BINARY LOGS").await;
    for _ in 0..10 {
        shop.add(USER, "tea", 1).await.ok();
    }
    shop.add_item(USER, json!({"product_id": "mug", "list": "saved"})).await.ok();
    shop.check_out(USER).await.ok();

    let logs: Vec<mysql_async::Row> = shop.db.rows("SHOW BINARY LOGS").await;
    let log: String = logs.last().unwrap().get(0).unwrap();
    let events: Vec<mysql_async::Row> = shop.db.rows(&format!("SHOW BINLOG EVENTS IN '{log}'")).await;
    // MariaDB also logs each statement, and some of those hold bytes that are not text.
    let events: Vec<String> = events.iter().filter_map(|event| event.get_opt("Info")?.ok()).collect();
    let count =
        |table: &str| events.iter().filter(|info| info.ends_with(&format!("{}.{table})", shop.db.name))).count();
    let tables: Vec<_> = recipe.0.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert!(!tables.is_empty() && tables.iter().all(|table| count(table) > 0), "{events:?}");
    assert_eq!(count("cartback_items"), 1, "ten clicks within a flush interval are one event");
}
