//! The steps that change carts.

use rand::RngExt;

use super::contents::{Contents, LISTS};
use super::run::{LIMITS, Run, Shopper, USERS};

impl Run<'_> {
    /// A PATCH or a PUT, at times with a key or a condition, and at times sent twice.
    pub async fn write(&mut self, user: &str) {
        let replaces = self.random.random_bool(0.15);
        let method = if replaces { "PUT" } else { "PATCH" };
        let body = if replaces { self.bodies(user).replacement() } else { self.bodies(user).patch() };
        let request = format!("{method} {body}");

        let mut api = self.shop.instance.api.clone();
        let key = self.random.random_bool(0.3).then(|| self.random.random_range(0..60));
        if let Some(key) = key {
            api = api.keyed(key);
        }
        let version =
            self.random.random_bool(0.2).then(|| self.shoppers[user].version + self.random.random_range(0..2));
        if let Some(version) = version {
            api = api.if_match(version);
        }

        for _ in 0..self.random.random_range(1..=2) {
            let shopper = self.shopper(user);
            let seen = key.and_then(|key| shopper.keys.get(&key));
            let expected = match seen {
                Some(seen) if *seen == body => Ok(shopper.contents.clone()),
                Some(_) => Err("422 idempotency_key_reused"),
                None if version.is_some_and(|version| version != shopper.version) => Err("412 version_mismatch"),
                None if replaces => shopper.contents.replaced(&body, LIMITS),
                None => shopper.contents.patched(&body, LIMITS),
            };
            let reply = api.on_cart(method, user, "", body.clone()).await;
            assert_eq!(reply.replayed(), seen == Some(&body), "{request}");
            if let (Some(key), Ok(_)) = (key, &expected) {
                shopper.keys.insert(key, body.clone());
            }
            shopper.check(&reply, expected, &request);
        }
        self.read_lists(user).await;
    }

    /// The cart, or a list.
    pub async fn empty(&mut self, user: &str) {
        let list = self.pick(&[None, Some(LISTS[0]), Some(LISTS[1])]);
        let reply = match list {
            Some(list) => self.shop.empty_list(user, list).await,
            None => self.shop.empty(user).await,
        };
        let shopper = self.shopper(user);
        shopper.check(&reply, Ok(shopper.contents.emptied(list)), &format!("emptying {list:?}"));
    }

    pub async fn merge(&mut self, user: &'static str) {
        let guest = self.pick(&USERS);
        let strategy = self.pick(&["max", "sum", "keep", "overwrite"]);
        let request = format!("merge {guest} into {user} by {strategy}");
        let expected = match guest == user {
            true => Err("422 invalid_request"),
            false => self.shoppers[user].contents.merged(&self.shoppers[guest].contents, strategy, LIMITS),
        };

        let reply = self.shop.merge(user, guest, strategy).await;

        self.shopper(user).check(&reply, expected, &request);
        if reply.succeeded() {
            self.ledger.merge(user, guest);
            self.read_lists(user).await;
            self.expect(guest, Contents::default(), &request).await;
        }
    }

    pub async fn erase(&mut self, user: &'static str) {
        self.shop.erase(user).await.ok();
        for checkout in self.ledger.erase(user) {
            self.shop.checkout_by_id(&checkout.id).await.problem(404, "not_found");
        }
        // Once its row is swept, it is a cart never seen.
        self.shoppers.insert(user, Shopper::default());
        self.shop.reload().await;
        self.read(user).await;
    }
}
