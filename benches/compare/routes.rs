//! Every route, one request at a time, on carts of 1 to 1,000 lines.

use std::time::Instant;

use serde_json::{Value, json};

use crate::rig::{Contender, Rig};
use crate::support::{Api, Reply};
use crate::{median, table};

const SIZES: [usize; 4] = [1, 8, 100, 1000];
const REPEATS: u64 = 100;

#[derive(Default)]
struct Stopwatch(Vec<(&'static str, Vec<f64>)>);

impl Stopwatch {
    async fn time(&mut self, route: &'static str, request: impl Future<Output = Reply>) -> Reply {
        let started = Instant::now();
        let reply = request.await.ok();
        // The client's own parsing of a large reply is not the server's time.
        let milliseconds = (reply.arrived - started).as_secs_f64() * 1000.0;
        match self.0.iter_mut().find(|(name, _)| *name == route) {
            Some((_, times)) => times.push(milliseconds),
            None => self.0.push((route, vec![milliseconds])),
        }
        reply
    }
}

pub async fn run(rig: &Rig) {
    let server = rig.serve(Contender::Cartback).await;
    let mut watches = Vec::new();
    for lines in SIZES {
        let mut watch = Stopwatch::default();
        for repeat in 0..REPEATS {
            life_of_a_cart(rig, &server, &mut watch, &format!("user-{lines}-{repeat}"), lines).await;
        }
        watches.push(watch.0);
    }
    table("Routes", &["Median ms", "1 line", "8 lines", "100 lines", "1,000 lines"]);
    for (row, (route, _)) in watches[0].iter().enumerate() {
        let cells: Vec<_> =
            watches.iter().map(|times| format!("{:.2}", median(times[row].1.iter().copied()))).collect();
        println!("| {route} | {} |", cells.join(" | "));
    }
}

async fn life_of_a_cart(rig: &Rig, api: &Api, watch: &mut Stopwatch, user: &str, lines: usize) {
    let item = |line| json!({"product_id": format!("product-{line}"), "quantity": 1});
    let (cart, guest) = (json!({"items": (0..lines).map(item).collect::<Value>()}), format!("guest-{user}"));
    watch.time("replace, new cart", api.replace(user, cart.clone())).await;
    watch.time("sync, every line new", api.sync(user)).await;
    rig.redis.expire(user).await;
    watch.time("get, cold", api.cart(user)).await;
    watch.time("get", api.cart(user)).await;
    watch.time("get a quantity", api.quantity(user, "product-0")).await;
    watch.time("set", api.set(user, "product-0", 2)).await;
    watch.time("set, minimal", api.minimal().set(user, "product-0", 3)).await;
    watch.time("remove, minimal", api.minimal().remove(user, "product-0")).await;
    watch.time("add a new line, minimal", api.minimal().add(user, "product-0", 1)).await;
    let change = json!([{"op": "add", "product_id": "product-0"}]);
    watch.time("patch, keyed, minimal", api.minimal().keyed("key").patch(user, change)).await;
    api.replace(&guest, cart.clone()).await.ok();
    watch.time("merge", api.merge(user, &guest, "sum")).await;
    let checkout = watch.time("checkout", api.check_out(user)).await.checkout_id();
    watch.time("get a checkout", api.checkout(user, &checkout)).await;
    watch.time("list checkouts", api.on_cart("GET", user, "/checkouts", Value::Null)).await;
    watch.time("complete", api.complete(user, &checkout, "order")).await;
    api.replace(user, cart).await.ok();
    watch.time("empty", api.empty(user)).await;
    watch.time("erase", api.send(&format!("DELETE /v1/admin/users/{user}"))).await;
}
