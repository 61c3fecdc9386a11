//! Every answer the shoppers got, and the check that together they keep the promises.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use crate::model::cart::{Cart, Line};
use crate::support::{Api, Database, Reply, eventually};

/// The cart that shoppers race to pay for. Each unit in it is a product of its own, so it can be followed.
pub const STALL: &str = "stall";

/// What only erased users have in their carts and checkouts.
pub const SECRET: &str = "for-my-eyes-only";

/// One answer about a family's cart, which only ever gets 1 added.
struct Count {
    during: Range<Instant>,
    added: bool,
    seen: u64,
}

pub struct Erased {
    pub user: String,
    pub checkout: String,
    /// An attempt that got no answer may come after the erasure, and start an empty cart.
    pub may_be_written_again: bool,
}

#[derive(Default)]
pub struct History {
    pub answers: usize,
    pub retries: usize,
    /// What each private cart must hold at the end.
    pub final_carts: BTreeMap<String, Cart>,
    pub erased: Vec<Erased>,
    /// While a deposed primary may still answer, a read may be stale.
    pub two_primaries: Option<Range<Instant>>,
    counts: BTreeMap<&'static str, Vec<Count>>,
    units: BTreeSet<String>,
    /// The lines that each completed checkout bought. Its order has the same id.
    orders: BTreeMap<String, Vec<(String, u64)>>,
    broken: Vec<String>,
    stale_reads: Vec<(Instant, String)>,
}

impl History {
    pub fn saw_count(&mut self, user: &'static str, began: Instant, added: bool, reply: &Reply) {
        let seen = reply.body["total_quantity"].as_u64().unwrap();
        self.answers += 1;
        self.counts.entry(user).or_default().push(Count { during: began..reply.arrived, added, seen });
    }

    pub fn saw_cart(&mut self, user: &str, began: Instant, reply: &Reply, expected: &Cart, wrote: bool) {
        self.answers += 1;
        if Cart::shown_in(reply).as_ref() != Ok(expected) {
            let complaint = format!("{user} showed {} and not {expected:?}", reply.body);
            if wrote { self.broken.push(complaint) } else { self.stale_reads.push((began, complaint)) }
        }
    }

    pub fn saw_state(&mut self, reply: &Reply, states: &[&str], promise: &str) {
        self.answers += 1;
        if !states.contains(&reply.state().as_str()) {
            self.broken.push(format!("{promise}, but: {}", reply.body));
        }
    }

    pub fn saw_success(&mut self, reply: &Reply, promise: &str) {
        self.answers += 1;
        if !reply.succeeded() {
            self.broken.push(format!("{promise}, but: {}", reply.body));
        }
    }

    pub fn added_unit(&mut self, unit: &str, reply: &Reply) {
        self.saw_success(reply, "a unit can be added");
        self.units.insert(unit.into());
    }

    pub fn ordered(&mut self, completed: &Reply) {
        self.orders.insert(completed.checkout_id(), completed.pairs());
    }

    /// Everything that breaks a promise. Call it after a drain.
    pub async fn violations(mut self, api: &Api, db: &Database) -> Vec<String> {
        self.check_counts();
        self.check_stale_reads();
        self.check_final_carts(api, db).await;
        self.check_orders(db).await;
        self.check_units(api, db).await;
        self.check_erased(api, db).await;
        self.broken
    }

    fn check_counts(&mut self) {
        for (user, counts) in &self.counts {
            let adds = || counts.iter().filter(|count| count.added);
            for count in counts {
                let acknowledged_before = adds().filter(|add| add.during.end < count.during.start).count() as u64;
                let begun_before = adds().filter(|add| add.during.start < count.during.end).count() as u64;
                let complaint =
                    format!("{user} showed {}, after {acknowledged_before} adds of {begun_before}", count.seen);
                if count.seen > begun_before || (count.added && count.seen <= acknowledged_before) {
                    self.broken.push(complaint);
                } else if count.seen < acknowledged_before {
                    self.stale_reads.push((count.during.start, complaint));
                }
            }
            let tea = Line { product_id: "tea".into(), quantity: adds().count() as u64, ..Line::default() };
            let lines = if tea.quantity > 0 { vec![tea] } else { Vec::new() };
            self.final_carts.insert((*user).into(), Cart { lines, ..Cart::default() });
        }
    }

    fn check_stale_reads(&mut self) {
        for (at, complaint) in &self.stale_reads {
            if !self.two_primaries.as_ref().is_some_and(|period| period.contains(at)) {
                self.broken.push(format!("stale read: {complaint}"));
            }
        }
    }

    async fn check_final_carts(&mut self, api: &Api, db: &Database) {
        for (user, expected) in &mut self.final_carts {
            let served = Cart::shown_in(&api.cart(user).await).unwrap();
            let stored = Cart::stored_in(db, user).await;
            expected.learn_ids(&served);
            if served != *expected || stored != expected.without_ids() {
                let found = format!("the API has {served:?}, MySQL {stored:?}");
                self.broken.push(format!("lost or doubled: {user} should hold {expected:?}; {found}"));
            }
        }
    }

    async fn check_orders(&mut self, db: &Database) {
        let completed = "SELECT order_id FROM cartback_checkouts WHERE status = 'completed' AND order_id = checkout_id";
        let stored: BTreeSet<String> = db.rows(completed).await.into_iter().collect();
        let acknowledged: BTreeSet<String> = self.orders.keys().cloned().collect();
        for order in stored.symmetric_difference(&acknowledged) {
            let fault = if stored.contains(order) { "was never acknowledged" } else { "is not in MySQL" };
            self.broken.push(format!("order {order} {fault}"));
        }
    }

    /// Each unit was bought once, or is still in the stall.
    async fn check_units(&mut self, api: &Api, db: &Database) {
        let stall = api.cart(STALL).await;
        let stored = db.lines(STALL).await;
        if stall.lines() != stored {
            self.broken.push(format!("lost or doubled: the stall has `{}`, and in MySQL `{stored}`", stall.lines()));
        }
        let left_in_stall = stall.pairs();
        for unit in &self.units {
            let bought = quantity_of(unit, self.orders.values().flatten());
            let left = quantity_of(unit, &left_in_stall);
            if bought > 1 {
                self.broken.push(format!("sold twice: {unit}"));
            } else if bought + left != 1 {
                self.broken.push(format!("lost or doubled: of {unit}, {bought} was bought and {left} is left"));
            }
        }
    }

    async fn check_erased(&mut self, api: &Api, db: &Database) {
        eventually("the journal is stored and trimmed", async || api.flush().await.succeeded()).await;
        for table in db.tables_with(SECRET).await {
            self.broken.push(format!("erased, and back in {table}"));
        }
        for Erased { user, checkout, may_be_written_again } in &self.erased {
            let cart = api.cart(user).await;
            let has_row = db.count(&format!("cartback_carts WHERE user_id = '{user}'")).await > 0;
            if cart.body.to_string().contains(SECRET) || (has_row && !may_be_written_again) {
                self.broken.push(format!("erased, and back: {}", cart.body));
            }
            let checkout = api.checkout_by_id(checkout).await;
            if checkout.status != 404 {
                self.broken.push(format!("erased, and back: {}", checkout.body));
            }
        }
    }
}

fn quantity_of<'a>(unit: &str, lines: impl IntoIterator<Item = &'a (String, u64)>) -> u64 {
    lines.into_iter().filter(|(product, _)| product == unit).map(|(_, quantity)| quantity).sum()
}
