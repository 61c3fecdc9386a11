//! Add-ons: lines that belong to another line.

use serde_json::{Value, json};

use crate::support::{Api, Reply, Shop};

async fn add_wrapped(api: &Api, user: &str, product: &str, quantity: u64) -> Reply {
    let wrap = json!({"product_id": "wrap", "quantity": quantity});
    api.add_item(user, json!({"product_id": product, "quantity": quantity, "add_ons": [wrap]})).await.ok()
}

#[tokio::test]
async fn an_add_on_is_told_apart_by_its_parent_and_outlasts_redis() {
    let shop = Shop::open(&[]).await;
    add_wrapped(&shop, "ada", "kettle", 1).await;
    let mug = add_wrapped(&shop, "ada", "mug", 1).await.line_id(2);
    shop.add_item("ada", json!({"product_id": "wrap", "parent_line_id": mug})).await.ok();
    assert_eq!(shop.quantity("ada", "wrap").await.body["quantity"], 0);
    let cart = shop.add("ada", "wrap", 5).await;

    assert_eq!(cart.body["total_quantity"], 10);
    assert_eq!(cart.body["items"][0].get("parent_line_id"), None);
    assert_eq!(shop.another_instance(&[]).await.cart("ada").await.body, cart.body);
    shop.redis.wipe().await;
    shop.assert_lasting("ada", "kettle=1 kettle/wrap=1 mug=1 mug/wrap=2 wrap=5").await;
    assert_eq!(shop.remove("ada", "wrap").await.lines(), "kettle=1 kettle/wrap=1 mug=1 mug/wrap=2");
}

#[tokio::test]
async fn a_gift_cannot_be_bought_alone_and_goes_with_its_kettle() {
    let shop = Shop::open(&[]).await;
    let cart = shop.add_item("ada", json!({"product_id": "kettle", "add_ons": [{"product_id": "gift"}]})).await;

    for gift in [json!({"line_id": cart.line_id(1)}), json!({"product_id": "gift"}), cart.body["items"][1].clone()] {
        shop.check_out_with("ada", json!({"items": [gift]})).await.problem(409, "line_unavailable");
    }
    shop.remove("ada", "kettle").await.ok();

    shop.assert_lasting("ada", "").await;
}

#[tokio::test]
async fn add_ons_follow_an_edit_a_twin_and_a_whole_move() {
    let shop = Shop::open(&[]).await;
    add_wrapped(&shop, "ada", "cup", 1).await;
    let cart = add_wrapped(&shop, "ada", "mug", 2).await;
    shop.add_item("ada", json!({"product_id": "card", "parent_line_id": cart.line_id(2)})).await.ok();
    shop.flush().await.ok();

    shop.edit("ada", &cart.line_id(0), json!({"product_id": "mug"})).await.ok();
    shop.assert_lasting("ada", "mug=3 mug/wrap=3 mug/card=1").await;
    let rest = shop.move_with("ada", &cart.line_id(0), json!({"to": "saved", "quantity": 1})).await;
    assert_eq!(rest.lines(), "mug=2 mug/wrap=3 mug/card=1");
    shop.move_line("ada", &cart.line_id(0), Some("saved")).await.ok();

    shop.assert_lasting("ada", "").await;
    assert_eq!(shop.list("ada", "saved").await.lines(), "mug=3 mug/wrap=3 mug/card=1");
}

#[tokio::test]
async fn a_cart_and_its_lines_can_be_sent_back_as_get_gave_them() {
    let shop = Shop::open(&[]).await;
    add_wrapped(&shop, "ada", "kettle", 1).await;
    let cart = add_wrapped(&shop, "ada", "mug", 2).await;
    let items = cart.body["items"].as_array().unwrap();

    assert_eq!(shop.replace("ada", cart.body.clone()).await.body, cart.body);
    assert_eq!(shop.edit("ada", &cart.line_id(3), items[3].clone()).await.body, cart.body);
    assert_eq!(shop.on_cart("PUT", "ada", "/items/wrap", items[3].clone()).await.body, cart.body);
    assert_eq!(shop.check_out_with("ada", json!({"items": items})).await.body["items"], cart.body["items"]);
    assert_eq!(shop.replace("bo", json!({"items": items})).await.lines(), cart.lines());
    assert_eq!(shop.replace("ada", json!({"items": items[1..]})).await.lines(), "mug=2 mug/wrap=2");
}

