//! The events of one transaction: a row for the batch, and a bulk insert. No event's row is written again.

use std::fmt::Display;

use super::erase;
use crate::cart::{Carried, Cart, Decision, Event, MergedGuest, Stamp, Timestamp, UserId};
use crate::clock;
use crate::store::sql::{self, Literal, Nullable, Statement};
use crate::store::stored::StoredCart;

/// The id of the batch that [`begin_batch`] has begun.
pub(super) const THIS_BATCH: &str = "LAST_INSERT_ID()";

/// The transaction has to hold its carts' rows by now. Then each cart's batches have rising ids.
pub(super) fn begin_batch(event_count: usize, bytes: usize) -> Statement {
    let insert = format!("INSERT INTO cartback_event_batches (event_count, bytes) VALUES ({event_count},{bytes})");
    sql::change("begin_batch", insert)
}

#[derive(Default)]
pub struct EventBatch<'a> {
    events: Vec<String>,
    merges: Vec<String>,
    /// Each with the last stamp before its erasure.
    erased: Vec<(&'a UserId, Stamp)>,
}

impl<'a> EventBatch<'a> {
    /// Takes what the cart carries and the tables lack.
    pub fn add_cart(&mut self, cart: &'a Cart, stored: StoredCart) {
        // The cart may have been written again since, and it is erased whether or not this instance keeps history.
        if let Some(&(Decision::Erase { stamp } | Decision::Purge { stamp })) = cart.markers.decision.as_deref()
            && stamp > stored.stamp
        {
            self.erased.push((&cart.user_id, stamp - 1));
        }
        for carried in cart.events.after(stored.stamp) {
            match carried {
                Carried::Event(event) => self.add(&cart.user_id, &event),
                Carried::Merge(MergedGuest { stamp, guest, guest_stamp }) => {
                    let user = Literal(&cart.user_id);
                    self.merges.push(format!(
                        "({user},{stamp},{},{guest_stamp},{})",
                        Literal(guest),
                        Literal(clock::now())
                    ));
                }
            }
        }
    }

    pub fn add(&mut self, user: &UserId, event: &Event) {
        self.events.push(values(THIS_BATCH, self.events.len(), user, event));
    }

    pub fn statements(&self) -> Vec<Statement> {
        let mut statements = Vec::new();
        if !self.erased.is_empty() {
            statements.push(erase::delete_some(&self.erased));
        }
        if !self.events.is_empty() {
            statements.push(begin_batch(self.events.len(), self.events.iter().map(String::len).sum()));
            statements.extend(insert(&self.events));
        }
        let insert_merges =
            "INSERT IGNORE INTO cartback_event_merges (user_id, stamp, guest_id, guest_stamp, stored_at) VALUES";
        statements.extend(sql::multi_row("insert_event_merges", insert_merges, ",", "", &self.merges));
        statements
    }
}

pub(super) fn values(batch: impl Display, place: usize, user: &UserId, event: &Event) -> String {
    let Event { stamp, kind, version, cause, actor, details } = event;
    format!(
        "({batch},{place},{},'{kind}',{version},{},'{cause}',{},{})",
        Literal(user),
        Literal(Timestamp::from_micros(*stamp)),
        Nullable(*actor),
        Literal(details),
    )
}

pub(super) fn insert(values: &[String]) -> Vec<Statement> {
    let insert = "INSERT INTO cartback_events \
        (batch_id, place, user_id, type, version, happened_at, cause, actor, details) VALUES";
    sql::multi_row("insert_events", insert, ",", "", values)
}
