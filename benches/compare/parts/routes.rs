//! Every route, one request at a time.

use std::time::Instant;

use serde_json::{Value, json};

use crate::carts::cart_of;
use crate::contender::Contender;
use crate::deployment::start_ready;
use crate::figures::median;
use crate::rig::Rig;
use crate::support::{Api, Reply};
use crate::table;

/// What a cart may hold by default.
const MOST_LINES: usize = 1000;

/// The times of each route, in the order in which they were first called.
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

    fn routes(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(route, _)| *route)
    }

    fn median_ms(&self, route: &str) -> f64 {
        let (_, times) = self.0.iter().find(|(name, _)| *name == route).unwrap();
        median(times.iter().copied())
    }
}

pub async fn on_each_size(rig: &Rig) {
    let instances = rig.serve(Contender::Default, 1, &rig.redis).await;
    let mut watches = Vec::new();
    for lines in [1, 8, 100, MOST_LINES] {
        let mut watch = Stopwatch::default();
        for _ in 0..rig.options.scaled(40) {
            plain_cart(rig, &instances[0], &mut watch, lines).await;
            cart_with_metadata(&instances[0], &mut watch, lines).await;
            cart_with_lists(&instances[0], &mut watch, lines).await;
            cart_with_add_ons(&instances[0], &mut watch, lines).await;
        }
        watches.push(watch);
    }
    table::start("Routes", &["Median ms", "1 line", "8 lines", "100 lines", "1,000 lines"]);
    for route in watches[0].routes() {
        let cells: Vec<_> = watches.iter().map(|watch| format!("{:.2}", watch.median_ms(route))).collect();
        println!("| {route} | {} |", cells.join(" | "));
    }
}

/// The two releases take turns cart by cart, so that both meet the same machine.
pub async fn beside_the_release(rig: &Rig) {
    for ack in ["auto", "redis"] {
        rig.redis.wipe().await;
        let earlier = start_ready(rig.released().command(&["serve", "--ack", ack, "--key-prefix=released"])).await;
        let current = start_ready(rig.ours.command(&["serve", "--ack", ack])).await;
        let mut earlier_watch = Stopwatch::default();
        let mut current_watch = Stopwatch::default();
        for _ in 0..rig.options.scaled(200) {
            plain_cart(rig, &earlier, &mut earlier_watch, 8).await;
            plain_cart(rig, &current, &mut current_watch, 8).await;
        }
        table::start(&format!("A plain cart of 8 lines, `{ack}` ack"), &["Median ms", "Earlier release", "Now", "×"]);
        for route in current_watch.routes() {
            let before = earlier_watch.median_ms(route);
            let now = current_watch.median_ms(route);
            println!("| {route} | {before:.3} | {now:.3} | {:.2} |", now / before);
        }
        let before = bytes_in_redis(rig, &earlier).await;
        let now = bytes_in_redis(rig, &current).await;
        println!("| Bytes in Redis | {before} | {now} | {:.2} |", now / before);
    }
}

fn new_user() -> String {
    format!("route{:08x}", rand::random::<u32>())
}

/// Of a cart that was loaded from MySQL and then changed.
async fn bytes_in_redis(rig: &Rig, api: &Api) -> f64 {
    let user = new_user();
    api.replace(&user, cart_of(8)).await.ok();
    api.sync(&user).await.ok();
    rig.redis.expire(&user).await;
    api.set(&user, "product-0", 2).await.ok();
    let (node, key) = rig.redis.find_cart(&user).await.unwrap();
    rig.redis.get(node, &format!("MEMORY USAGE {key}")).await
}

/// A cart's life, on the routes that every release has.
async fn plain_cart(rig: &Rig, api: &Api, watch: &mut Stopwatch, lines: usize) {
    let user = &new_user();
    let guest = &new_user();
    watch.time("replace, new cart", api.replace(user, cart_of(lines))).await;
    watch.time("sync, every line new", api.sync(user)).await;
    rig.redis.expire(user).await;
    watch.time("get, cold", api.cart(user)).await;
    watch.time("get", api.cart(user)).await;
    watch.time("get a quantity", api.quantity(user, "product-0")).await;
    watch.time("set", api.set(user, "product-0", 2)).await;
    watch.time("remove", api.remove(user, "product-0")).await;
    watch.time("add a new line", api.add(user, "product-0", 1)).await;
    let change = json!([{"op": "add", "product_id": "product-0"}]);
    watch.time("patch, keyed, minimal", api.minimal().keyed("key").patch(user, change)).await;
    api.replace(guest, cart_of(lines)).await.ok();
    watch.time("merge", api.merge(user, guest, "sum")).await;
    let checkout = watch.time("checkout", api.check_out(user)).await.checkout_id();
    watch.time("get a checkout", api.checkout(user, &checkout)).await;
    watch.time("list checkouts", api.on_cart("GET", user, "/checkouts", Value::Null)).await;
    watch.time("complete", api.complete(user, &checkout, "order")).await;
    api.replace(user, cart_of(lines)).await.ok();
    watch.time("empty", api.empty(user)).await;
    watch.time("erase", api.send(&format!("DELETE /v1/admin/users/{user}"))).await;
}

