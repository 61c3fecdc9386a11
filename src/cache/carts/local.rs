//! Recent carts, kept in this process so that Redis need not send them again.
//!
//! A local cart is never served on its own authority. Every request still goes to Redis, to compare their heads.
//! It is `If-None-Match` and `If-Match`, one level down.

use std::sync::{Arc, RwLock};
use std::time::Instant;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::blanks::Blanks;
use crate::cache::CachedCart;
use crate::cart::UserId;

const TYPICAL_BYTES: u64 = 2000;
/// A cart has to fit in one part, so the parts are few.
const PARTS: usize = 4;

#[derive(Clone)]
pub struct LocalCart {
    pub cached: Arc<CachedCart>,
    pub kept_at: Instant,
    bytes: u64,
}

impl LocalCart {
    fn is_of(&self, user: &UserId) -> bool {
        self.cached.cart.user_id == *user
    }
}

pub struct LocalCarts {
    carts: Cache<UserId, LocalCart, ByBytes>,
    /// The latest cart that was too large for a part. Fetching it for each round would hold up every other cart.
    oversized: RwLock<Option<LocalCart>>,
    largest_bytes: u64,
    pub blanks: Blanks,
}

impl LocalCarts {
    pub fn new(bytes: u64) -> Self {
        let mut options = OptionsBuilder::new();
        options.shards(PARTS).weight_capacity(bytes).estimated_items_capacity((bytes / TYPICAL_BYTES) as usize);
        let options = options.build().expect("both capacities are set");
        Self {
            carts: Cache::with_options(options, ByBytes, DefaultHashBuilder::default(), DefaultLifecycle::default()),
            oversized: RwLock::default(),
            largest_bytes: bytes / PARTS as u64 * 3 / 4,
            blanks: Blanks::default(),
        }
    }

    pub fn get(&self, user: &UserId) -> Option<LocalCart> {
        self.carts.get(user).or_else(|| self.oversized.read().unwrap().clone().filter(|local| local.is_of(user)))
    }

    pub fn keep(&self, cached: &Arc<CachedCart>) {
        let user = &cached.cart.user_id;
        // Twice, for the JSON that it may come to hold.
        let bytes = (2 * cached.cart.bytes() + size_of::<CachedCart>()) as u64;
        let local = LocalCart { cached: cached.clone(), kept_at: Instant::now(), bytes };
        if bytes <= self.largest_bytes {
            self.carts.insert(user.clone(), local);
        } else {
            self.carts.remove(user);
            *self.oversized.write().unwrap() = Some(local);
        }
    }

    pub fn forget(&self, user: &UserId) {
        self.carts.remove(user);
        self.oversized.write().unwrap().take_if(|local| local.is_of(user));
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<UserId, LocalCart> for ByBytes {
    fn weight(&self, _: &UserId, local: &LocalCart) -> u64 {
        local.bytes
    }
}
