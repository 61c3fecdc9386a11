//! Erasing a user takes every checkout that was ever theirs.

use serde_json::json;

use super::{fill, state_of};
use crate::support::Shop;

/// Erases the user, and checks that neither store names them after the next flush.
async fn erase(shop: &Shop, user: &str) {
    assert_eq!(shop.erase(user).await.status, 204);
    shop.flush().await.ok();
    assert_eq!(shop.db.tables_with(user).await, [""; 0], "tables that name {user}");
    assert_eq!(shop.db.count("cartback_journal").await, 0);
    assert_ne!(shop.redis.ttl(user).await, Some(-1), "Redis keeps {user} for good");
}

under_every_ack! {
    async fn a_guests_engraving_is_erased_with_the_user_who_logged_in(shop) {
        shop.add_item("guest", json!({"product_id": "mug", "attributes": {"engraving": "For Grace"}})).await.ok();
        let id = shop.keyed("pay").check_out("guest").await.checkout_id();
        shop.complete_by_id(&id, "order-of-the-mug").await.ok();
        shop.merge("lovelace", "guest", "max").await.ok();
        assert_eq!(shop.db.tables_with("For Grace").await, ["cartback_checkout_items"]);

        erase(&shop, "lovelace").await;

        for text in ["For Grace", "order-of-the-mug", &id] {
            assert_eq!(shop.db.tables_with(text).await, [""; 0], "tables with {text}");
        }
        shop.checkout("guest", &id).await.problem(404, "not_found");
    }

    async fn each_user_of_a_chain_of_merges_erases_its_checkouts(shop) {
        for erased in 0..3 {
            let users = ["guest", "device", "member"].map(|user| format!("{user}-{erased}"));
            fill(&shop, &users[0], "coat=1").await;
            let held = shop.hold(&users[0], "coat").await.checkout_id();
            shop.merge(&users[1], &users[0], "max").await.ok();
            shop.merge(&users[2], &users[1], "max").await.ok();

            erase(&shop, &users[erased]).await;

            shop.complete_paid(&held, "order").await.problem(404, "not_found");
            assert_eq!(shop.db.tables_with(&held).await, [""; 0]);
            let left = if erased == 2 { "409 cart_empty" } else { "open" };
            assert_eq!(shop.check_out(&users[2]).await.state(), left, "after erasing {}", users[erased]);
        }
    }

    async fn erasing_a_guest_leaves_the_users_own_checkouts(shop) {
        fill(&shop, "ada", "hat=1").await;
        let own = shop.hold("ada", "hat").await.checkout_id();
        fill(&shop, "visitor", "coat=1").await;
        shop.hold("visitor", "coat").await.ok();
        shop.merge("ada", "visitor", "max").await.ok();

        erase(&shop, "visitor").await;

        assert_eq!(shop.checkout_ids("ada", 10).await, [own.as_str()]);
        assert_eq!(state_of(&shop, &own).await, "open");
        shop.assert_lasting("ada", "hat=1 coat=1").await;
    }

    async fn erasing_an_id_never_seen_leaves_no_trace(shop) {
        erase(&shop, "stranger").await;

        shop.redis.wipe().await;
        assert_eq!(shop.cart("stranger").await.version(), 0);
    }

    async fn an_erased_user_can_pay_again(shop) {
        for flushed in [false, true] {
            fill(&shop, "ada", "coat=1").await;
            let held = shop.keyed(flushed).hold("ada", "coat").await.checkout_id();
            shop.erase("ada").await.ok();
            shop.cancel(&held).await.problem(404, "not_found");
            if flushed {
                shop.flush().await.ok();
            }

            fill(&shop, "ada", "coat=2").await;
            let again = shop.keyed(flushed).hold("ada", "coat").await;

            assert_eq!(again.status, 201);
            shop.flush().await.ok();
            assert_eq!(shop.complete_by_id(&again.checkout_id(), "order").await.state(), "completed");
            shop.assert_lasting("ada", "").await;
        }
    }
}
