//! Lists: moving lines to and fro, and where that meets the rest.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Api, Reply, Shop, insist};

const SAVED: Option<&str> = Some("saved");

async fn save(api: &Api, user: &str, product: &str, quantity: u64) -> Reply {
    api.add_item(user, json!({"product_id": product, "quantity": quantity, "list": "saved"})).await.ok()
}

async fn saved(api: &Api, user: &str) -> String {
    api.list(user, "saved").await.lines()
}

under_every_ack! {
    async fn a_line_moves_to_a_list_and_back_as_it_was(shop) {
        let mug = json!({"product_id": "mug", "quantity": 2, "attributes": {"size": "M"}, "metadata": {"price": 9}});
        shop.add_item("ada", mug).await.ok();
        let before = shop.add("ada", "tea", 1).await;
        assert_eq!(before.body.get("lists"), None);

        let moved = shop.move_line("ada", &before.line_id(0), Some("für/später")).await;

        assert_eq!(moved.body["lists"], json!({"für/später": 1}));
        assert_eq!(moved.body["total_quantity"], 1);
        shop.assert_lasting("ada", "tea=1").await;
        let list = shop.list("ada", "für/später").await;
        assert_eq!(list.body, json!({"name": "für/später", "version": moved.version(), "items": [before.body["items"][0]]}));
        assert_eq!(shop.db.lines("ada").await, "tea=1");

        let back = shop.move_line("ada", &before.line_id(0), None).await;
        assert_eq!(back.body["items"], before.body["items"]);
        assert_eq!(back.body.get("lists"), None);
        shop.reload().await;
        assert_eq!(shop.db.count("cartback_list_items").await, 0);
    }

    async fn no_race_of_moves_adds_merges_and_orders_loses_or_doubles_a_unit(shop) {
        const ROUNDS: u64 = 25;
        let other = shop.another_instance(&[]).await;
        let to_and_fro = async |api: &Api, quantity: Value| {
            for _ in 0..ROUNDS {
                for (from, to) in [(None, SAVED), (SAVED, None)] {
                    let change = json!({"op": "move", "product_id": "mug", "list": from, "to": to, "quantity": quantity});
                    let moved = api.patch("ada", json!([change])).await;
                    assert!(moved.succeeded() || moved.status == 404, "{}", moved.body);
                }
            }
        };
        let adding = async {
            for _ in 0..ROUNDS {
                other.add("ada", "mug", 2).await.ok();
                save(&shop, "guest", "mug", 1).await;
                shop.add("guest", "mug", 1).await.ok();
                other.merge("ada", "guest", "sum").await.ok();
            }
        };
        // An order leaves lists alone, so it buys a product that only ever moves into the cart.
        let ordering = async {
            for order in 0..ROUNDS {
                save(&other, "ada", "tea", 2).await;
                let change = json!({"op": "move", "product_id": "tea", "list": "saved", "to": null, "quantity": 1});
                shop.patch("ada", json!([change])).await.ok();
                let checkout = shop.check_out_only("ada", "tea").await.checkout_id();
                other.complete_by_id(&checkout, &order.to_string()).await.ok();
            }
        };

        tokio::join!(to_and_fro(&shop, Value::Null), to_and_fro(&other, 1.into()), adding, ordering);

        shop.reload().await;
        let lines = [shop.cart("ada").await.pairs(), shop.list("ada", "saved").await.pairs()].concat();
        let units = |product| lines.iter().filter(|line| line.0 == product).map(|line| line.1).sum::<u64>();
        assert_eq!([units("mug"), units("tea")], [4 * ROUNDS, ROUNDS]);
        assert_eq!(saved(&shop, "guest").await, "");
    }
}

#[tokio::test]
async fn the_journal_keeps_lists_whether_or_not_the_tables_have_them() {
    let shop = Shop::open(&[]).await;
    for user in ["stored", "changed", "emptied"] {
        save(&shop, user, "mug", 1).await;
    }
    shop.reload().await;
    save(&shop, "new", "mug", 1).await;
    save(&shop, "changed", "mug", 1).await;
    shop.empty_list("emptied", "saved").await.ok();
    let expected = [("stored", "mug=1"), ("changed", "mug=2"), ("emptied", ""), ("new", "mug=1")];
    for (user, _) in expected {
        shop.add(user, "tea", 1).await.ok();
    }

    shop.redis.wipe().await;

    for (user, list) in expected {
        assert_eq!(saved(&shop, user).await, list, "{user}");
        shop.assert_lasting(user, "tea=1").await;
        assert_eq!(saved(&shop, user).await, list, "{user} after a reload");
    }
}