/// A cart's life with metadata, line ids and a redirect payment.
async fn cart_with_metadata(api: &Api, watch: &mut Stopwatch, lines: usize) {
    let user = &new_user();
    api.replace(user, cart_of(lines)).await.ok();
    let coupon = json!({"metadata": {"coupon": "WINTER10"}});
    let cart = watch.time("set the cart's metadata", api.on_cart("PATCH", user, "", coupon)).await;
    let line_id = cart.body["items"][0]["line_id"].as_str().unwrap();
    let line = format!("/lines/{line_id}");
    let edit = json!({"quantity": 3, "attributes": {"size": "L"}, "metadata": {"unit_price": 1999}});
    watch.time("edit a line", api.on_cart("PATCH", user, &line, edit)).await;

    let hold = json!({"hold_for": "1h", "metadata": {"amount": 5997}});
    let held = watch.time("checkout with a hold", api.on_cart("POST", user, "/checkout", hold)).await.checkout_id();
    watch.time("cancel", api.send(&format!("POST /v1/checkouts/{held}/cancel"))).await;
    let chosen = json!({"items": [{"line_id": line_id, "quantity": 1}], "hold_for": "1h"});
    let held = watch.time("checkout of one line", api.on_cart("POST", user, "/checkout", chosen)).await.checkout_id();
    let complete = format!("POST /v1/checkouts/{held}/complete");
    let paid = json!({"order_id": "order", "paid": true}).to_string();
    watch.time("complete by id, paid", api.send_text(&complete, paid)).await;

    watch.time("remove a line by id", api.on_cart("DELETE", user, &line, Value::Null)).await;
    api.send(&format!("DELETE /v1/admin/users/{user}")).await.ok();
}

/// A line goes to a list and back, and then the whole cart is saved for later.
async fn cart_with_lists(api: &Api, watch: &mut Stopwatch, lines: usize) {
    let user = &new_user();
    let cart = api.replace(user, cart_of(lines)).await.ok();
    let first = format!("/lines/{}/move", cart.line_id(0));
    watch.time("move to a list", api.on_cart("POST", user, &first, json!({"to": "saved"}))).await;
    watch.time("move back", api.on_cart("POST", user, &first, json!({"to": null}))).await;

    let save = |place| json!({"op": "move", "line_id": cart.line_id(place), "to": "saved"});
    watch.time("move every line", api.patch(user, (0..lines).map(save).collect())).await;
    watch.time("add to a list", api.add_item(user, json!({"product_id": "product-0", "list": "saved"}))).await;
    watch.time("get a list", api.on_cart("GET", user, "/lists/saved", Value::Null)).await;
    watch.time("empty a list", api.on_cart("DELETE", user, "/lists/saved", Value::Null)).await;
    api.erase(user).await.ok();
}

/// A gift with two add-ons. A full cart leaves room for their three lines.
async fn cart_with_add_ons(api: &Api, watch: &mut Stopwatch, lines: usize) {
    let user = &new_user();
    let others = lines.min(MOST_LINES - 3);
    api.replace(user, cart_of(others)).await.ok();
    let gift = json!({"product_id": "teapot", "add_ons": [{"product_id": "gift-wrap"}]});
    let gift = watch.time("add a line with an add-on", api.add_item(user, gift)).await.line_id(others);
    let warranty = json!({"product_id": "warranty", "parent_line_id": gift});
    watch.time("add an add-on", api.add_item(user, warranty)).await;
    let limited = json!({"product_id": "teapot", "max_product_quantity": 5});
    watch.time("add, with a limit on the product", api.add_item(user, limited)).await;
    watch
        .time("checkout of a line with add-ons", api.check_out_with(user, json!({"items": [{"line_id": gift}]})))
        .await;
    watch.time("remove a line with add-ons", api.remove_line(user, &gift)).await;
    api.erase(user).await.ok();
}