#[tokio::test]
async fn gift_wrap_follows_a_guests_line_through_a_login_and_is_bought_there() {
    let shop = Shop::open(&[]).await;
    add_wrapped(&shop, "ada", "mug", 1).await;
    let kettle = shop.add("guest", "kettle", 1).await.line_id(0);
    shop.add_item("guest", json!({"product_id": "wrap", "parent_line_id": kettle})).await.ok();
    let hold = shop.hold("guest", "kettle").await;
    assert_eq!(hold.lines(), "kettle=1 kettle/wrap=1");
    add_wrapped(&shop, "guest", "kettle", 1).await;

    shop.merge("ada", "guest", "sum").await.ok();

    shop.assert_lasting("ada", "mug=1 mug/wrap=1 kettle=2 kettle/wrap=2").await;
    shop.check_out_only("ada", "kettle").await.problem(409, "checkout_held");
    assert_eq!(shop.check_out_only("ada", "mug").await.lines(), "mug=1 mug/wrap=1");
    assert_eq!(shop.complete_by_id(&hold.checkout_id(), "order").await.body["items"], hold.body["items"]);
    shop.assert_lasting("ada", "mug=1 mug/wrap=1 kettle=1 kettle/wrap=1").await;
}

#[tokio::test]
async fn a_checkout_takes_add_ons_in_full_unless_they_are_named_with_a_quantity() {
    let shop = Shop::open(&[]).await;
    let kettle = add_wrapped(&shop, "ada", "kettle", 3).await.line_id(0);
    let one_kettle = json!({"line_id": kettle, "quantity": 1});
    let one_wrap = json!({"product_id": "wrap", "parent_line_id": kettle, "quantity": 1});
    assert_eq!(shop.check_out_with("ada", json!({"items": [one_kettle]})).await.lines(), "kettle=1 kettle/wrap=3");

    let checkout = shop.check_out_with("ada", json!({"items": [one_wrap, one_kettle]})).await;

    shop.complete_by_id(&checkout.checkout_id(), "order").await.ok();
    shop.assert_lasting("ada", "kettle=2 kettle/wrap=2").await;
}

#[tokio::test]
async fn an_order_meets_a_parent_that_changed_during_the_payment() {
    let shop = Shop::open(&[]).await;
    let warranty = |kettle| json!({"op": "add", "product_id": "warranty", "parent_line_id": kettle});
    let edit = |kettle| json!({"op": "edit", "line_id": kettle, "product_id": "pot"});
    for (user, change, left) in [("ada", warranty as fn(String) -> Value, ""), ("bo", edit, "pot=1 pot/wrap=1")] {
        let kettle = add_wrapped(&shop, user, "kettle", 1).await.line_id(0);
        let checkout = shop.check_out(user).await.checkout_id();
        shop.patch(user, json!([change(kettle)])).await.ok();

        shop.complete_by_id(&checkout, "order").await.ok();

        assert_eq!(shop.cart(user).await.lines(), left);
    }
}

#[tokio::test]
async fn the_public_tables_join_an_add_on_to_its_parent() {
    let shop = Shop::open(&[]).await;
    let mug = add_wrapped(&shop, "ada", "mug", 1).await.line_id(0);
    shop.move_line("ada", &mug, Some("saved")).await.ok();
    add_wrapped(&shop, "ada", "kettle", 1).await;

    shop.check_out("ada").await.ok();

    for (table, owner, parent) in
        [("items", "user_id", "kettle"), ("list_items", "user_id", "mug"), ("checkout_items", "checkout_id", "kettle")]
    {
        let join = format!(
            "SELECT CONCAT(parent.product_id, '/', add_on.product_id) FROM cartback_{table} AS add_on \
             JOIN cartback_{table} AS parent ON parent.{owner} = add_on.{owner} AND parent.added_at = add_on.parent_added_at"
        );
        assert_eq!(shop.db.rows::<String>(&join).await, [format!("{parent}/wrap")]);
    }
}