#[tokio::test]
async fn saving_a_mug_while_another_tab_adds_two_leaves_three() {
    let shop = Shop::open(&[]).await;
    let other = shop.another_instance(&[]).await;
    let race = async |user: usize| {
        let user = &user.to_string();
        let mug = shop.add(user, "mug", 1).await.line_id(0);
        tokio::join!(shop.move_line(user, &mug, SAVED), other.add(user, "mug", 2));
        [shop.cart(user).await.lines(), saved(&shop, user).await]
    };
    for outcome in join_all((0..20).map(race)).await {
        assert!(outcome == ["", "mug=3"] || outcome == ["mug=2", "mug=1"], "{outcome:?}");
    }
}

#[tokio::test]
async fn a_move_counts_once_and_a_product_can_be_saved_again() {
    let shop = Shop::open(&[]).await;
    let mug = shop.add("ada", "mug", 3).await.line_id(0);
    let one = json!({"to": "saved", "quantity": 1});
    for is_repeat in [false, true] {
        let moved = shop.keyed("save").move_with("ada", &mug, one.clone()).await;
        assert_eq!((moved.lines().as_str(), moved.replayed()), ("mug=2", is_repeat));
    }
    for other in [json!({"to": "wishes", "quantity": 1}), json!({"to": "saved"})] {
        shop.keyed("save").move_with("ada", &mug, other).await.problem(422, "idempotency_key_reused");
    }
    let copy = shop.list("ada", "saved").await.line_id(0);
    assert_ne!(copy, mug);
    assert_eq!(shop.remove_line("ada", &copy).await.body.get("lists"), None);

    let moved = shop.move_line("ada", &mug, SAVED).await;

    assert_eq!(shop.move_line("ada", &mug, SAVED).await.body, moved.body);
    assert_eq!(saved(&shop, "ada").await, "mug=2");
}

#[tokio::test]
async fn a_listed_line_is_changed_by_its_id_or_by_its_list() {
    let shop = Shop::open(&[]).await;
    shop.add("ada", "mug", 1).await.ok();
    save(&shop, "ada", "mug", 2).await;
    save(&shop, "ada", "cup", 4).await;
    let list = shop.list("ada", "saved").await;
    assert_eq!(shop.with("if-none-match", list.header("etag")).list("ada", "saved").await.status, 304);

    shop.edit("ada", &list.line_id(1), json!({"product_id": "mug"})).await.ok();
    shop.patch("ada", json!([{"op": "subtract", "product_id": "mug", "list": "saved"}])).await.ok();

    assert_eq!(saved(&shop, "ada").await, "mug=5");
    assert_eq!(shop.quantity("ada", "mug").await.body["quantity"], 1);
    assert_eq!(shop.list("ada", "Saved").await.lines(), "");
    shop.keyed("empty").empty_list("ada", "other").await.ok();
    shop.keyed("empty").empty_list("ada", "saved").await.problem(422, "idempotency_key_reused");
    assert_eq!(shop.empty_list("ada", "saved").await.lines(), "mug=1");
    assert_eq!(saved(&shop, "ada").await, "");
}

#[tokio::test]
async fn replacing_emptying_and_ordering_leave_lists_alone() {
    let shop = Shop::open(&[]).await;
    save(&shop, "ada", "mug", 2).await;
    shop.check_out("ada").await.problem(409, "cart_empty");
    let listed = shop.list("ada", "saved").await;
    let by_id = json!({"items": [{"line_id": listed.line_id(0)}]});
    shop.check_out_with("ada", by_id).await.problem(409, "line_unavailable");

    let cart = shop.add("ada", "mug", 1).await;
    assert_eq!(shop.replace("ada", cart.body.clone()).await.body, cart.body);
    let copied = shop.replace("ada", json!({"items": listed.body["items"], "lists": {}})).await;
    assert_eq!(copied.lines(), "mug=2");
    let checkout = shop.check_out("ada").await;
    assert_eq!(checkout.lines(), "mug=2");
    shop.complete_by_id(&checkout.checkout_id(), "order").await.ok();
    shop.empty("ada").await.ok();

    shop.assert_lasting("ada", "").await;
    assert_eq!(shop.list("ada", "saved").await.body["items"], listed.body["items"]);
}

#[tokio::test]
async fn a_held_line_stays_held_through_a_list() {
    let shop = Shop::open(&[]).await;
    let coat = shop.add("ada", "coat", 1).await.line_id(0);
    let hold = shop.hold("ada", "coat").await.checkout_id();
    shop.move_line("ada", &coat, SAVED).await.ok();
    shop.move_line("ada", &coat, None).await.ok();
    shop.check_out("ada").await.problem(409, "checkout_held");
    shop.move_line("ada", &coat, SAVED).await.ok();

    assert_eq!(shop.complete_by_id(&hold, "order").await.state(), "completed");

    assert_eq!(saved(&shop, "ada").await, "coat=1");
}

