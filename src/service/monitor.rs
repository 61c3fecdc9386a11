//! Watches both servers: follows failovers, compares seals with the fence, names faults, and keeps the gauges.

use std::sync::{Mutex, RwLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::status::{redis_faults, stranger};
use super::{Ack, Carts};
use crate::fault::Fault;
use crate::flush::Cause;
use crate::metrics::METRICS;
use crate::outage::{self, OutageLog, Unavailable};
use crate::retry::repeat;

const PERIOD: Duration = Duration::from_secs(1);
/// Writes are refused until a probe finds MySQL back, so those probes come quickly.
const PERIOD_WITHOUT_MYSQL: Duration = Duration::from_millis(100);

/// As of the last probes.
#[derive(Default)]
pub struct KnownFaults {
    redis: RwLock<Vec<Fault>>,
    mysql: RwLock<Vec<Fault>>,
}

impl KnownFaults {
    pub fn check_can_commit(&self) -> Result<(), Unavailable> {
        let fault = self.mysql.read().unwrap().iter().copied().find(|fault| fault.stops_commits());
        fault.map_or(Ok(()), |fault| Err(Unavailable::MySql(fault.detail.into())))
    }
}

pub struct Health {
    pub redis_up: bool,
    pub mysql_up: bool,
    /// Whether carts can be served. Cached ones can without MySQL, and a full Redis drains by itself.
    pub ready: bool,
    pub faults: Vec<Fault>,
}

impl Carts {
    /// Never returns. Each watch has its own loop, so that a server that hangs stalls no other.
    pub async fn monitor(self) {
        self.start_metrics();
        let mut logs = [OutageLog::new("Redis", &outage::REDIS), OutageLog::new("MySQL", &outage::MYSQL)];
        let logged_reason = Mutex::default();
        tokio::join!(
            repeat(PERIOD / 2, || self.cache.find_primaries()),
            // For carts that are only read: no commit would ever find out that their Redis is deposed.
            repeat(PERIOD, || self.recovery.ensure_all_sealed()),
            repeat(PERIOD, || self.watch_redis()),
            repeat(PERIOD, || self.watch_mysql()),
            repeat(PERIOD, || self.log_ack(&logged_reason)),
            repeat(PERIOD, || self.measure_backlog()),
            repeat(PERIOD * 2, || self.measure_journal()),
            repeat(PERIOD / 4, || {
                logs.iter_mut().for_each(OutageLog::update);
                std::future::ready(())
            }),
        );
    }

    /// Asks Redis now. One primary that can serve is enough, so this does not wait for the others.
    pub async fn health(&self) -> Health {
        let primaries = self.cache.shards_by_primary();
        let mut probes: FuturesUnordered<_> =
            primaries.iter().map(|(_, shards)| self.cache.fault_of(shards[0])).collect();
        let known = self.faults.redis.read().unwrap().clone();
        let mut health = Health {
            redis_up: false,
            mysql_up: self.faults.check_can_commit().is_ok(),
            ready: false,
            faults: self.faults.mysql.read().unwrap().clone(),
        };
        while !health.ready
            && let Some(fault) = probes.next().await
        {
            health.redis_up |= fault != Some(Fault::REDIS_DOWN);
            health.ready = fault.is_none_or(|fault| fault == Fault::REDIS_FULL);
            health.faults.extend(fault);
        }
        let is_stranger = |fault: &Fault| [Fault::OTHER_SHOP, Fault::OTHER_DATABASE].contains(fault);
        health.ready &= !known.iter().any(is_stranger);
        health.faults.extend(known.into_iter().filter(|fault| !probes.is_empty() || is_stranger(fault)));
        health.faults.sort();
        health.faults.dedup();
        health
    }

    /// A series that is there from the start shows its first rise.
    fn start_metrics(&self) {
        for ack in Ack::ALL {
            METRICS.ack_mode.get_or_create(&[("mode", ack.name())]).set((ack == self.ack).into());
        }
        for cause in Cause::ALL {
            METRICS.recoveries.get_or_create(&[("cause", cause.name)]).inc_by(0);
        }
        for fault in Fault::ALL {
            METRICS.fault.get_or_create(&[("name", fault.name)]).set(0);
        }
    }

    async fn watch_redis(&self) {
        let mut faults = redis_faults(&self.cache).await;
        faults.extend(stranger(&self.cache, &self.cache.fence.get()).await);
        METRICS.server_up.get_or_create(&[("server", "redis")]).set((!faults.contains(&Fault::REDIS_DOWN)).into());
        publish(&self.faults.redis, faults);
    }

    async fn watch_mysql(&self) {
        loop {
            let faults = self.store.faults().await;
            let is_down = faults.contains(&Fault::MYSQL_DOWN);
            METRICS.server_up.get_or_create(&[("server", "mysql")]).set((!is_down).into());
            publish(&self.faults.mysql, faults);
            if !is_down {
                return;
            }
            tokio::time::sleep(PERIOD_WITHOUT_MYSQL).await;
        }
    }

    async fn log_ack(&self, logged_reason: &Mutex<String>) -> Result<(), Unavailable> {
        let reason = self.ack.reason(&self.cache).await?;
        let mut logged_reason = logged_reason.lock().unwrap();
        if reason != *logged_reason {
            tracing::info!(ack = %self.ack, reason, "ack mode");
            *logged_reason = reason;
        }
        Ok(())
    }

    async fn measure_backlog(&self) {
        let (backlog, None) = self.cache.scripts.backlog().await else { return };
        METRICS.dirty_carts.set(backlog.dirty_carts as i64);
        METRICS.oldest_dirty_seconds.set(backlog.oldest_dirty_seconds);
        METRICS.failing_carts.set(backlog.failing_carts as i64);
    }

    async fn measure_journal(&self) -> Result<(), Unavailable> {
        let journal = self.store.journal_size().await?;
        METRICS.journal_rows.set(journal.rows as i64);
        METRICS.journal_bytes.set(journal.bytes as i64);
        METRICS.journal_oldest_seconds.set(journal.oldest_seconds);
        Ok(())
    }
}

/// Logs each fault when it starts and when it ends.
fn publish(known: &RwLock<Vec<Fault>>, faults: Vec<Fault>) {
    let before = std::mem::replace(&mut *known.write().unwrap(), faults.clone());
    for fault in faults.iter().filter(|fault| !before.contains(fault)) {
        METRICS.fault.get_or_create(&[("name", fault.name)]).set(1);
        tracing::error!(fault = fault.name, "{fault}");
    }
    for fault in before.iter().filter(|fault| !faults.contains(fault)) {
        METRICS.fault.get_or_create(&[("name", fault.name)]).set(0);
        tracing::info!(fault = fault.name, "the fault has ended");
    }
}
