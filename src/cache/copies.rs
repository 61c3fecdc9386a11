//! Recent carts, kept in this process so that Redis need not send them again.
//!
//! A copy is never served on its own authority. Every request still goes to Redis, and names the
//! head of the copy we have. If that is the cart's head, Redis answers with what differs: nothing
//! for a read, and the changed fields for a write. It is `If-None-Match`, one level down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::Weighter;

use super::Cached;
use crate::cart::UserId;

const BUDGET_BYTES: u64 = 20 << 20;
const TYPICAL_BYTES: u64 = 1500;

pub struct Copies {
    copies: quick_cache::sync::Cache<UserId, (Arc<Cached>, Instant), BySize>,
    max_age: Duration,
}

impl Copies {
    /// Only a whole read renews a cart's TTL, so one is forced well before `ttl` runs out.
    pub fn new(ttl: Duration) -> Self {
        let copies =
            quick_cache::sync::Cache::with_weighter((BUDGET_BYTES / TYPICAL_BYTES) as usize, BUDGET_BYTES, BySize);
        Self { copies, max_age: ttl / 4 }
    }

    pub fn get(&self, user: &UserId) -> Option<Arc<Cached>> {
        self.copies.get(user).filter(|(_, kept)| kept.elapsed() < self.max_age).map(|(copy, _)| copy)
    }

    pub fn keep(&self, cached: &Arc<Cached>) {
        self.copies.insert(cached.record.cart.user_id.clone(), (cached.clone(), Instant::now()));
    }

    pub fn forget(&self, user: &UserId) {
        self.copies.remove(user);
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<UserId, (Arc<Cached>, Instant)> for BySize {
    fn weight(&self, _: &UserId, (copy, _): &(Arc<Cached>, Instant)) -> u64 {
        copy.record.size() as u64
    }
}