#[tokio::test]
async fn a_guest_who_has_only_lists_brings_them_to_a_merge() {
    let shop = Shop::open(&[]).await;
    for (strategy, mugs) in [("max", 3), ("sum", 5), ("keep", 3), ("overwrite", 2)] {
        save(&shop, strategy, "mug", 3).await;
        save(&shop, "guest", "mug", 2).await;
        shop.add_item("guest", json!({"product_id": "lamp", "list": "wishes"})).await.ok();

        let merged = shop.merge(strategy, "guest", strategy).await;

        assert_eq!(merged.body["lists"], json!({"saved": 1, "wishes": 1}));
        shop.reload().await;
        assert_eq!(saved(&shop, strategy).await, format!("mug={mugs}"));
        assert_eq!(shop.cart("guest").await.body.get("lists"), None);
    }
}

#[tokio::test]
async fn listed_lines_count_towards_the_limits_on_lines_and_size() {
    let shop = Shop::open(&["--max-lines=2000"]).await;
    let to_list = |list: &str, count: usize, note: usize| -> Value {
        let metadata = json!({"note": "x".repeat(note)});
        (0..count)
            .map(|product| json!({"op": "add", "product_id": product, "list": list, "metadata": metadata}))
            .collect()
    };
    // So many changes can outlast a request's deadline on a busy machine.
    let add_to_list = async |user, list, count, note| {
        insist(async || shop.keyed(list).patch(user, to_list(list, count, note)).await).await
    };
    add_to_list("many", "saved", 2000, 1).await.ok();
    shop.add("many", "tea", 1).await.problem(409, "too_many_lines");
    save(&shop, "guest", "tea", 1).await;
    shop.merge("many", "guest", "sum").await.problem(409, "too_many_lines");
    assert_eq!(saved(&shop, "guest").await, "tea=1");

    add_to_list("large", "saved", 1000, 2000).await.ok();
    add_to_list("large", "wishes", 600, 2000).await.problem(409, "cart_too_large");
    shop.assert_lasting("large", "").await;
    assert_eq!(shop.list("many", "saved").await.pairs().len(), 2000);
}

#[tokio::test]
async fn a_bad_move_gets_a_clear_error_and_changes_nothing() {
    let shop = Shop::open(&["--max-quantity=5"]).await;
    save(&shop, "ada", "mug", 3).await;
    let before = shop.add("ada", "mug", 3).await;
    let mug = before.line_id(0);
    for (body, field) in [
        (json!({}), "`to`"),
        (json!({"to": ""}), "to:"),
        (json!({"to": ["saved"]}), "to:"),
        (json!({"to": "saved", "quantity": 0}), "quantity:"),
        (json!({"to": "saved", "list": "wishes"}), "`list`"),
    ] {
        let detail = shop.move_with("ada", &mug, body).await.problem(422, "invalid_request");
        assert!(detail.contains(field), "{detail}");
    }
    for (change, field) in [
        (json!({"op": "move", "line_id": mug}), "changes[0].to:"),
        (json!({"op": "move", "line_id": mug, "to": null, "quantity": 0}), "changes[0].quantity:"),
        (json!({"op": "add", "line_id": mug, "to": "saved"}), "changes[0].to:"),
        (json!({"op": "add", "product_id": "mug", "list": ".."}), "changes[0].list:"),
    ] {
        let detail = shop.patch("ada", json!([change])).await.problem(422, "invalid_request");
        assert!(detail.starts_with(field), "{detail}");
    }
    assert!(shop.list("ada", &"x".repeat(129)).await.problem(422, "invalid_request").starts_with("name:"));
    shop.move_line("ada", "l1", SAVED).await.problem(404, "not_found");
    shop.move_line("ada", &mug, SAVED).await.problem(409, "quantity_limit");
    shop.if_match(1).move_line("ada", &mug, Some("wishes")).await.problem(412, "version_mismatch");
    assert_eq!(shop.cart("ada").await.body, before.body);
}

#[tokio::test]
async fn erasure_takes_a_users_lists() {
    let shop = Shop::open(&[]).await;
    save(&shop, "ada", "secret-stored", 1).await;
    shop.flush().await.ok();
    save(&shop, "ada", "secret-dirty", 1).await;

    shop.erase("ada").await.ok();

    assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
    assert_eq!(saved(&shop, "ada").await, "");
    shop.assert_erased("ada").await;
    assert_eq!(save(&shop, "ada", "mug", 1).await.body["lists"], json!({"saved": 1}));
}

