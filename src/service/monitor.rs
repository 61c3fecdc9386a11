//! Watches both servers: follows failovers, reviews the ack, and logs outages.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Carts;
use crate::metrics::METRICS;
use crate::outage::{self, OutageLog, Unavailable};

const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Health {
    mysql_down: AtomicBool,
}

impl Carts {
    /// Never returns. Each watch has its own loop, so that a server that hangs stalls no other.
    pub async fn monitor(self) {
        let mut logs = [OutageLog::new("Redis", &outage::REDIS), OutageLog::new("MySQL", &outage::MYSQL)];
        tokio::join!(
            every(PERIOD / 2, || self.cache.find_primaries()),
            every(PERIOD, || async { report("redis", self.watch_redis().await.is_ok()) }),
            every(PERIOD, || async {
                let up = self.store.ping().await.is_ok();
                self.health.mysql_down.store(!up, Ordering::Relaxed);
                report("mysql", up);
            }),
            every(PERIOD / 4, || {
                logs.iter_mut().for_each(OutageLog::update);
                std::future::ready(())
            }),
        );
    }

    pub async fn redis_is_up(&self) -> bool {
        self.cache.answers().await
    }

    /// As of the last probe.
    pub fn mysql_is_up(&self) -> bool {
        !self.health.mysql_down.load(Ordering::Relaxed)
    }

    async fn watch_redis(&self) -> Result<(), Unavailable> {
        if self.ack.review(&self.cache).await? {
            self.ack.log();
        }
        let backlog = self.cache.backlog().await?;
        METRICS.dirty_carts.set(backlog.dirty_carts as i64);
        METRICS.oldest_dirty_seconds.set(backlog.oldest_dirty_seconds);
        METRICS.failing_carts.set(backlog.failing_carts as i64);
        Ok(())
    }
}

/// A check's failure is recorded where it happens, so its result is of no use here.
async fn every<Check: Future>(period: Duration, mut check: impl FnMut() -> Check) {
    loop {
        check().await;
        tokio::time::sleep(period).await;
    }
}

fn report(server: &'static str, up: bool) {
    METRICS.server_up.get_or_create(&[("server", server)]).set(up.into());
}
