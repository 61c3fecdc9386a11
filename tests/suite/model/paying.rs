//! The steps that open and close checkouts.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::seq::IteratorRandom;
use serde_json::{Value, json};

use super::cart::{Cart, Line, object};
use super::ledger::Checkout;
use super::run::{Run, USERS};
use crate::support::Reply;

/// Older checkouts are left alone, so that most steps meet one that is open or was just closed.
const RECENT: usize = 6;

impl Run<'_> {
    pub async fn check_out(&mut self, user: &'static str) {
        let last = self.ledger.0.iter().rfind(|checkout| checkout.user == user);
        let body = match last {
            Some(last) if self.random.random_bool(0.25) => last.body.clone(),
            _ => self.bodies(user).checkout(),
        };
        self.send_checkout(user, body).await;
    }

    async fn send_checkout(&mut self, user: &'static str, body: Value) {
        let reply = self.shop.check_out_with(user, body.clone()).await;

        let shopper = &self.shoppers[user];
        if let Some(place) = self.ledger.repeat_of(user, shopper.version, &body) {
            assert_eq!(reply.status, 200, "{body}: {}", reply.body);
            self.ledger.take_hold(place);
            return check(&reply, &self.ledger.0[place]);
        }
        let lines = match shopper.contents.chosen(&body) {
            Ok(lines) => lines,
            Err(refusal) => return assert_eq!(reply.state(), refusal, "{body} on {:?}", shopper.contents),
        };
        let holders = self.ledger.holders(user, &lines);
        if !holders.is_empty() {
            reply.problem(409, "checkout_held");
            return assert!(holders.contains(&reply.checkout_id().as_str()), "{}", reply.body);
        }
        assert_eq!(reply.status, 201, "{body}: {}", reply.body);
        self.record(user, reply.checkout_id(), body, lines);
        check(&reply, self.ledger.0.last().unwrap());
    }

    fn record(&mut self, user: &'static str, id: String, body: Value, lines: Vec<Line>) {
        let shopper = &self.shoppers[user];
        self.ledger.0.push(Checkout {
            id,
            user,
            owner: user,
            users: BTreeSet::from([user]),
            cart_version: shopper.version,
            cart_metadata: shopper.contents.metadata.clone(),
            body,
            lines,
            state: "open".into(),
            held: false,
            order: None,
        });
        self.ledger.take_hold(self.ledger.0.len() - 1);
    }

    pub async fn complete(&mut self) {
        let Some(place) = self.pick_checkout() else { return };
        let order = self.pick(&["order", "order", "another order"]);
        let paid = self.random.random_bool(0.4);
        let patches = self.random.random_bool(0.3);
        let cart_metadata = if patches { self.bodies(USERS[0]).metadata_patch() } else { Value::Null };
        let body = json!({"order_id": order, "paid": paid, "cart_metadata": cart_metadata});
        let checkout = &self.ledger.0[place];
        let route = match self.random.random_bool(0.5) {
            true => format!("POST /v1/checkouts/{}/complete", checkout.id),
            false => format!("POST /v1/carts/{}/checkouts/{}/complete", checkout.user, checkout.id),
        };

        let reply = self.shop.send_text(&route, body.to_string()).await;

        let placed = match self.ledger.complete(place, order, paid) {
            Ok(placed) => placed,
            Err(refusal) => return assert_eq!(reply.state(), refusal),
        };
        let checkout = &self.ledger.0[place];
        check(&reply, checkout);
        let owner = checkout.owner;
        let before = &self.shoppers[owner].contents;
        let left = if placed { before.after_order(&checkout.lines, &cart_metadata) } else { before.clone() };
        self.expect(owner, left, &route).await;
    }

    pub async fn cancel(&mut self) {
        let Some(place) = self.pick_checkout() else { return };
        let reply = self.shop.cancel(&self.ledger.0[place].id).await;
        match self.ledger.cancel(place) {
            Ok(()) => check(&reply, &self.ledger.0[place]),
            Err(refusal) => assert_eq!(reply.state(), refusal),
        }
    }

    /// Ends a hold. At times the shopper then asks for it again.
    pub async fn lapse(&mut self) {
        let Some(hold) = self.ledger.0.iter_mut().filter(|checkout| checkout.holds()).choose(&mut self.random) else {
            return;
        };
        self.shop.db.lapse(&hold.id).await;
        hold.held = false;
        let user = hold.user;
        let body = hold.body.clone();
        if self.random.random_bool(0.3) {
            self.send_checkout(user, body).await;
        }
    }

    pub async fn list(&self, user: &str) {
        let listed: Vec<_> = self.ledger.0.iter().rev().filter(|checkout| checkout.users.contains(user)).collect();
        let ids: Vec<_> = listed.iter().map(|checkout| checkout.id.clone()).collect();
        assert_eq!(self.shop.checkout_ids(user, 7).await, ids, "the checkouts of {user}");
        for checkout in listed {
            check(&self.shop.checkout_by_id(&checkout.id).await, checkout);
        }
    }

    /// A recent checkout, or one that is still open.
    fn pick_checkout(&mut self) -> Option<usize> {
        let checkouts = &self.ledger.0;
        let is_of_interest = |&place: &usize| place + RECENT >= checkouts.len() || checkouts[place].is_open();
        (0..checkouts.len()).filter(is_of_interest).choose(&mut self.random)
    }
}

#[track_caller]
fn check(reply: &Reply, checkout: &Checkout) {
    let shown = &reply.body;
    assert_eq!(reply.state(), checkout.state, "{shown}");
    assert_eq!(shown["checkout_id"], checkout.id, "{shown}");
    assert_eq!(shown["user_id"], checkout.user, "{shown}");
    assert_eq!(shown.get("merged_into").unwrap_or(&shown["user_id"]), checkout.owner, "{shown}");
    assert_eq!(shown["cart_version"], checkout.cart_version, "{shown}");
    assert_eq!(shown["order_id"].as_str(), checkout.order, "{shown}");
    assert_eq!(object(&shown["cart_metadata"]), checkout.cart_metadata, "{shown}");
    let snapshot =
        Cart { metadata: object(&checkout.body["metadata"]), lines: checkout.lines.clone(), ..Cart::default() };
    assert_eq!(Cart::shown_in(reply), Ok(snapshot));
    if checkout.holds() {
        assert!(reply.held_until() > std::time::SystemTime::now(), "{shown}");
    }
}
