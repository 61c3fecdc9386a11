//! The ways in which a lone shopper pays. Each leaves no checkout open.

use std::time::Instant;

use rand::RngExt;
use serde_json::{Value, json};

use super::alone::Shopper;
use super::checkout_in;
use crate::model::cart::{Cart, Line, object};
use crate::support::Reply;

const HELD_COMPLETES: &str = "a held checkout always completes";

struct Payment {
    id: String,
    lines: Vec<Line>,
    opened: Reply,
}

impl Shopper<'_> {
    pub async fn pay(&mut self) {
        self.fill().await;
        match self.random.random_range(0..12) {
            0..4 => self.pay_for_everything().await,
            4..8 => self.pay_slowly().await,
            8..11 => self.cancel_and_perhaps_pay().await,
            _ => self.pay_after_the_hold().await,
        };
        self.read().await;
    }

    /// The guest's hold goes through two merges before its webhook comes.
    pub async fn log_in_while_paying(&mut self, device: &mut Self, guest: &mut Self) {
        guest.fill().await;
        let Some(payment) = guest.open(json!({"hold_for": "1h"})).await else { return };
        device.log_in(guest).await;
        self.log_in(device).await;
        self.complete(&payment, false, "completed", HELD_COMPLETES).await;
        self.read().await;
    }

    async fn pay_for_everything(&mut self) -> Option<()> {
        let payment = self.open(Value::Null).await?;
        self.complete(&payment, false, "completed", "the only open checkout completes").await;
        Some(())
    }

    /// One unit is held while the other lines are bought, and the cart is changed.
    async fn pay_slowly(&mut self) -> Option<()> {
        let mut items = self.items();
        let mut slow = items.remove(0);
        slow["quantity"] = 1.into();
        let held = self.open(json!({"items": [slow], "hold_for": "1h"})).await?;
        if !items.is_empty() {
            let others = self.open(json!({"items": items})).await?;
            self.complete(&others, false, "completed", "lines without a hold can be bought").await;
        }
        self.change().await;
        self.complete(&held, false, "completed", HELD_COMPLETES).await;
        Some(())
    }

    async fn cancel_and_perhaps_pay(&mut self) -> Option<()> {
        let payment = self.open(json!({"items": [self.items()[0]], "hold_for": "1h"})).await?;
        let cancelled = self.traffic.insist(async |api| api.cancel(&payment.id).await).await;
        self.traffic.expect(&cancelled, &["cancelled"], "an open checkout can be cancelled");
        match self.random.random_bool(0.5) {
            true => self.complete(&payment, true, "completed late", "a paid checkout completes").await,
            false => self.complete(&payment, false, "409 checkout_cancelled", "a cancel lasts").await,
        }
        Some(())
    }

    async fn pay_after_the_hold(&mut self) -> Option<()> {
        let lapsed = self.open(json!({"hold_for": "1s"})).await?;
        lapsed.opened.wait_for_lapse().await;
        let rival = self.open(json!({"items": [self.items()[0]]})).await?;
        self.complete(&rival, false, "completed", "a lapsed hold keeps nothing").await;
        self.complete(&lapsed, true, "completed late", "a paid checkout completes").await;
        Some(())
    }

    async fn open(&mut self, body: Value) -> Option<Payment> {
        let lines = self.contents.chosen(&body).unwrap();
        let began = Instant::now();
        let opened = self.traffic.insist_once(async |api| api.check_out_with(&self.user, body.clone()).await).await;
        let snapshot = Cart { metadata: object(&body["metadata"]), lines: lines.clone(), ..Cart::default() };
        self.traffic.history.borrow_mut().saw_cart(&self.user, began, &opened, &snapshot, true);
        self.traffic.expect(&opened, &["open"], "a new checkout is open");
        let id = checkout_in(&opened).filter(|_| opened.succeeded())?;
        Some(Payment { id, lines, opened })
    }

    async fn complete(&mut self, payment: &Payment, paid: bool, state: &str, promise: &str) {
        let id = &payment.id;
        let reply = match paid {
            true => self.traffic.insist(async |api| api.complete_paid(id, id).await).await,
            false => self.traffic.insist(async |api| api.complete_by_id(id, id).await).await,
        };
        self.traffic.expect(&reply, &[state], promise);
        if reply.succeeded() {
            self.traffic.history.borrow_mut().ordered(&reply);
            self.contents = self.contents.after_order(&payment.lines, &Value::Null);
        }
    }

    /// Names the lines in the cart, which bring their add-ons along.
    fn items(&self) -> Vec<Value> {
        let lines = self.contents.cart().lines.into_iter().filter(|line| line.parent.is_none());
        lines.map(|line| json!({"product_id": line.product_id, "attributes": line.attributes})).collect()
    }
}
