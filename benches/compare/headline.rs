//! 10,000 users with 8 lines each, 64 connections, default settings.

use std::path::Path;
use std::slice;
use std::time::{Duration, Instant};

use crate::rig::Contender::{Cartback, Ceiling, Direct, MySqlAck, Textbook};
use crate::rig::{Carts, Contender, Rig, check_agreement};
use crate::wrk::Load;
use crate::{chart, median, percentile, table};

const CONTENDERS: [Contender; 5] = [Ceiling, Direct, Textbook, Cartback, MySqlAck];

pub async fn run(rig: &Rig, chart: &Path) {
    rig.store(Carts::HEADLINE).await;
    let mut groups = Vec::new();
    for kind in ["set", "get", "mixed"] {
        groups.push((kind, rig.compare(Load::new(kind, Carts::HEADLINE), &CONTENDERS).await));
    }
    table(
        "Headline",
        &[
            "Workload",
            "Server",
            "Requests/s",
            "× textbook",
            "p50 ms",
            "p99 ms",
            "Statements per 1,000",
            "Rows written per 1,000",
            "Peak MB",
        ],
    );
    for (kind, figures) in &groups {
        for (contender, run) in CONTENDERS.iter().zip(figures) {
            println!(
                "| {kind} | {} | {:.0} | {:.2} | {:.2} | {:.1} | {:.1} | {:.0} | {:.0} |",
                contender.name(),
                run.rate,
                run.rate / figures[2].rate,
                run.p50_ms,
                run.p99_ms,
                run.statements,
                run.rows_written,
                run.peak_memory,
            );
        }
    }
    chart::draw(chart, &CONTENDERS, &groups);

    // What a shop on a managed Redis gets: no fsync, and so `auto` means `mysql`.
    rig.redis.run(0, "CONFIG SET appendonly no").await;
    let figures = rig.compare(Load::new("set", Carts::HEADLINE), &[Direct, Cartback]).await;
    table("Set, on a Redis without an append-only file", &["Server", "Requests/s", "× direct", "p99 ms"]);
    for (name, run) in ["direct", "cartback, auto ack"].iter().zip(&figures) {
        println!("| {name} | {:.0} | {:.2} | {:.1} |", run.rate, run.rate / figures[0].rate, run.p99_ms);
    }
    rig.redis.run(0, "CONFIG SET appendonly yes").await;
    rig.redis.wait_for(0, "INFO persistence", "aof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0").await;

    table("One connection", &["Median ms", "textbook", "cartback"]);
    for kind in ["set", "get"] {
        let figures =
            rig.compare(Load { connections: 1, ..Load::new(kind, Carts::HEADLINE) }, &[Textbook, Cartback]).await;
        println!("| {kind} | {:.3} | {:.3} |", figures[0].p50_ms, figures[1].p50_ms);
    }
    beside_the_load(rig).await;
}

/// What checkout and the flusher do while the set workload runs.
async fn beside_the_load(rig: &Rig) {
    let server = rig.serve(Cartback).await;
    let load = Load::new("set", Carts::HEADLINE);
    let (mut p99s, mut oldest) = (Vec::new(), 0.0_f64);
    for _ in 0..rig.turns {
        let until = Instant::now() + Duration::from_secs(rig.seconds);
        let checkouts = async {
            let mut times = Vec::new();
            while Instant::now() < until {
                let (user, started) = (format!("user{}", rand::random_range(0..Carts::HEADLINE.users)), Instant::now());
                server.check_out(&user).await.ok();
                times.push(started.elapsed().as_secs_f64() * 1000.0);
            }
            percentile(times, 99)
        };
        let ages = async {
            while Instant::now() < until {
                oldest = oldest.max(server.status().await["oldest_dirty_seconds"].as_f64().unwrap());
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        p99s.push(tokio::join!(load.run(slice::from_ref(&server), rig.seconds), checkouts, ages).1);
        check_agreement(&server, &rig.ours, Carts::HEADLINE).await;
    }
    let key = rig.redis.get::<Vec<String>>(0, "KEYS cartback:*:cart:user9999").await.remove(0);
    table("Beside the set workload", &["Figure", "Value"]);
    println!("| Checkout p99 | {:.1} ms |", median(p99s));
    println!("| Oldest dirty cart, at worst | {oldest:.1} s |");
    println!(
        "| Redis memory for a cart of 8 lines | {} bytes |",
        rig.redis.get::<u64>(0, &format!("MEMORY USAGE {key}")).await
    );
}
