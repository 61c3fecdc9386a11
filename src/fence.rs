//! Shards, their generations, and the fence: MySQL's word on which history of Redis counts.

use std::sync::{Arc, RwLock};

use arrayvec::ArrayString;

use crate::cart::UserId;

pub const SHARDS: usize = 64;

/// A 64th of all users. A shard lives on one Redis primary, and is recovered as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard(usize);

impl Shard {
    pub fn of(user: &UserId) -> Self {
        Self(usize::from(crc(user.as_ref())) % SHARDS)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..SHARDS).map(Self)
    }

    pub fn index(self) -> usize {
        self.0
    }

    /// The Cluster slot of this shard's hash tag.
    pub fn slot(self) -> u16 {
        crc(&self.0.to_string()) % 16384
    }
}

fn crc(text: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(text.as_bytes())
}

/// One unbroken stretch of a shard's life in Redis, from one recovery to the next. Its name is the start of the
/// primary's replication id, a dash, and a random part, so no name is ever used twice.
pub type Generation = ArrayString<21>;

/// The one row of `cartback_fence`.
#[derive(Clone, Debug)]
pub struct Fence {
    /// Random, and different for each database.
    pub shop_id: String,
    /// Tells one MySQL server from another.
    pub server: String,
    /// A commit passes the fence only if this has not changed since before its carts were read from Redis.
    pub revision: u64,
    /// The revision of the latest checkpoint that deleted the rows of erased carts.
    pub swept: u64,
    /// MySQL has failed over or been restored, and may lack flushes. This is the revision at which that was noticed.
    pub resync_due: Option<u64>,
    pub generations: [Generation; SHARDS],
}

impl Fence {
    pub fn generation(&self, shard: Shard) -> Generation {
        self.generations[shard.0]
    }

    /// Names no generation, so nothing is served under it.
    pub fn unknown() -> Self {
        let generations = [Generation::from("none").expect("it fits"); SHARDS];
        Self { shop_id: String::new(), server: String::new(), revision: 0, swept: 0, resync_due: None, generations }
    }
}

/// The fence as this instance last read it. Being out of date costs a retry, and never a write.
#[derive(Clone)]
pub struct KnownFence(Arc<RwLock<Arc<Fence>>>);

impl KnownFence {
    pub fn unknown() -> Self {
        Self(Arc::new(RwLock::new(Arc::new(Fence::unknown()))))
    }

    pub fn get(&self) -> Arc<Fence> {
        self.0.read().unwrap().clone()
    }

    pub fn set(&self, fence: Arc<Fence>) {
        *self.0.write().unwrap() = fence;
    }
}

/// One reading of a cart from MySQL into Redis. Every later change in Redis belongs to that load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Random, and new for each load.
    pub token: u64,
    /// The stamp that was read.
    pub base: crate::cart::Stamp,
}
