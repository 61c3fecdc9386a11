//! Shoppers who use the same carts at the same time.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Traffic, checkout_in};
use crate::faults::history::STALL;
use crate::support::Reply;

const FAMILY_CARTS: [&str; 4] = ["family0", "family1", "family2", "family3"];

impl Traffic {
    pub async fn share_carts(&self, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        for turn in 0.. {
            if self.stop.get() {
                return;
            }
            let family = *FAMILY_CARTS.choose(&mut random).unwrap();
            let unit = format!("unit{seed}-{turn}");
            match random.random_range(0..22) {
                0..9 => self.add_tea(family).await,
                9..15 => self.count_tea(family).await,
                15..17 => self.race_to_pay(&unit, json!({"hold_for": "1h"})).await,
                17 => self.race_to_pay(&unit, json!({"items": [{"product_id": unit}], "hold_for": "1h"})).await,
                18 => self.race_to_pay(&unit, Value::Null).await,
                19 => self.buy_from_a_list(&unit).await,
                20 => self.bring_a_list(&format!("saver{seed}"), &unit).await,
                _ => self.bring_a_hold(&format!("passer{seed}"), &unit).await,
            }
            // A cart remembers 100 keys, so a retry has to come before 100 other writes do.
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn add_tea(&self, family: &'static str) {
        let began = Instant::now();
        let reply = self.insist_once(async |api| api.add(family, "tea", 1).await).await;
        self.history.borrow_mut().saw_count(family, began, true, &reply.ok());
    }

    async fn count_tea(&self, family: &'static str) {
        let began = Instant::now();
        let reply = self.insist(async |api| api.cart(family).await).await;
        self.history.borrow_mut().saw_count(family, began, false, &reply.ok());
    }

    /// Adds a unit to the stall, and checks out against everyone else who is there.
    async fn race_to_pay(&self, unit: &str, body: Value) {
        self.add_unit(STALL, unit).await;
        let opened = self.insist_once(async |api| api.check_out_with(STALL, body.clone()).await).await;
        match opened.state().as_str() {
            "409 cart_empty" | "409 line_unavailable" => {}
            // The problem names the holder, whose webhook then comes twice.
            "409 checkout_held" => self.end_hold(&opened).await,
            _ if body.get("hold_for").is_some() => self.end_hold(&opened).await,
            _ => self.complete(&opened, &["completed", "409 checkout_superseded"], "a checkout wins or loses").await,
        }
    }

    /// Holds a unit in another cart, and merges that into the stall.
    async fn bring_a_hold(&self, guest: &str, unit: &str) {
        self.add_unit(guest, unit).await;
        let opened = self.insist_once(async |api| api.hold(guest, unit).await).await;
        let merged = self.insist_once(async |api| api.merge(STALL, guest, "sum").await).await;
        self.history.borrow_mut().saw_success(&merged, "a merge carries holds");
        self.end_hold(&opened).await;
    }

    /// Moves a unit from the stall's list into its cart, where others may buy it first.
    async fn buy_from_a_list(&self, unit: &str) {
        self.save_unit(STALL, unit).await;
        self.take_unit_from_list(unit).await;
    }

    async fn bring_a_list(&self, guest: &str, unit: &str) {
        self.save_unit(guest, unit).await;
        let merged = self.insist_once(async |api| api.merge(STALL, guest, "sum").await).await;
        self.history.borrow_mut().saw_success(&merged, "a merge carries lists");
        self.take_unit_from_list(unit).await;
    }

    async fn save_unit(&self, user: &str, unit: &str) {
        let item = json!({"product_id": unit, "list": "saved"});
        let reply = self.insist_once(async |api| api.add_item(user, item.clone()).await).await;
        self.history.borrow_mut().added_unit(unit, &reply);
    }

    async fn take_unit_from_list(&self, unit: &str) {
        let changes = json!([{"op": "move", "product_id": unit, "list": "saved", "to": null}]);
        let moved = self.insist_once(async |api| api.patch(STALL, changes.clone()).await).await;
        self.history.borrow_mut().saw_success(&moved, "a saved unit stays saved until it is moved");
    }

    async fn add_unit(&self, user: &str, unit: &str) {
        let reply = self.insist_once(async |api| api.add(user, unit, 1).await).await;
        self.history.borrow_mut().added_unit(unit, &reply);
    }

    /// The id decides between cancel and complete, so that all who meet the hold do the same.
    async fn end_hold(&self, reply: &Reply) {
        match checkout_in(reply) {
            Some(id) if id.ends_with(['0', '1', '2', '3']) => {
                let cancelled = self.insist(async |api| api.cancel(&id).await).await;
                self.expect(&cancelled, &["cancelled"], "only a cancel ends a hold");
            }
            _ => self.complete(reply, &["completed"], "a held checkout always completes").await,
        }
    }

    async fn complete(&self, opened: &Reply, states: &[&str], promise: &str) {
        let Some(id) = checkout_in(opened) else { return self.expect(opened, &[], "a checkout opens") };
        let reply = self.insist(async |api| api.complete_by_id(&id, &id).await).await;
        self.expect(&reply, states, promise);
        if reply.succeeded() {
            self.history.borrow_mut().ordered(&reply);
        }
    }
}
