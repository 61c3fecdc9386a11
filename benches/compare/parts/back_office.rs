//! The admin routes that read or change a lot: the feed, an export and a product change.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::carts::{Carts, cart_of};
use crate::contender::Contender;
use crate::deployment::{Deployment, start_ready};
use crate::load::{Load, Pace};
use crate::rig::Rig;
use crate::support::{Api, Instance};
use crate::table;
use crate::turn::{check_agreement, highest_peak_mb};
use crate::workload::Workload;

const CONNECTIONS: usize = 64;
const EVENTS_IN_A_PAGE: usize = 1000;
const LIVE_TRAFFIC: Pace = Pace::Rate(2000);

async fn serve_with_history(shop: &Deployment) -> [Instance; 1] {
    let mut serve = shop.command(&["serve", "--ack=redis"]);
    serve.env("CARTBACK_HISTORY", "7d");
    [start_ready(serve).await]
}

pub async fn feed(rig: &Rig) {
    let shop = rig.new_shop(&rig.ours.binary).await;
    let carts = shop.store(rig.carts_for(Workload::Set)).await;
    let instances = serve_with_history(&shop).await;
    let writes = rig.options.scaled(100_000);
    Load::new(Workload::Set, carts, &instances).exactly(writes, CONNECTIONS).await.ok();
    instances[0].flush().await.ok();
    let stored = shop.database.count("cartback_events").await as usize;

    table::start("The feed, for one reader that parses each page", &["Reading", "Events", "Seconds", "Events/s"]);
    // The first reader may have to put the events in order.
    for reading in ["first", "second"] {
        let seconds = read_feed(&instances[0], stored).await.as_secs_f64();
        println!("| {reading} | {stored} | {seconds:.2} | {:.0} |", stored as f64 / seconds);
    }
}

/// How long it takes to read this many events from the start.
async fn read_feed(api: &Api, count: usize) -> Duration {
    let started = Instant::now();
    let mut after = String::new();
    let mut read = 0;
    while read < count {
        let page = api.send(&format!("GET /v1/admin/events?limit={EVENTS_IN_A_PAGE}{after}")).await.ok().body;
        read += page["events"].as_array().unwrap().len();
        after = format!("&cursor={}", page["next_cursor"].as_str().unwrap());
        assert!(started.elapsed() < Duration::from_secs(60), "the feed gave only {read} of {count} events");
    }
    started.elapsed()
}

pub async fn export(rig: &Rig) {
    let shop = rig.new_shop(&rig.ours.binary).await;
    table::start("Exporting a user", &["Lines", "Checkouts", "Events", "Reply MB", "ms", "Peak MB"]);
    for times in [1, 10] {
        let user = format!("exported-{times}");
        let writer = serve_with_history(&shop).await;
        shop_for_years(&writer[0], &user, times).await;
        drop(writer);

        // A new instance, so that the peak is the export's.
        let instances = serve_with_history(&shop).await;
        let started = Instant::now();
        let reply = instances[0].send(&format!("GET /v1/admin/users/{user}")).await.ok();
        let count = |list: &Value| list.as_array().unwrap().len().to_string();
        table::row(&[
            count(&reply.body["cart"]["items"]),
            count(&reply.body["checkouts"]),
            count(&reply.body["events"]),
            format!("{:.1}", reply.body.to_string().len() as f64 / 1e6),
            format!("{:.0}", (reply.arrived - started).as_secs_f64() * 1000.0),
            format!("{:.0}", highest_peak_mb(&instances)),
        ]);
    }
}

/// Leaves a cart of 20 lines, and this many times 20 checkouts and 1,000 clicks.
async fn shop_for_years(api: &Api, user: &str, times: u64) {
    api.replace(user, cart_of(20)).await.ok();
    for checkout in 0..20 * times {
        let click = async |click| drop(api.minimal().set(user, "product-0", 2 + checkout * 50 + click).await.ok());
        stream::iter(0..50).for_each_concurrent(None, click).await;
        api.check_out(user).await.ok();
    }
    api.flush().await.ok();
}

pub async fn product_change(rig: &Rig) {
    let stored = rig.provide(rig.stored_carts(), Contender::Default).await;
    let matching = rig.ours.store(Carts::new("collector", 100, 1)).await;
    let instances = rig.serve(Contender::Default, 2, &rig.redis).await;
    for number in 0..matching.users {
        instances[0].add(&matching.user(number), "old-sku", 1).await.ok();
    }
    instances[0].flush().await.ok();

    let change = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let started = Instant::now();
        let body = json!({"replace": {"old-sku": "new-sku"}}).to_string();
        let reply = instances[0].send_text("POST /v1/admin/products", body).await.ok();
        assert_eq!(reply.body["changed_carts"], matching.users);
        started.elapsed().as_secs_f64()
    };
    let mut load = Load::new(Workload::Shop, stored, &instances);
    let traffic_seconds = 2 * rig.options.seconds;
    let (traffic, seconds) = tokio::join!(load.run(LIVE_TRAFFIC, 1 + traffic_seconds), change);
    check_agreement(&instances, &rig.ours.database, &traffic.users, stored.lines).await;

    let title = format!("A product change, beside shop at {LIVE_TRAFFIC} for its first {traffic_seconds} s");
    table::start(&title, &["Carts", "Changed", "Seconds", "Failed requests", "Their p99 ms", "Peak MB"]);
    table::row(&[
        stored.users.to_string(),
        matching.users.to_string(),
        format!("{seconds:.2}"),
        traffic.errors.to_string(),
        format!("{:.1}", traffic.p99_ms),
        format!("{:.0}", highest_peak_mb(&instances)),
    ]);
}
