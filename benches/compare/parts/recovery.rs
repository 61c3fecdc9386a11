//! Losing Redis under the default ack, and the journal that makes up for it.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::Deserialize;

use crate::carts::Carts;
use crate::contender::Contender;
use crate::deployment::{REDIS_SETTINGS, start_ready};
use crate::figures::median;
use crate::load::Load;
use crate::rig::Rig;
use crate::support::{Api, Instance, Redis, eventually};
use crate::table;
use crate::turn::{check_agreement, highest_peak_mb};
use crate::workload::Workload;

const CONNECTIONS: usize = 64;
/// Enough users to have some in every shard.
const PROBED_USERS: usize = 512;
/// By then the journal has reached its steady size.
const SECONDS_BEFORE_THE_LOSS: u64 = 7;

#[derive(Deserialize)]
struct Journal {
    rows: u64,
    bytes: u64,
    oldest_seconds: f64,
}

impl Journal {
    async fn of(api: &Api) -> Self {
        Self::deserialize(&api.status().await["journal"]).unwrap()
    }

    fn megabytes(&self) -> f64 {
        self.bytes as f64 / 1e6
    }
}

pub async fn under_load(rig: &Rig) {
    let title = "From an empty Redis's return to serving every shard, with two instances under full load";
    table::start(title, &["Workload", "Seconds", "At worst"]);
    for workload in rig.options.workloads_or(&[Workload::Shop, Workload::Set]) {
        let mut turns = Vec::new();
        for _ in 0..rig.options.turns {
            turns.push(lose_redis(rig, workload).await);
        }
        let slowest = turns.iter().copied().fold(0.0, f64::max);
        println!("| {} | {:.2} | {slowest:.2} |", workload.name(), median(turns));
    }
}

pub async fn from_a_long_journal(rig: &Rig) {
    let columns = ["Carts", "Journal MB", "Seconds until served", "Peak MB", "Seconds more until stored"];
    table::start("Recovery of a journal that nothing trimmed", &columns);
    for count in [11_000, 188_000] {
        rebuild(rig, rig.options.scaled(count)).await;
    }
}

pub async fn size_of_the_journal(rig: &Rig) {
    table::start("The journal, with two instances under full load", &["Figure", "Value"]);
    let carts = rig.provide(rig.carts_for(Workload::Set), Contender::Default).await;
    let instances = rig.serve(Contender::Default, 2, &rig.redis).await;
    let mut load = Load::new(Workload::Set, carts, &instances);
    let mut oldest_seconds: f64 = 0.0;
    let mut megabytes: f64 = 0.0;
    let watch = async {
        loop {
            let journal = Journal::of(&instances[0]).await;
            oldest_seconds = oldest_seconds.max(journal.oldest_seconds);
            megabytes = megabytes.max(journal.megabytes());
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    let report = tokio::select! {
        report = load.flat_out(CONNECTIONS, 4 * rig.options.seconds) => report.ok(),
        never = watch => never,
    };
    let stopped = Instant::now();
    eventually("the journal is empty", async || Journal::of(&instances[0]).await.rows == 0).await;
    println!("| The journal at its largest, at {:.0} writes/s | {megabytes:.1} MB |", report.rate());
    println!("| Its oldest row, at worst | {oldest_seconds:.1} s |");
    println!("| From the end of the load to an empty journal | {:.1} s |", stopped.elapsed().as_secs_f64());
}

/// Kills Redis and starts it empty. Returns the seconds from then until every shard is served.
async fn lose_redis(rig: &Rig, workload: Workload) -> f64 {
    let mut redis = Redis::standalone(REDIS_SETTINGS).await;
    let carts = rig.provide(rig.carts_for(workload), Contender::Default).await;
    let instances = rig.serve(Contender::Default, 2, &redis).await;
    let lose = async {
        tokio::time::sleep(Duration::from_secs(SECONDS_BEFORE_THE_LOSS)).await;
        redis.nodes[0].restart().await.unwrap();
        let returned = Instant::now();
        wait_until_served(&instances, carts).await;
        returned.elapsed().as_secs_f64()
    };
    let mut load = Load::new(workload, carts, &instances);
    let (report, seconds) = tokio::join!(load.flat_out(CONNECTIONS, SECONDS_BEFORE_THE_LOSS + 3), lose);
    check_agreement(&instances, &rig.ours.database, &report.users, carts.lines).await;
    seconds
}

/// Fills the journal with a write to each of this many carts, and has a new instance recover from it.
async fn rebuild(rig: &Rig, count: usize) {
    let carts = rig.provide(rig.stored_carts(), Contender::Default).await;
    rig.redis.wipe().await;
    let writer = [start_ready(rig.ours.command(&["serve", "--ack=auto", "--no-flush"])).await];
    let report = Load::new(Workload::Spread, carts, &writer).exactly(count, CONNECTIONS).await.ok();
    let megabytes = Journal::of(&writer[0]).await.megabytes();
    drop(writer);
    rig.redis.wipe().await;

    let started = Instant::now();
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    wait_until_served(&instances, carts).await;
    let served = started.elapsed().as_secs_f64();
    let peak_mb = highest_peak_mb(&instances);
    eventually("the carts are stored", async || instances[0].flush().await.succeeded()).await;
    let stored = started.elapsed().as_secs_f64() - served;
    println!("| {count} | {megabytes:.1} | {served:.2} | {peak_mb:.0} | {stored:.1} |");
    check_agreement(&instances, &rig.ours.database, &report.users, carts.lines).await;
}

async fn wait_until_served(instances: &[Instance], carts: Carts) {
    const AT_ONCE: usize = 64;
    let probe = async |first: usize| {
        let instance = &instances[first % instances.len()];
        for number in (first..PROBED_USERS).step_by(AT_ONCE) {
            eventually("the cart is served", async || instance.cart(&carts.user(number)).await.succeeded()).await;
        }
    };
    join_all((0..AT_ONCE).map(probe)).await;
}