#[tokio::test]
async fn lists_are_not_abandoned_and_are_purged_only_on_request() {
    let shop = Shop::open(&[]).await;
    save(&shop, "saver", "lamp", 1).await;
    save(&shop, "both", "lamp", 1).await;
    shop.add("both", "tea", 1).await.ok();
    shop.add("plain", "tea", 1).await.ok();
    shop.make_old().await;

    let abandoned = shop.send("GET /v1/admin/carts?include=items").await.body;
    assert_eq!(abandoned["carts"].as_array().unwrap().len(), 2);
    assert!(!abandoned.to_string().contains("lamp"), "{abandoned}");
    assert_eq!(shop.send("GET /v1/admin/carts?product_id=lamp").await.body["carts"], json!([]));

    assert!(shop.run(&["purge", "--idle-for=90d"]).await.ok().starts_with("Carts deleted: 1."));
    assert_eq!(shop.db.lines("both").await, "tea=1");
    assert!(shop.run(&["purge", "--idle-for=90d", "--with-lists"]).await.ok().starts_with("Carts deleted: 2."));
    assert_eq!(shop.db.count("cartback_list_items").await, 0);
    shop.assert_erased("saver").await;
}

#[tokio::test]
async fn a_flush_of_a_click_does_not_touch_the_rows_of_lists() {
    let shop = Shop::open(&[]).await;
    save(&shop, "ada", "mug", 1).await;
    shop.reload().await;
    shop.add("ada", "tea", 1).await.ok();
    let mut rival = shop.db.connect().await;
    mysql_async::prelude::Queryable::query_drop(&mut rival, "LOCK TABLES cartback_list_items WRITE").await.unwrap();

    shop.flush().await.ok();

    assert_eq!(shop.db.lines("ada").await, "tea=1");
}

#[tokio::test]
async fn a_damaged_list_in_redis_is_read_again_from_the_tables() {
    let shop = Shop::open(&[]).await;
    save(&shop, "ada", "mug", 1).await;
    shop.flush().await.ok();
    shop.redis.tamper("ada", "lists", "damaged").await;

    assert_eq!(saved(&shop.another_instance(&[]).await.api, "ada").await, "mug=1");
}

#[tokio::test]
async fn a_resync_puts_back_the_rows_of_a_list() {
    let shop = Shop::open(&[]).await;
    save(&shop, "ada", "mug", 1).await;
    shop.flush().await.ok();
    shop.db.run("DELETE FROM cartback_list_items").await;

    shop.run(&["resync"]).await.ok();

    shop.redis.wipe().await;
    assert_eq!(saved(&shop, "ada").await, "mug=1");
}

#[tokio::test]
async fn a_damaged_row_of_a_list_affects_only_its_user_who_can_be_erased() {
    let shop = Shop::open(&[]).await;
    save(&shop, "ada", "mug", 1).await;
    save(&shop, "bo", "mug", 1).await;
    shop.reload().await;
    shop.db.run("UPDATE cartback_list_items SET metadata = 'x' WHERE user_id = 'ada'").await;

    let (ada, bo) = tokio::join!(shop.cart("ada"), saved(&shop, "bo"));

    ada.problem(503, "unavailable");
    assert_eq!(bo, "mug=1");
    shop.erase("ada").await.ok();
    assert_eq!(shop.db.count("cartback_list_items").await, 1);
}

#[tokio::test]
async fn more_listed_lines_than_one_load_takes_are_all_loaded() {
    let shop = Shop::open(&[]).await;
    let users: Vec<_> = (0..14).map(|user| user.to_string()).collect();
    let changes: Value =
        (0..1000).map(|product| json!({"op": "add", "product_id": product, "list": "saved"})).collect();
    for user in &users {
        shop.patch(user, changes.clone()).await.ok();
    }
    shop.reload().await;

    for cart in join_all(users.iter().map(|user| shop.cart(user))).await {
        assert_eq!(cart.body["lists"], json!({"saved": 1000}));
    }
}

#[tokio::test]
async fn the_migration_for_lists_can_be_cut_off_and_run_again() {
    let shop = Shop::open(&[]).await;
    let forget_migration = "DELETE FROM cartback_migrations WHERE version >= 4";
    shop.db.run("DROP TABLE cartback_list_items; ALTER TABLE cartback_checkout_items DROP parent_added_at").await;
    for _ in 0..2 {
        shop.db.run(forget_migration).await;
        shop.run(&["migrate"]).await.ok();
        save(&shop, "ada", "mug", 1).await;
        shop.reload().await;
    }
    assert_eq!(saved(&shop, "ada").await, "mug=2");
    shop.add("ada", "tea", 1).await.ok();
    assert_eq!(shop.check_out("ada").await.status, 201);
}