#[tokio::test]
async fn a_bad_add_on_gets_a_clear_error_and_changes_nothing() {
    let shop = Shop::open(&[]).await;
    add_wrapped(&shop, "ada", "kettle", 1).await;
    let before = shop.add("ada", "mug", 1).await;
    let [kettle, wrap, mug] = [0, 1, 2].map(|place| before.line_id(place));
    let bow = json!({"product_id": "bow"});
    let add = |mut change: Value| {
        change["op"] = "add".into();
        change["product_id"] = "box".into();
        change
    };
    for (change, state, detail) in [
        (add(json!({"parent_line_id": "l1"})), "404 not_found", "parent_line_id: there is no such"),
        (add(json!({"parent_line_id": kettle, "list": "saved"})), "404 not_found", "parent_line_id: there is no such"),
        (add(json!({"parent_line_id": wrap})), "422 invalid_request", "parent_line_id: an add-on cannot"),
        (add(json!({"parent_line_id": kettle, "add_ons": [bow]})), "422 invalid_request", "parent_line_id: an add-on"),
        (
            add(json!({"add_ons": [{"product_id": "bow", "add_ons": [bow]}]})),
            "422 invalid_request",
            "add_ons[0].add_ons:",
        ),
        (
            add(json!({"add_ons": [{"product_id": "bow", "quantity": 0}]})),
            "422 invalid_request",
            "add_ons[0].quantity:",
        ),
        (add(json!({"add_ons": vec![&bow; 101]})), "422 invalid_request", "add_ons: must be at most 100"),
        (
            add(json!({"add_ons": [bow, {"product_id": "wrap", "max_product_quantity": 1}]})),
            "409 quantity_limit",
            "add_ons[1].quantity:",
        ),
        (json!({"op": "remove", "line_id": mug, "add_ons": [bow]}), "422 invalid_request", "add_ons: go only with"),
        (json!({"op": "move", "line_id": wrap, "to": "saved"}), "422 invalid_request", "line_id: an add-on moves"),
        (
            json!({"op": "edit", "line_id": wrap, "parent_line_id": mug}),
            "422 invalid_request",
            "parent_line_id: is not",
        ),
    ] {
        let reply = shop.patch("ada", json!([{"op": "add", "product_id": "tea"}, change])).await;
        assert_eq!(reply.state(), state, "{}", reply.body);
        assert!(reply.body["detail"].as_str().unwrap().starts_with(&format!("changes[1].{detail}")), "{}", reply.body);
    }
    let orphan = json!({"items": [{"product_id": "bow", "quantity": 1, "parent_line_id": "l1"}]});
    assert!(shop.replace("ada", orphan).await.problem(404, "not_found").starts_with("items[0].parent_line_id"));
    assert_eq!(shop.cart("ada").await.body, before.body);
}

#[tokio::test]
async fn a_key_is_bound_to_the_parent_the_add_ons_the_list_and_the_limit() {
    let shop = Shop::open(&[]).await;
    let kettle = shop.add("ada", "kettle", 1).await.line_id(0);
    shop.keyed("add").add("ada", "wrap", 1).await.ok();
    for (field, value) in [
        ("parent_line_id", json!(kettle)),
        ("add_ons", json!([{"product_id": "bow"}])),
        ("list", json!("saved")),
        ("max_product_quantity", json!(5)),
    ] {
        let other = json!({"product_id": "wrap", field: value});
        shop.keyed("add").add_item("ada", other).await.problem(422, "idempotency_key_reused");
    }
    let same = json!({"product_id": "wrap", "parent_line_id": null, "add_ons": [], "list": null});
    assert!(shop.keyed("add").add_item("ada", same).await.replayed());
}
