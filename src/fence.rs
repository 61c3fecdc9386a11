//! Shards, their generations, and the fence: MySQL's word on which history of Redis counts.

use std::fmt::Write;
use std::sync::{Arc, RwLock};

use arrayvec::ArrayString;

use crate::cart::UserId;

pub const SHARDS: usize = 64;
/// How much of a Redis primary's replication id starts the name of a generation.
const REPLICATION_ID_CHARS: usize = 12;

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

/// One unbroken stretch of a shard's life in Redis, from one recovery to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation {
    /// The revision at which it began, so a later one has a higher number.
    pub number: u64,
    /// The start of the primary's replication id, and the number, in hex.
    name: ArrayString<26>,
}

impl Generation {
    pub fn new(replication_id: &str, number: u64) -> Self {
        let mut name = ArrayString::new();
        write!(name, "{replication_id:.REPLICATION_ID_CHARS$}{number:014x}").expect("it fits");
        Self { number, name }
    }

    /// Of a shard that has had none yet, and of all that earlier formats stored. Nothing is served under it.
    pub fn none() -> Self {
        Self::numbered(0)
    }

    /// For one of which only the number is known.
    pub fn numbered(number: u64) -> Self {
        Self::new("000000000000", number)
    }

    pub fn parse(name: &str) -> Option<Self> {
        let number = u64::from_str_radix(name.get(REPLICATION_ID_CHARS..)?, 16).ok()?;
        let name = ArrayString::from(name).ok().filter(ArrayString::is_full)?;
        Some(Self { number, name })
    }

    pub fn began_under(&self, replication_id: &str) -> bool {
        replication_id.starts_with(&self.name[..REPLICATION_ID_CHARS])
    }

    pub fn as_str(&self) -> &str {
        &self.name
    }
}

/// The one row of `cartback_fence`.
#[derive(Clone, Debug)]
pub struct Fence {
    /// Random. A copy of the database has the same.
    pub shop_id: String,
    /// The server and the database that it was read from, which tell it from a copy.
    pub database: String,
    /// Rises whenever a generation or the server changes.
    pub revision: u64,
    /// MySQL has failed over or been restored, and may lack flushes. This is the revision at which that was noticed.
    pub resync_due: Option<u64>,
    /// See `cache/layout/earlier.rs`.
    pub format_2_swept: u64,
    pub generations: [Generation; SHARDS],
}

impl Fence {
    pub fn generation(&self, shard: Shard) -> &Generation {
        &self.generations[shard.0]
    }

    /// Whether what Redis showed of this user in that generation still counts.
    pub fn names(&self, user: &UserId, generation: &Generation) -> bool {
        self.generation(Shard::of(user)) == generation
    }

    /// Says which database this is, and lets nothing be served.
    pub fn without_generations(&self) -> Self {
        Self { generations: [Generation::none(); SHARDS], ..self.clone() }
    }

    /// Names no generation, so nothing is served under it.
    pub fn unknown() -> Self {
        Self {
            shop_id: String::new(),
            database: String::new(),
            revision: 0,
            resync_due: None,
            format_2_swept: 0,
            generations: [Generation::none(); SHARDS],
        }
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
