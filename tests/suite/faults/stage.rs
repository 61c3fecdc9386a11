//! Three instances under traffic, for a fault to happen to.

use std::rc::Rc;

use futures_util::future::{join, join_all};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::traffic::Traffic;
use crate::support::{Database, Instance, Redis, cartback, eventually};

pub struct Stage {
    pub instances: Vec<Instance>,
    pub redis: Redis,
    pub db: Database,
    pub random: StdRng,
    pub traffic: Rc<Traffic>,
    seed: u64,
}

impl Stage {
    pub async fn new(redis: Redis, flags: &[&str]) -> Self {
        Self::on(redis, Database::new().await, flags).await
    }

    pub async fn on(redis: Redis, db: Database, flags: &[&str]) -> Self {
        let seed = std::env::var("CARTBACK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let start = |_| {
            let mut serve = cartback(&redis.url, &db.url);
            serve.env("CARTBACK_FLUSH_INTERVAL", "200ms").env("CARTBACK_CACHE_TTL", "30s").arg("serve").args(flags);
            Instance::start(serve)
        };
        let instances = join_all((0..3).map(start)).await;
        let apis = instances.iter().map(|instance| instance.api.clone()).collect();
        let traffic = Rc::new(Traffic { apis, ..Traffic::default() });
        Self { instances, redis, db, random: StdRng::seed_from_u64(seed), traffic, seed }
    }

    pub async fn expect_ack(self, ack: &str) -> Self {
        assert_eq!(self.instances[0].status().await["ack"], ack);
        self
    }

    /// Lets a seeded number of requests be answered.
    pub async fn carry_on(&mut self) {
        let target = self.traffic.history.borrow().answers + self.random.random_range(100..300);
        eventually("requests are answered", async || self.traffic.history.borrow().answers >= target).await;
    }

    /// Lets the fault last until it has made shoppers retry.
    pub async fn until_felt(&self) {
        let target = self.traffic.history.borrow().retries + 10;
        eventually("shoppers feel the fault", async || self.traffic.history.borrow().retries >= target).await;
    }

    /// Runs the fault under traffic, and returns the promises that were broken.
    pub async fn violations(mut self, fault: impl AsyncFnOnce(&mut Self)) -> Vec<String> {
        let (traffic, seeds) = (self.traffic.clone(), self.seed * 100..);
        let shoppers = join(
            join_all(seeds.clone().take(8).map(|seed| traffic.shop_alone(seed))),
            join_all(seeds.skip(8).take(8).map(|seed| traffic.share_carts(seed))),
        );
        let director = async {
            self.carry_on().await;
            fault(&mut self).await;
            self.carry_on().await;
            traffic.stop.set(true);
        };
        join(shoppers, director).await;

        for instance in &self.instances {
            eventually("every instance is back", async || {
                instance.keyed("probe").add("probe", "tea", 1).await.succeeded()
            })
            .await;
        }
        let api = &self.instances[0];
        eventually("the flushers have drained Redis", async || api.status().await["dirty_carts"] == 0).await;
        traffic.history.take().violations(api, &self.db).await
    }

    pub async fn survives(self, fault: impl AsyncFnOnce(&mut Self)) {
        let violations = self.violations(fault).await;
        assert!(violations.is_empty(), "{violations:#?}");
    }
}
