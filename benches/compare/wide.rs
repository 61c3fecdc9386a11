//! Workloads that nothing was tuned to, and the commands on a million rows.

use std::time::Instant;

use cartback::dev::DURABLE;

use crate::rig::Contender::{Cartback, Textbook};
use crate::rig::{Carts, Figures, Rig, medians};
use crate::support::{self, Instance, Redis};
use crate::table;
use crate::wrk::Load;

const SMALL: Carts = Carts { prefix: "small", users: 10_000, lines: 1 };
const LARGE: Carts = Carts { prefix: "large", users: 1000, lines: 100 };
const HUGE: Carts = Carts { prefix: "huge", users: 100, lines: 1000 };
const MANY: Carts = Carts { prefix: "many", users: 125_000, lines: 8 };
const MILLION: Carts = Carts { prefix: "million", users: 1_000_000, lines: 1 };

pub async fn run(rig: &Rig) {
    let mut commands = Vec::new();
    for (name, carts) in
        [("import, 1,000,000 rows in 125,000 carts", MANY), ("import, 1,000,000 rows in 1,000,000 carts", MILLION)]
    {
        commands.push((name, seconds(rig.import(carts)).await));
        rig.store_for_baselines(carts).await;
    }
    for carts in [Carts::HEADLINE, SMALL, LARGE, HUGE] {
        rig.store(carts).await;
    }

    table(
        "Other workloads",
        &["With 1.1 million carts stored", "textbook", "p99 ms", "cartback", "p99 ms", "× textbook", "Peak MB"],
    );
    let headline = |kind| Load::new(kind, Carts::HEADLINE);
    for (name, load) in [
        ("set, 1 line", Load::new("set", SMALL)),
        ("set, 100 lines", Load::new("set", LARGE)),
        ("set, 1,000 lines", Load::new("set", HUGE)),
        ("set, 1,000 lines, minimal", Load::new("minimal", HUGE)),
        ("get, 100 lines", Load::new("get", LARGE)),
        ("get, 1,000 lines", Load::new("get", HUGE)),
        ("set, one hot cart", Load::new("set", Carts { users: 1, ..Carts::HEADLINE })),
        ("set, 1,000 connections", Load { connections: 1000, ..headline("set") }),
        ("set, keyed", headline("keyed")),
        ("set, 2 instances", Load { instances: 2, ..headline("set") }),
        ("mixed, 2 instances", Load { instances: 2, ..headline("mixed") }),
        ("set, never coalescing", Load::new("spread", MANY)),
        ("get, mostly cold", Load::new("get", MILLION)),
    ] {
        let figures = rig.compare(load, &[Textbook, Cartback]).await;
        print_row(name, Some(figures[0]), figures[1]);
        if load.carts.users > Carts::HEADLINE.users {
            rig.redis.wipe().await;
        }
    }
    on_a_cluster(rig).await;

    for (name, arguments) in [
        ("status", &["status"][..]),
        ("purge, none idle among 1.1 million", &["purge", "--idle-for=90d"]),
        ("purge, 125,000 carts of 8 lines", &["purge", "--idle-for=0s", "--prefix=many"]),
    ] {
        commands.push((name, seconds(async { support::run(rig.cartback(arguments)).await.ok() }).await));
    }
    table("Commands", &["Command", "Seconds"]);
    commands.iter().for_each(|(name, seconds)| println!("| {name} | {seconds:.2} |"));
}

async fn on_a_cluster(rig: &Rig) {
    let cluster = Redis::cluster(DURABLE, false).await;
    let servers = [Instance::start(rig.cartback(&["serve", "--redis-url", &cluster.url])).await];
    for kind in ["set", "get"] {
        let mut runs = Vec::new();
        for _ in 0..rig.turns {
            runs.push(rig.measure(&servers, Cartback, Load::new(kind, Carts::HEADLINE)).await);
        }
        print_row(&format!("{kind}, Cluster of 3 on the same cores"), None, medians(&runs));
    }
}

fn print_row(name: &str, textbook: Option<Figures>, ours: Figures) {
    let (theirs, ratio) = match textbook {
        Some(theirs) => {
            (format!("{:.0} | {:.1}", theirs.rate, theirs.p99_ms), format!("{:.2}", ours.rate / theirs.rate))
        }
        None => ("|".into(), String::new()),
    };
    println!("| {name} | {theirs} | {:.0} | {:.1} | {ratio} | {:.0} |", ours.rate, ours.p99_ms, ours.peak_memory);
}

async fn seconds(work: impl Future) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64()
}
