//! Format 2. The head of release-0.2.sql says what each user's cart has been through.

use serde_json::json;

use super::releases::{RELEASE_0_2, redis_from};
use super::{repeat_keyed_requests, states_of_checkouts};
use crate::support::{Redis, Shop};

const OLD_SNAPSHOT: &str = include_str!("../../fixtures/release-0.2-snapshot.json");

/// Whatever had been acknowledged has to be there, even if Redis is wiped or goes back in time before the upgrade.
async fn whatever_redis_holds(check: impl AsyncFn(&Shop)) {
    RELEASE_0_2.after_upgrade(&check).await;
    for redis in [Redis::standalone("").await, redis_from(OLD_SNAPSHOT).await] {
        check(&RELEASE_0_2.upgrade_beside(redis).await).await;
    }
}

/// The fixture's holds lasted an hour from when it was made.
async fn renew_holds(shop: &Shop) {
    let renew =
        "UPDATE cartback_checkouts SET held_until = UTC_TIMESTAMP() + INTERVAL 1 DAY WHERE held_until IS NOT NULL";
    shop.db.run(renew).await;
}

#[tokio::test]
async fn carts_keep_their_lines_versions_and_keys() {
    let versions = [
        ("stored", 1_799_093_930_237_937),
        ("dirty", 1_799_093_930_246_560),
        ("half-stored", 1_799_093_930_254_523),
        ("evicted", 1_799_093_930_262_962),
    ];
    whatever_redis_holds(async |shop| {
        for (user, version) in versions {
            for reply in repeat_keyed_requests(shop, user).await {
                assert!(reply.replayed(), "{user}: {reply:?}");
                assert_eq!(reply.lines(), r#"tea=5 teapot=1 mug{"engraving":"Zoë \"A\"","size":"L"}=1 spoon=3"#);
                assert_eq!(reply.version(), version);
            }
            assert_eq!(shop.keyed("set").set(user, "teapot", 3).await.status, 422);
            assert_eq!(shop.cart(&format!("guest-of-{user}")).await.lines(), "");
        }
        for (user, lines) in [("changed", "tea=3"), ("cached", "tea=8"), ("overtaken", "tea=3")] {
            assert_eq!(shop.add(user, "tea", 1).await.lines(), lines, "{user}");
            shop.assert_lasting(user, lines).await;
        }
    })
    .await;
}

#[tokio::test]
async fn metadata_stays_on_carts_lines_and_checkouts() {
    whatever_redis_holds(async |shop| {
        let of_cart = json!({"coupon": "WINTER10", "note": "Zoë\n\"A\""});
        for user in ["noted-stored", "noted-dirty"] {
            let cart = shop.cart(user).await.body;
            assert_eq!(cart["metadata"], of_cart, "{user}");
            assert_eq!(cart["items"][0]["metadata"], json!({"unit_price": 1999}), "{user}");
        }
        let checkout =
            shop.keyed("checkout").check_out_with("noted-stored", json!({"metadata": {"amount": 1999}})).await;
        assert!(checkout.replayed());
        assert_eq!(checkout.body["cart_metadata"], of_cart);
        assert_eq!(checkout.body["metadata"]["amount"], 1999);
    })
    .await;
}

#[tokio::test]
async fn checkouts_keep_their_status_their_holds_and_their_owners() {
    whatever_redis_holds(async |shop| {
        renew_holds(shop).await;
        assert_eq!(
            states_of_checkouts(shop, "ordered").await,
            ["superseded by order", "completed", "cancelled", "open"]
        );
        let open = shop.keyed("next").check_out("ordered").await;
        assert!(open.replayed());
        assert_eq!(shop.complete_by_id(&open.checkout_id(), "order-3").await.state(), "completed");

        let refusal = shop.check_out("holder").await;
        refusal.problem(409, "checkout_held");
        assert_eq!(shop.complete_by_id(&refusal.checkout_id(), "order-4").await.lines(), "coat=1");

        let moved = shop.keyed("checkout").check_out("merged-away").await;
        assert_eq!((moved.state().as_str(), &moved.body["merged_into"]), ("superseded by merge", &json!("heir")));
        assert_eq!(shop.complete_paid(&moved.checkout_id(), "order-5").await.state(), "completed late");
        for (user, lines) in [("ordered", ""), ("holder", "milk=1"), ("heir", "")] {
            shop.assert_lasting(user, lines).await;
        }
    })
    .await;
}

#[tokio::test]
async fn merges_under_way_count_once_and_take_their_holds_along() {
    whatever_redis_holds(async |shop| {
        renew_holds(shop).await;
        for guest in ["frozen", "absorbed", "adopted"] {
            let host = &format!("host-of-{guest}");
            assert_eq!(shop.keyed("login").merge(host, guest, "sum").await.lines(), "tea=3", "{guest}");
            assert_eq!(shop.cart(guest).await.lines(), "", "{guest}");
        }
        let refusal = shop.check_out("host-of-adopted").await;
        refusal.problem(409, "checkout_held");
        shop.complete_by_id(&refusal.checkout_id(), "order-6").await.ok();
        for (user, lines) in [("host-of-adopted", "tea=1"), ("host-of-absorbed", "tea=3"), ("absorbed", "")] {
            shop.assert_lasting(user, lines).await;
        }
    })
    .await;
}

#[tokio::test]
async fn erased_carts_stay_erased_and_can_be_used_again() {
    whatever_redis_holds(async |shop| {
        for user in ["erased", "voided"] {
            let cart = shop.cart(user).await;
            assert_eq!((cart.lines().as_str(), cart.version()), ("", 0), "{user}");
        }
        assert_eq!(shop.cart("returned").await.lines(), "tea=1");
        shop.erase("erasing").await.ok();
        shop.flush().await.ok();
        assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
        assert_eq!(shop.db.count("cartback_carts WHERE user_id IN ('erased', 'voided')").await, 0);

        for user in ["erased", "voided", "returned"] {
            assert_eq!(states_of_checkouts(shop, user).await, [""; 0]);
            shop.set(user, "tea", 2).await.ok();
            assert_eq!(shop.check_out(user).await.status, 201);
            shop.assert_lasting(user, "tea=2").await;
        }
    })
    .await;
}

#[tokio::test]
async fn writes_an_order_and_an_erasure_that_only_redis_has_are_carried_out() {
    RELEASE_0_2
        .after_upgrade(async |shop| {
            let winner = shop.keyed("winner").check_out("ordering").await.checkout_id();
            shop.complete("ordering", &winner, "another-order").await.problem(409, "checkout_completed");
            assert_eq!(states_of_checkouts(shop, "ordering").await, ["superseded by order", "completed"]);
            for (user, lines) in [("ordering", "milk=1"), ("unjournaled", "tea=6"), ("leftover", "tea=4")] {
                shop.assert_lasting(user, lines).await;
            }
            shop.assert_erased("erasing").await;
            assert_eq!(shop.db.tables_with("erasing").await, [""; 0]);
            assert_eq!(shop.db.tables_with("secret").await, [""; 0]);
        })
        .await;
}

#[tokio::test]
async fn an_order_that_was_lost_with_redis_can_be_repeated() {
    let shop = RELEASE_0_2.upgrade_beside(Redis::standalone("").await).await;
    assert_eq!(shop.cart("ordering").await.lines(), "coat=1 hat=1 milk=1");
    let winner = shop.keyed("winner").check_out("ordering").await.checkout_id();
    assert_eq!(shop.complete("ordering", &winner, "order-2").await.state(), "completed");
    shop.assert_lasting("ordering", "milk=1").await;
}
