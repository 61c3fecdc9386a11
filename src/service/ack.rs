//! When a write may be answered.

use std::fmt;
use std::sync::{Arc, RwLock};

use serde::Serialize;
use utoipa::ToSchema;

use super::Carts;
use crate::cache::{Cache, Cached, Durability};
use crate::metrics::METRICS;
use crate::outage::Unavailable;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum AckMode {
    /// `redis` where that cannot lose a write, otherwise `mysql`
    Auto,
    /// Once Redis has the write
    Redis,
    /// Once MySQL has committed it
    Mysql,
}

/// Which server has a write by the time it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ack {
    Redis,
    Mysql,
}

impl fmt::Display for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct AckPolicy {
    mode: AckMode,
    durability: RwLock<Durability>,
}

impl AckPolicy {
    pub async fn decide(mode: AckMode, cache: &Cache) -> Result<Self, Unavailable> {
        let policy = Self { mode, durability: RwLock::new(Durability::Volatile("Redis has not been checked yet")) };
        policy.review(cache).await?;
        Ok(policy)
    }

    /// The ack in force, and why.
    pub fn current(&self) -> (Ack, String) {
        match (self.mode, &*self.durability.read().unwrap()) {
            (AckMode::Mysql, _) => (Ack::Mysql, "set by CARTBACK_ACK".into()),
            (_, Durability::Durable(_)) => {
                (Ack::Redis, "Redis syncs every write to disk, keeps dirty carts and has no replica".into())
            }
            (AckMode::Redis, Durability::Volatile(why)) => {
                (Ack::Redis, format!("set by CARTBACK_ACK, and writes can be lost. {why}"))
            }
            (AckMode::Auto, Durability::Volatile(why)) => (Ack::Mysql, (*why).into()),
        }
    }

    /// Whether Redis is likely to be enough for the next write.
    pub(super) fn is_write_back(&self) -> bool {
        match self.mode {
            AckMode::Auto => matches!(*self.durability.read().unwrap(), Durability::Durable(_)),
            mode => mode == AckMode::Redis,
        }
    }

    /// Looks at Redis again. Returns whether the ack or its reason changed.
    pub async fn review(&self, cache: &Cache) -> Result<bool, Unavailable> {
        let (before, durability) = (self.current(), self.durability.read().unwrap().clone());
        let durability = cache.durability(&durability).await?;
        *self.durability.write().unwrap() = durability;
        let now = self.current();
        for (ack, label) in [(Ack::Redis, "redis"), (Ack::Mysql, "mysql")] {
            METRICS.ack_mode.get_or_create(&[("mode", label)]).set((ack == now.0).into());
        }
        Ok(now != before)
    }

    pub fn log(&self) {
        let (ack, reason) = self.current();
        tracing::info!(%ack, reason, "ack mode");
    }
}

impl Carts {
    /// Returns once the write that left the cart like this cannot be lost.
    pub(super) async fn acknowledge(
        &self,
        cached: &Arc<Cached>,
        before: Option<&Arc<Cached>>,
    ) -> Result<(), Unavailable> {
        let redis_is_enough = match self.ack.mode {
            // By epoch, so a Redis that restarts with other settings is not trusted even for a moment.
            AckMode::Auto => self.ack.durability.read().unwrap().covers(cached.epoch),
            mode => mode == AckMode::Redis,
        };
        if redis_is_enough { Ok(()) } else { self.committer.commit(cached, before).await }
    }
}
