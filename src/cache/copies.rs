//! Recent carts, kept in this process so that Redis need not send them again.
//!
//! A copy is never served on its own authority. Every request still goes to Redis, to compare the
//! copy's head with the cart's. Only if they differ does Redis send the cart.
//! It is `If-None-Match` and `If-Match`, one level down.

use std::sync::Arc;
use std::time::Duration;

use quick_cache::Weighter;

use super::Cached;
use super::call::Clock;
use crate::cart::UserId;

const BUDGET_BYTES: u64 = 20 << 20;
const TYPICAL_BYTES: u64 = 1500;

/// A cart, and the clock of the Redis that held it.
#[derive(Clone)]
pub struct Seen {
    pub cached: Arc<Cached>,
    pub clock: Clock,
}

pub struct Copies {
    copies: quick_cache::sync::Cache<UserId, Seen, BySize>,
    max_age: Duration,
}

impl Copies {
    /// Only a whole read renews a cart's TTL, so one is forced well before `ttl` runs out.
    pub fn new(ttl: Duration) -> Self {
        let copies =
            quick_cache::sync::Cache::with_weighter((BUDGET_BYTES / TYPICAL_BYTES) as usize, BUDGET_BYTES, BySize);
        Self { copies, max_age: ttl / 4 }
    }

    pub fn get(&self, user: &UserId) -> Option<Seen> {
        self.copies.get(user).filter(|copy| copy.clock.age() < self.max_age)
    }

    pub fn whole(&self, user: &UserId) -> Option<Arc<Cached>> {
        self.get(user).map(|copy| copy.cached).filter(|copy| copy.is_whole())
    }

    /// It may lack lines, but must have every marker.
    pub fn keep(&self, cached: &Arc<Cached>, clock: Clock) {
        self.copies.insert(cached.record.cart.user_id.clone(), Seen { cached: cached.clone(), clock });
    }

    pub fn forget(&self, user: &UserId) {
        self.copies.remove(user);
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<UserId, Seen> for BySize {
    fn weight(&self, _: &UserId, copy: &Seen) -> u64 {
        copy.cached.record.size() as u64
    }
}
