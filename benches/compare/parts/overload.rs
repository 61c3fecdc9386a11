//! How shoppers with small carts fare beside clients that ask for too much. Each case has a new instance.

use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::carts::Carts;
use crate::contender::Contender;
use crate::deployment::{REDIS_SETTINGS, start_ready};
use crate::figures::percentile;
use crate::load::Load;
use crate::rig::Rig;
use crate::support::{Api, Instance, KEY, Redis};
use crate::table;
use crate::turn::highest_peak_mb;
use crate::workload::Workload;

const SMALL: Carts = Carts::new("bystander", 64, 8);
const SHOPPERS: usize = 4;
const PAUSE: Duration = Duration::from_millis(5);
const LARGE: Carts =
    Carts { attributes: Some("CONCAT('{\"note\":\"', REPEAT('x', 2000), '\"}')"), ..Carts::new("bulky", 1, 1000) };
/// Larger than a cart may grow, as an earlier release could have stored it.
const ESCAPED: Carts = Carts {
    attributes: Some(r#"CONCAT('{"note":"', REPEAT('\\u0001', 2000), '"}')"#),
    ..Carts::new("escaped", 1, 1000)
};

pub async fn run(rig: &Rig) {
    for carts in [SMALL, LARGE, ESCAPED] {
        rig.ours.store(carts).await;
    }
    table::start("Overload", &["Small carts beside", "Requests", "Failed", "p99 ms", "Peak MB", "The others"]);
    alone(rig).await;
    large_replies(rig, "200 readers of a 2 MB cart", LARGE).await;
    large_replies(rig, "200 readers of a 12 MB cart", ESCAPED).await;
    lists_of_checkouts(rig).await;
    clients_that_never_read(rig).await;
    crawler(rig).await;
    large_erasure(rig).await;
    low_file_limit(rig).await;
    hung_primary(rig).await;
}

async fn alone(rig: &Rig) {
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    let nothing = async {
        tokio::time::sleep(Duration::from_secs(rig.options.warm_up)).await;
        String::new()
    };
    beside("nothing", &instances, &small_users(), nothing).await;
}

async fn large_replies(rig: &Rig, name: &str, carts: Carts) {
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    beside(name, &instances, &small_users(), flood(rig, &instances, Workload::Get, carts, 200)).await;
}

async fn lists_of_checkouts(rig: &Rig) {
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    open_checkouts(&instances[0], LARGE, 10).await;
    let lists = flood(rig, &instances, Workload::Checkouts, LARGE, 200);
    beside("200 clients that list 10 checkouts of 2 MB", &instances, &small_users(), lists).await;
    instances[0].send(&format!("DELETE /v1/admin/users/{}", LARGE.user(0))).await.ok();
    instances[0].flush().await.ok();
}

async fn clients_that_never_read(rig: &Rig) {
    let carts = rig.ours.store(Carts { prefix: "unread", users: 30, ..LARGE }).await;
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    let ask = async {
        let mut clients = connect(&instances[0], 300).await;
        for (number, client) in clients.iter_mut().enumerate() {
            let user = carts.user(number % carts.users);
            let request = format!("GET /v1/carts/{user} HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {KEY}\r\n\r\n");
            // Several replies, so that they do not all fit in the kernel's buffers.
            client.write_all(request.repeat(4).as_bytes()).await.unwrap();
        }
        tokio::time::sleep(Duration::from_secs(rig.options.seconds)).await;
        String::new()
    };
    beside("300 clients that never read their 2 MB carts", &instances, &small_users(), ask).await;
}

async fn crawler(rig: &Rig) {
    let redis = Redis::standalone(&format!("{REDIS_SETTINGS}\nmaxmemory 12mb\nmaxmemory-policy noeviction")).await;
    let instances = rig.serve(Contender::Default, 1, &redis).await;
    let crawl = flood(rig, &instances, Workload::Crawl, Carts::new("unknown", 500_000, 1), 64);
    beside("a crawler of unknown ids, on a Redis of 12 MB", &instances, &small_users(), crawl).await;
}

async fn large_erasure(rig: &Rig) {
    let carts = rig.ours.store(Carts::new("erased", 1, 1000)).await;
    let checkouts = rig.options.scaled(800);
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    open_checkouts(&instances[0], carts, checkouts).await;
    let erase = async {
        let started = Instant::now();
        let request = format!("DELETE /v1/admin/users/{}", carts.user(0));
        let mut calls = 1;
        while instances[0].send(&request).await.status == 503 {
            calls += 1;
        }
        format!("{:.1} s; calls: {calls}", started.elapsed().as_secs_f64())
    };
    beside(&format!("erasing {checkouts} checkouts of 1,000 lines"), &instances, &small_users(), erase).await;
    instances[0].flush().await.ok();
    assert_eq!(rig.ours.database.count(&format!("cartback_checkouts WHERE user_id = '{}'", carts.user(0))).await, 0);
}

async fn low_file_limit(rig: &Rig) {
    let server = rig.server(Contender::Default, None);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -Sn 1024 && exec "$@""#, "sh"]).arg(server.get_program()).args(server.get_args());
    limited.envs(server.get_envs().filter_map(|(name, value)| Some((name, value?))));
    rig.redis.wipe().await;
    let instances = [start_ready(limited).await];
    let _idle = connect(&instances[0], 1100).await;
    let crowd = flood(rig, &instances, Workload::Get, SMALL, 8);
    beside("1,100 idle connections, with a soft limit of 1,024 files", &instances, &small_users(), crowd).await;
}

async fn hung_primary(rig: &Rig) {
    const HUNG: usize = 2;
    // Otherwise the healthy primaries would soon refuse every command.
    let mut cluster = Redis::cluster(&format!("{REDIS_SETTINGS}\ncluster-require-full-coverage no"), false).await;
    let instances = rig.serve(Contender::Default, 1, &cluster).await;
    let mut elsewhere = Vec::new();
    for user in small_users() {
        instances[0].cart(&user).await.ok();
        if cluster.find_cart(&user).await.is_some_and(|(node, _)| node != HUNG) {
            elsewhere.push(user);
        }
    }
    cluster.nodes[HUNG].process.signal(Signal::SIGSTOP);
    let writes = flood(rig, &instances, Workload::Set, SMALL, 64);
    beside("a hung primary, one of a Cluster's three", &instances, &elsewhere, writes).await;
    cluster.nodes[HUNG].process.signal(Signal::SIGCONT);
}

fn small_users() -> Vec<String> {
    (0..SMALL.users).map(|number| SMALL.user(number)).collect()
}

async fn connect(api: &Api, count: usize) -> Vec<TcpStream> {
    join_all((0..count).map(async |_| TcpStream::connect(&api.address).await.unwrap())).await
}

async fn open_checkouts(api: &Api, carts: Carts, count: usize) {
    let user = carts.user(0);
    for attempt in 0..count {
        // A new version, or the last checkout would come back.
        api.minimal().on_cart("PATCH", &user, "", json!({"metadata": {"attempt": attempt}})).await.ok();
        api.check_out(&user).await.ok();
    }
}

/// Returns how the flood itself fared.
async fn flood(rig: &Rig, instances: &[Instance], workload: Workload, carts: Carts, connections: usize) -> String {
    let report = Load::new(workload, carts, instances).flat_out(connections, rig.options.seconds).await;
    format!("{} answered, {} errors", report.requests, report.errors)
}

/// Has a few shoppers read and write these users' carts for as long as `overload` lasts, and prints a row.
async fn beside(name: &str, instances: &[Instance], users: &[String], overload: impl Future<Output = String>) {
    let is_over = Cell::new(false);
    let failed = Cell::new(0);
    let shop = async |_| {
        let mut milliseconds = Vec::new();
        while !is_over.get() {
            let user = &users[rand::random_range(0..users.len())];
            let started = Instant::now();
            let reply = match rand::random() {
                true => instances[0].cart(user).await,
                false => instances[0].set(user, "product-0", rand::random_range(1..1000)).await,
            };
            milliseconds.push(started.elapsed().as_secs_f64() * 1000.0);
            failed.set(failed.get() + u32::from(!reply.succeeded()));
            tokio::time::sleep(PAUSE).await;
        }
        milliseconds
    };
    let overload = async {
        let outcome = overload.await;
        is_over.set(true);
        outcome
    };
    let (times, outcome) = tokio::join!(join_all((0..SHOPPERS).map(shop)), overload);
    let times = times.concat();
    table::row(&[
        name.to_owned(),
        times.len().to_string(),
        failed.get().to_string(),
        format!("{:.1}", percentile(times, 99)),
        format!("{:.0}", highest_peak_mb(instances)),
        outcome,
    ]);
}
