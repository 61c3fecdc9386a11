//! A shopper who does everything to carts of their own, and so knows what each answer must be.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::Traffic;
use crate::model::bodies::Bodies;
use crate::model::cart::Cart;
use crate::model::contents::{Contents, LISTS, Limits};
use crate::support::Reply;

const DEFAULT_LIMITS: Limits = Limits { lines: 1000, quantity: 1_000_000 };

pub struct Shopper<'a> {
    pub traffic: &'a Traffic,
    pub random: StdRng,
    pub user: String,
    pub contents: Contents,
}

impl Traffic {
    pub async fn shop_alone(&self, seed: u64) {
        let mut user = Shopper::new(self, format!("user{seed}"), seed);
        let mut device = Shopper::new(self, format!("device{seed}"), seed + 1000);
        let mut guest = Shopper::new(self, format!("guest{seed}"), seed + 2000);
        for turn in 0.. {
            if self.stop.get() {
                break;
            }
            match user.random.random_range(0..24) {
                0..11 => user.change().await,
                11..14 => user.pay().await,
                14 => user.log_in(&mut guest).await,
                15 => user.log_in_while_paying(&mut device, &mut guest).await,
                16 => self.visit_and_be_erased(&format!("visitor{seed}-{turn}")).await,
                17..20 => user.read_list().await,
                _ => user.read().await,
            }
            tokio::time::sleep(Duration::from_millis(user.random.random_range(0..40))).await;
        }
        let final_carts = [user, device, guest].map(|shopper| (shopper.user, shopper.contents.cart()));
        self.history.borrow_mut().final_carts.extend(final_carts);
    }
}

impl<'a> Shopper<'a> {
    fn new(traffic: &'a Traffic, user: String, seed: u64) -> Self {
        Self { traffic, random: StdRng::seed_from_u64(seed), user, contents: Contents::default() }
    }

    pub async fn read(&mut self) {
        let began = Instant::now();
        let reply = self.traffic.insist(async |api| api.cart(&self.user).await).await;
        self.traffic.history.borrow_mut().saw_cart(&self.user, began, &reply, &self.contents.cart(), false);
    }

    /// A read may be stale, so the shopper learns no id from it.
    async fn read_list(&mut self) {
        let list = LISTS[self.random.random_range(0..LISTS.len())];
        let began = Instant::now();
        let reply = self.traffic.insist(async |api| api.list(&self.user, list).await).await;
        let mut expected = self.contents.list(Some(list));
        expected.learn_ids(&Cart::shown_in(&reply).unwrap_or_default());
        self.traffic.history.borrow_mut().saw_cart(&self.user, began, &reply, &expected, false);
    }

    pub async fn change(&mut self) {
        let (body, next) = self.acceptable_patch();
        let began = Instant::now();
        let reply =
            self.traffic.insist_once(async |api| api.on_cart("PATCH", &self.user, "", body.clone()).await).await;
        self.wrote(began, &reply, next);
    }

    pub async fn fill(&mut self) {
        while self.contents.cart().lines.is_empty() {
            self.change().await;
        }
    }

    pub async fn log_in(&mut self, guest: &mut Self) {
        guest.fill().await;
        let next = self.contents.merged(&guest.contents, "sum", DEFAULT_LIMITS).unwrap();
        let began = Instant::now();
        let reply = self.traffic.insist_once(async |api| api.merge(&self.user, &guest.user, "sum").await).await;
        self.wrote(began, &reply, next);
        guest.contents = Contents::default();
    }

    /// A refused request leaves its key unused, so a late attempt at it could still succeed.
    fn acceptable_patch(&mut self) -> (Value, Contents) {
        loop {
            let body = Bodies { random: &mut self.random, contents: &self.contents, most: 5 }.patch();
            if let Ok(next) = self.contents.patched(&body, DEFAULT_LIMITS) {
                return (body, next);
            }
        }
    }

    fn wrote(&mut self, began: Instant, reply: &Reply, next: Contents) {
        self.contents = next;
        self.contents.learn_ids(None, &Cart::shown_in(reply).unwrap_or_default());
        self.traffic.history.borrow_mut().saw_cart(&self.user, began, reply, &self.contents.cart(), true);
    }
}
