//! A shop beside its model, and the checks that the two agree.

use std::collections::{HashMap, HashSet};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::Value;

use super::bodies::Bodies;
use super::cart::{Cart, Refusal};
use super::contents::{Contents, LISTS, Limits};
use super::ledger::Ledger;
use crate::support::{Reply, Shop};

pub const USERS: [&str; 3] = ["ada", "ADA", "guest"];
pub const LIMITS: Limits = Limits { lines: 8, quantity: 9 };

#[derive(Default)]
pub struct Shopper {
    pub contents: Contents,
    pub version: u64,
    /// The body that each idempotency key was used for.
    pub keys: HashMap<u32, Value>,
    used_line_ids: HashSet<String>,
}

impl Shopper {
    /// Checks a reply that shows the cart, and moves on to that state.
    #[track_caller]
    pub fn check(&mut self, reply: &Reply, expected: Result<Contents, Refusal>, request: &str) {
        let story = format!("{request} on {:?}: {}", self.contents, reply.body);
        let next = match expected {
            Ok(next) => next,
            Err(refusal) => return assert_eq!(reply.state(), refusal, "{story}"),
        };
        assert!(reply.succeeded(), "{story}");
        assert!(reply.version() >= self.version + u64::from(next != self.contents), "{story}");
        self.contents = next;
        self.version = reply.version();
        let shown = self.learn_ids(None, reply);
        assert_eq!(shown, self.contents.cart(), "{story}");
    }

    /// Returns what the reply shows.
    #[track_caller]
    fn learn_ids(&mut self, list: Option<&str>, reply: &Reply) -> Cart {
        let shown = Cart::shown_in(reply).unwrap();
        for id in self.contents.learn_ids(list, &shown) {
            assert!(self.used_line_ids.insert(id), "a line id was used again: {shown:?}");
        }
        shown
    }
}

pub struct Run<'a> {
    pub shop: &'a Shop,
    pub random: StdRng,
    pub shoppers: HashMap<&'static str, Shopper>,
    pub ledger: Ledger,
    trusts_redis: bool,
}

impl<'a> Run<'a> {
    pub async fn new(shop: &'a Shop) -> Self {
        let seed = std::env::var("CARTBACK_TEST_SEED").map_or(2027, |seed| seed.parse().unwrap());
        Self {
            shop,
            random: StdRng::seed_from_u64(seed),
            shoppers: USERS.into_iter().map(|user| (user, Shopper::default())).collect(),
            ledger: Ledger::default(),
            trusts_redis: shop.status().await["ack"] == "redis",
        }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    pub fn shopper(&mut self, user: &str) -> &mut Shopper {
        self.shoppers.get_mut(user).unwrap()
    }

    pub fn bodies(&mut self, user: &str) -> Bodies<'_> {
        Bodies { random: &mut self.random, contents: &self.shoppers[user].contents, most: LIMITS.quantity + 1 }
    }

    pub async fn flush(&self) {
        self.shop.flush().await.ok();
        for (user, shopper) in &self.shoppers {
            assert_eq!(
                Cart::stored_in(&self.shop.db, user).await,
                shopper.contents.cart().without_ids(),
                "{user} in the tables"
            );
            for list in LISTS {
                let stored = Cart::list_stored_in(&self.shop.db, user, list).await;
                assert_eq!(stored, shopper.contents.list(Some(list)).without_ids(), "{list} of {user} in the tables");
            }
        }
    }

    /// Only `redis` ack needs a flush first.
    pub async fn wipe(&self) {
        if self.trusts_redis {
            self.flush().await;
        }
        self.shop.redis.wipe().await;
    }

    pub async fn read(&mut self, user: &str) {
        let reply = self.shop.cart(user).await;
        assert_eq!(Cart::shown_in(&reply), Ok(self.shoppers[user].contents.cart()));
        assert_eq!(reply.version(), self.shoppers[user].version);
        self.read_lists(user).await;
    }

    pub async fn read_lists(&mut self, user: &str) {
        for list in LISTS {
            let reply = self.shop.list(user, list).await;
            let shopper = self.shopper(user);
            assert_eq!(shopper.learn_ids(Some(list), &reply), shopper.contents.list(Some(list)), "{list} of {user}");
            assert_eq!(reply.version(), shopper.version);
        }
    }

    /// For a cart that a request has changed without showing it.
    pub async fn expect(&mut self, user: &str, contents: Contents, request: &str) {
        let reply = self.shop.cart(user).await;
        self.shopper(user).check(&reply, Ok(contents), request);
    }

    pub async fn check_everything(&mut self) {
        self.flush().await;
        for user in USERS {
            self.read(user).await;
            self.list(user).await;
        }
    }
}
