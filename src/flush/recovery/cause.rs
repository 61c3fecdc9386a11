//! Why a shard has to be recovered, or must not be.

use crate::cache::Seal;
use crate::fault::Fault;
use crate::fence::{Fence, Generation};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cause {
    pub name: &'static str,
    pub meaning: &'static str,
}

impl Cause {
    const EMPTY: Self = Self {
        name: "empty",
        meaning: "Redis had no seal: it is new or upgraded, or was wiped, or evicted a dirty set",
    };
    const RESTARTED: Self = Self {
        name: "restarted",
        meaning: "Redis has another replication id: it restarted or failed over, or a first replica or a backup connected",
    };
    const EVICTED: Self =
        Self { name: "evicted", meaning: "Redis evicted a dirty cart: set `maxmemory-policy volatile-lru`" };
    pub(super) const DEPOSED: Self = Self {
        name: "deposed",
        meaning: "MySQL named another generation: it was restored, or another Redis has served these carts. \
                  If this repeats, two Redises share one database: give every instance the same Redis and prefix",
    };
    const INTERRUPTED: Self = Self { name: "interrupted", meaning: "an earlier recovery died" };
    const RESYNC: Self =
        Self { name: "resync", meaning: "MySQL has failed over or been restored, and may lack what Redis has" };

    pub const ALL: [Self; 6] =
        [Self::EMPTY, Self::RESTARTED, Self::EVICTED, Self::DEPOSED, Self::INTERRUPTED, Self::RESYNC];

    /// `None` if the shard is sealed in the fence's generation.
    pub(super) fn of(seal: &Seal, named: &Generation) -> Option<Self> {
        match (&seal.name, seal.generation()) {
            (None, _) if seal.shop_id.is_none() => Some(Self::EMPTY),
            (None, _) => Some(Self::EVICTED),
            (Some(name), _) if !name.starts_with(&seal.replication_id) => Some(Self::RESTARTED),
            (Some(_), None) => Some(Self::INTERRUPTED),
            (Some(_), Some(_)) if *named == Generation::none() => Some(Self::RESYNC),
            (Some(_), Some(generation)) => (generation != *named).then_some(Self::DEPOSED),
        }
    }
}

/// The fault, if these shards belong to another database than the fence's.
pub fn stranger_in<'a>(mut seals: impl Iterator<Item = &'a Seal> + Clone, fence: &Fence) -> Option<Fault> {
    if seals.clone().any(|seal| seal.shop_id().is_some_and(|shop_id| *shop_id != fence.shop_id)) {
        return Some(Fault::OTHER_SHOP);
    }
    let is_claimed = seals.any(|seal| seal.database.as_ref().is_some_and(|database| *database != fence.database));
    is_claimed.then_some(Fault::OTHER_DATABASE)
}
