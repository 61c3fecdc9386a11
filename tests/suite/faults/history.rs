//! Every answer the shoppers got, and the check that together they keep the promises.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use crate::support::{Api, Database, Reply};

/// One answer about a shared cart, which only ever gets 1 added.
struct Count {
    during: Range<Instant>,
    added: bool,
    seen: u64,
}

#[derive(Default)]
pub struct History {
    pub answers: usize,
    pub retries: usize,
    /// What each private cart must hold at the end.
    pub final_carts: BTreeMap<String, String>,
    /// While a deposed primary may still answer, a read may be stale.
    pub two_primaries: Option<Range<Instant>>,
    counts: BTreeMap<&'static str, Vec<Count>>,
    orders: Vec<(String, String)>,
    wrong_writes: Vec<String>,
    stale_reads: Vec<(Instant, String)>,
}

impl History {
    pub fn saw_count(&mut self, user: &'static str, began: Instant, added: bool, reply: &Reply) {
        let seen = reply.body["total_quantity"].as_u64().unwrap();
        self.answers += 1;
        self.counts.entry(user).or_default().push(Count { during: began..reply.arrived, added, seen });
    }

    pub fn saw_lines(&mut self, user: &str, began: Instant, reply: &Reply, expected: &str, wrote: bool) {
        self.answers += 1;
        let seen = if reply.succeeded() { reply.lines() } else { reply.body.to_string() };
        if seen != expected {
            let complaint = format!("{user} showed `{seen}` and not `{expected}`");
            if wrote { self.wrong_writes.push(complaint) } else { self.stale_reads.push((began, complaint)) }
        }
    }

    pub fn ordered(&mut self, checkout: &str, order: &str, reply: &Reply) {
        match reply.succeeded() {
            true => self.orders.push((checkout.into(), order.into())),
            false => self.wrong_writes.push(format!("the only open checkout did not complete: {}", reply.body)),
        }
    }

    /// Everything that breaks a promise. Call it after a drain.
    pub async fn violations(mut self, api: &Api, db: &Database) -> Vec<String> {
        for (user, counts) in &self.counts {
            let adds = || counts.iter().filter(|count| count.added);
            for count in counts {
                let acknowledged_before = adds().filter(|add| add.during.end < count.during.start).count() as u64;
                let begun_before = adds().filter(|add| add.during.start < count.during.end).count() as u64;
                let complaint =
                    format!("{user} showed {}, after {acknowledged_before} adds of {begun_before}", count.seen);
                if count.seen > begun_before || (count.added && count.seen <= acknowledged_before) {
                    self.wrong_writes.push(complaint);
                } else if count.seen < acknowledged_before {
                    self.stale_reads.push((count.during.start, complaint));
                }
            }
            let total = adds().count();
            self.final_carts.insert((*user).into(), if total == 0 { String::new() } else { format!("tea={total}") });
        }

        let mut violations = self.wrong_writes;
        let excused = |at: &Instant| self.two_primaries.as_ref().is_some_and(|period| period.contains(at));
        violations.extend(
            self.stale_reads.iter().filter(|(at, _)| !excused(at)).map(|(_, read)| format!("stale read: {read}")),
        );
        for (user, expected) in &self.final_carts {
            let (served, stored) = (api.cart(user).await.lines(), db.lines(user).await);
            if served != *expected || stored != *expected {
                violations.push(format!(
                    "lost or doubled: {user} should hold `{expected}`; the API has `{served}`, MySQL `{stored}`"
                ));
            }
        }
        self.orders.sort();
        let stored: Vec<(String, String)> =
            db.rows("SELECT checkout_id, order_id FROM cartback_checkouts WHERE status = 'completed' ORDER BY 1").await;
        if stored != self.orders {
            violations.push(format!("{} orders were acknowledged, and MySQL has {}", self.orders.len(), stored.len()));
        }
        violations
    }
}
