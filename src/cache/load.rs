//! Bringing carts into Redis under a lease, and taking clean ones out.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::call::{Arguments, Call, Reply};
use super::hash::Edit;
use super::script;
use super::{Cache, Cached, hash};
use crate::cart::{Load, Record, UserId};
use crate::outage::Unavailable;

const LEASE: Duration = Duration::from_secs(10);
/// Longer than the MySQL transaction that a fence protects can last.
const FENCE: Duration = Duration::from_secs(15);
/// For this long after a failover, an instance that has not heard of it may still be storing
/// carts from the old primary. What we load meanwhile can miss those, so it is kept only briefly.
pub const UNSETTLED: Duration = Duration::from_secs(8);
const UNSETTLED_TTL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum Lease {
    Granted(String),
    /// The cart has been loaded: by someone else, or, if it is given, by us.
    Cached(Option<Arc<Cached>>),
    /// A dirty copy from an earlier epoch is in the way, and has to be flushed.
    Unflushed,
    /// The cart is being purged.
    Fenced,
}

impl Cache {
    pub async fn lease(&self, users: &[UserId]) -> Vec<Result<Lease, Unavailable>> {
        let settings = json!({"lease": format!("{:016x}", rand::random::<u64>()), "lease_ms": LEASE.as_millis()});
        let answers = self.runner.run(&script::LEASE, &settings.to_string(), &Call::naming(users)).await;
        let lease = |text: String| match &*text {
            "cached" => Lease::Cached(None),
            "unflushed" => Lease::Unflushed,
            "fenced" => Lease::Fenced,
            _ => Lease::Granted(text),
        };
        answers.into_iter().map(|answer| Ok(lease(answer?.text))).collect()
    }

    /// Installs each record whose lease still stands, under a new load token, and returns it as cached.
    pub async fn install(&self, leased: Vec<(&str, Record)>) -> Vec<Result<Option<Arc<Cached>>, Unavailable>> {
        let call = |(lease, record): &(&str, Record)| {
            let user = &record.cart.user_id;
            let head = hash::new_head(Load { token: rand::random(), base: record.cart.version });
            let mut arguments = Arguments::default();
            for argument in [lease, user.as_ref(), &head] {
                arguments.push(&[argument]);
            }
            arguments.push_counted(&Edit::creating(record).set);
            Call::on_cart(user, arguments)
        };
        let calls: Vec<_> = leased.iter().map(call).collect();
        let answers = self.runner.run(&script::INSTALL, &self.ttl_settings(), &calls).await;
        let installed = |Record { cart, markers }, Reply { text: head, clock, .. }| {
            let cached = Arc::new(Cached::new(&head, cart.user_id, cart.lines, markers)?);
            self.copies.keep(&cached, clock);
            Some(cached)
        };
        leased.into_iter().zip(answers).map(|((_, record), answer)| Ok(installed(record, answer?))).collect()
    }

    /// Evicts the clean carts among these, and lifts their fences.
    pub async fn evict(&self, users: &[UserId]) -> Result<(), Unavailable> {
        users.iter().for_each(|user| self.copies.forget(user));
        let answers = self.runner.run(&script::EVICT, "{}", &Call::naming(users)).await;
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// Evicts the clean carts among these and keeps them from being loaded. Says which were clean.
    pub async fn fence(&self, users: &[UserId]) -> Result<Vec<bool>, Unavailable> {
        let settings = json!({"fence_ms": FENCE.as_millis()}).to_string();
        let answers = self.runner.run(&script::EVICT, &settings, &Call::naming(users)).await;
        answers.into_iter().map(|answer| Ok(answer?.text == "evicted")).collect()
    }

    pub(super) fn ttl_settings(&self) -> String {
        let unsettled = self.runner.primaries.changed_within(UNSETTLED);
        let ttl = if unsettled { self.ttl.min(UNSETTLED_TTL) } else { self.ttl };
        json!({"ttl_ms": ttl.as_millis()}).to_string()
    }
}
