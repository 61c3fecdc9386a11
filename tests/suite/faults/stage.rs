//! Three instances under traffic, for a fault to happen to.

use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cartback::dev::Process;
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::purging::Purger;
use super::traffic::Traffic;
use crate::events::consumer::Consumer;
use crate::support::{Database, Instance, Redis, cartback, eventually};

/// How long an instance may go on reading from a deposed primary, with room for a busy machine.
const STALE_READS: Duration = Duration::from_secs(4);

pub struct Stage {
    pub instances: Vec<Instance>,
    pub redis: Redis,
    pub db: Database,
    pub random: StdRng,
    pub traffic: Rc<Traffic>,
    settings: Settings,
    seed: u64,
}

/// What the stage's instances and commands share.
#[derive(Clone)]
pub struct Settings {
    redis_url: String,
    mysql_url: String,
    flags: Vec<String>,
}

impl Settings {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = cartback(&self.redis_url, &self.mysql_url);
        // On a Cluster each look for dirty carts is 64 calls, which a debug build cannot make as often.
        let interval = if self.redis_url.starts_with("redis+cluster") { "2s" } else { "500ms" };
        command.env("CARTBACK_FLUSH_INTERVAL", interval).env("CARTBACK_CACHE_TTL", "30s");
        command.env("CARTBACK_HISTORY", "1h");
        command.args(arguments).args(&self.flags);
        command
    }
}

impl Stage {
    pub async fn new(redis: Redis, flags: &[&str]) -> Self {
        Self::on(redis, Database::migrated().await, flags).await
    }

    pub async fn on(redis: Redis, db: Database, flags: &[&str]) -> Self {
        let seed = std::env::var("CARTBACK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let flags = flags.iter().map(ToString::to_string).collect();
        let settings = Settings { redis_url: redis.url.clone(), mysql_url: db.url.clone(), flags };
        let instances = join_all((0..3).map(|_| Instance::start(settings.command(&["serve"])))).await;
        let apis = instances.iter().map(|instance| instance.api.clone()).collect();
        let traffic = Rc::new(Traffic { apis, ..Traffic::default() });
        Self { instances, redis, db, random: StdRng::seed_from_u64(seed), traffic, settings, seed }
    }

    /// Lets a seeded number of requests be answered.
    pub async fn carry_on(&mut self) {
        let target = self.traffic.history.borrow().answers + self.random.random_range(50..150);
        eventually("requests are answered", async || self.traffic.history.borrow().answers >= target).await;
    }

    /// Lets the fault last until it has made shoppers retry.
    pub async fn until_felt(&self) {
        let target = self.traffic.history.borrow().retries + 6;
        eventually("shoppers feel the fault", async || self.traffic.history.borrow().retries >= target).await;
    }

    /// For when there have been two primaries, and now there is one. Returns once reads must be fresh again.
    pub async fn excuse_stale_reads_since(&self, began: Instant) {
        let settled = Instant::now() + STALE_READS;
        self.traffic.history.borrow_mut().two_primaries = Some(began..settled);
        tokio::time::sleep_until(settled.into()).await;
    }

    /// Kills the last instance, and starts it again at its address with this Redis.
    pub async fn move_last_instance(&mut self, redis_url: &str) {
        let instance = self.instances.last_mut().unwrap();
        let mut serve = self.settings.command(&["serve"]);
        serve.env("CARTBACK_REDIS_URL", redis_url).env("CARTBACK_LISTEN", &instance.address);
        instance.process = Process::spawn(serve, &self.redis.folder.path().join("moved.log")).unwrap();
        instance.restart().await;
    }

    /// Runs the fault under traffic, and returns the promises that were broken.
    pub async fn violations(mut self, fault: impl AsyncFnOnce(&mut Self)) -> Vec<String> {
        let traffic = self.traffic.clone();
        let purger = Purger::new(self.settings.clone(), traffic.apis[0].clone());
        let seeds = self.seed * 100..;
        let lone_shoppers = join_all(seeds.clone().take(4).map(|seed| traffic.shop_alone(seed)));
        let families = join_all(seeds.skip(4).take(6).map(|seed| traffic.share_carts(seed)));
        let mut consumer = Consumer::default();
        let follow_the_feed = async {
            for api in traffic.apis.iter().cycle() {
                // An instance may be frozen.
                tokio::time::timeout(Duration::from_secs(1), consumer.read_page(api, 50)).await.ok();
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let director = async {
            self.carry_on().await;
            purger.until_one_is_purged().await;
            fault(&mut self).await;
            self.carry_on().await;
            traffic.stop.set(true);
        };
        tokio::select! {
            _ = async { tokio::join!(lone_shoppers, families, director) } => {}
            () = purger.run() => {}
            () = follow_the_feed => {}
        }

        for instance in &self.instances {
            eventually("every instance is back", async || {
                instance.keyed("probe").add("probe", "tea", 1).await.succeeded()
            })
            .await;
        }
        let api = &self.instances[0];
        eventually("the flushers have drained Redis", async || api.status().await["dirty_carts"] == 0).await;
        eventually("the journal is empty", async || self.db.count("cartback_journal").await == 0).await;
        let mut violations = traffic.history.take().violations(api, &self.db).await;
        violations.extend(purger.violations(&self.db).await);
        violations.extend(consumer.violations(api, &self.db).await);
        violations
    }

    pub async fn survives(self, fault: impl AsyncFnOnce(&mut Self)) {
        let violations = self.violations(fault).await;
        assert!(violations.is_empty(), "{violations:#?}");
    }
}
