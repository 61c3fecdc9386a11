//! What an operator asks about, and the one check of both servers.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::{Ack, Carts};
use crate::cache::{Backlog, Cache, Seal};
use crate::fault::Fault;
use crate::fence::{Fence, Shard};
use crate::flush::stranger_in;
use crate::outage::Unavailable;
use crate::store::{JournalSize, LastRecovery, MySqlUrl, Store, StoreError};

/// The status is most wanted while MySQL is down, so it does not wait long for it.
const MYSQL_WAIT: Duration = Duration::from_secs(1);

#[derive(Serialize, ToSchema)]
pub struct Status {
    /// `standalone`, `sentinel` or `cluster`.
    #[schema(example = "standalone")]
    pub topology: &'static str,
    pub ack: Ack,
    pub ack_reason: String,
    #[serde(flatten)]
    #[schema(inline)]
    pub backlog: Backlog,
    /// Null while MySQL is away.
    #[schema(required)]
    pub journal: Option<JournalSize>,
    #[schema(required)]
    pub last_recovery: Option<LastRecovery>,
    pub faults: Vec<Fault>,
}

impl Status {
    pub async fn of(cache: &Cache, mysql: Option<&MySqlUrl>, ack: Ack) -> Result<Self, Unavailable> {
        let mut status = Self::of_redis(cache, ack).await?;
        let Some(mysql) = mysql else { return Ok(status) };
        match timeout(MYSQL_WAIT, Store::connect(mysql)).await {
            Ok(Ok(store)) => status.add_mysql(cache, &store).await,
            Ok(Err(error)) => status.faults.push(StoreError::from(error).fault()),
            Err(_) => status.faults.push(Fault::MYSQL_DOWN),
        }
        Ok(status)
    }

    /// While one primary of several is down, it names that fault and counts the carts of the others.
    async fn of_redis(cache: &Cache, ack: Ack) -> Result<Self, Unavailable> {
        let (reason, (backlog, outage), faults) =
            tokio::join!(ack.reason(cache), cache.scripts.backlog(), redis_faults(cache));
        let is_partly_down = cache.shards_by_primary().len() > 1 && faults.contains(&Fault::REDIS_DOWN);
        if let Some(error) = outage.filter(|_| !is_partly_down) {
            return Err(error);
        }
        let ack_reason = reason.unwrap_or_else(|_| "set by CARTBACK_ACK; Redis's settings could not be read".into());
        Ok(Self { topology: cache.topology(), ack, ack_reason, backlog, journal: None, last_recovery: None, faults })
    }

    async fn add_mysql(&mut self, cache: &Cache, store: &Store) {
        let Ok(faults) = timeout(MYSQL_WAIT, store.faults()).await else { return self.faults.push(Fault::MYSQL_DOWN) };
        self.faults.extend(faults);
        let details = async { tokio::try_join!(store.journal_size(), store.last_recovery(), store.fence_as_it_is()) };
        if let Ok(Ok((journal, last_recovery, (fence, _)))) = timeout(MYSQL_WAIT, details).await {
            self.journal = Some(journal);
            self.last_recovery = last_recovery;
            if !self.faults.contains(&Fault::REDIS_DOWN) {
                self.faults.extend(stranger(cache, &fence).await);
            }
        }
    }
}

impl Carts {
    pub async fn status(&self) -> Result<Status, Unavailable> {
        let mut status = Status::of_redis(&self.cache, self.ack).await?;
        status.add_mysql(&self.cache, &self.store).await;
        Ok(status)
    }
}

/// Of any primary.
pub async fn redis_faults(cache: &Cache) -> Vec<Fault> {
    let primaries = cache.shards_by_primary();
    let faults = join_all(primaries.iter().map(|(_, shards)| cache.fault_of(shards[0]))).await;
    let mut faults: Vec<_> = faults.into_iter().flatten().collect();
    faults.sort();
    faults.dedup();
    faults
}

/// The fault, if any shard belongs to another database than the fence's.
pub async fn stranger(cache: &Cache, fence: &Fence) -> Option<Fault> {
    stranger_in(seals(cache).await.iter(), fence)
}

/// The id of another shop, if one has sealed a shard under our prefix.
pub async fn other_shop(cache: &Cache, shop_id: &str) -> Option<String> {
    seals(cache).await.iter().filter_map(Seal::shop_id).find(|&other| other != shop_id).cloned()
}

/// Of the shards that are in reach.
async fn seals(cache: &Cache) -> Vec<Seal> {
    cache.scripts.inspect(&Shard::all().collect::<Vec<_>>()).await.into_iter().flatten().collect()
}
