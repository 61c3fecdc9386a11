//! A visitor who leaves a secret as a guest, logs in, and is erased.

use serde_json::{Value, json};

use super::{Traffic, checkout_in};
use crate::faults::history::{Erased, SECRET};
use crate::support::{Api, Reply};

impl Traffic {
    pub async fn visit_and_be_erased(&self, user: &str) {
        let retries_before = self.history.borrow().retries;
        let Some(checkout) = self.visit(user).await else { return };
        let may_be_written_again = self.history.borrow().retries > retries_before;

        let erased = self.insist(async |api| api.erase(user).await).await;

        self.history.borrow_mut().saw_success(&erased, "a user can be erased");
        self.history.borrow_mut().erased.push(Erased { user: user.into(), checkout, may_be_written_again });
    }

    /// Returns the id of the guest's checkout. Erasure forgets keys, so the secret is only written under a condition,
    /// which a late attempt fails.
    async fn visit(&self, user: &str) -> Option<String> {
        let guest = &format!("guest-of-{user}");
        let engraving = json!({"op": "add", "product_id": "mug", "attributes": {"engraving": SECRET}});
        let wish = json!({"op": "add", "product_id": "ring", "list": SECRET, "add_ons": [{"product_id": SECRET}]});
        let body = json!({"changes": [engraving, wish], "metadata": {"note": SECRET}});
        let hold = json!({"hold_for": "1h", "metadata": {"address": SECRET}});

        let mut version = self.step(async |api| api.add(guest, "tea", 1).await).await?.version();
        version = self.patch_at(guest, version, &body).await?.version();
        let opened = self.step(async |api| api.if_match(version).check_out_with(guest, hold.clone()).await).await?;
        self.step(async |api| api.merge(user, guest, "sum").await).await?;
        checkout_in(&opened)
    }

    async fn patch_at(&self, user: &str, version: u64, body: &Value) -> Option<Reply> {
        self.step(async |api| api.if_match(version).on_cart("PATCH", user, "", body.clone()).await).await
    }

    async fn step(&self, request: impl AsyncFn(&Api) -> Reply) -> Option<Reply> {
        let reply = self.insist_once(request).await;
        self.history.borrow_mut().saw_success(&reply, "a visitor can shop");
        reply.succeeded().then_some(reply)
    }
}
