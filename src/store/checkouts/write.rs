//! The statements that change checkouts.

use super::delete::{self, Scope};
use crate::cart::{
    Actor, Cart, Checkout, CheckoutId, Decision, Event, EventType, KeyedRequest, Line, Order, SupersededBy, Timestamp,
    UserId,
};
use crate::clock;
use crate::store::lines;
use crate::store::sql::{self, Literal, Nullable, Statement};

const BY_OWNER: &str = "cartback_checkouts AS checkout FORCE INDEX (by_owner)";

/// A change that leaves the cart's lines alone. So the cart need not carry it: if it is not committed, it never was.
pub enum CheckoutChange {
    Open {
        checkout: Box<Checkout>,
        request_digest: String,
    },
    /// Supersedes the cart's other checkouts that are open and have no hold.
    Hold {
        id: CheckoutId,
        now: Timestamp,
        until: Timestamp,
    },
    /// The shopper has come back to an open checkout.
    Return {
        id: CheckoutId,
        now: Timestamp,
    },
    RememberKey {
        id: CheckoutId,
        key: KeyedRequest,
    },
    Cancel(CheckoutId),
}

impl CheckoutChange {
    /// The cart cannot carry it, since Redis may count a decision that is never committed.
    pub fn event<'a>(&self, counted: &Cart, actor: Option<&'a Actor>) -> Option<Event<'a>> {
        let (kind, id) = match self {
            Self::Open { checkout, .. } => (EventType::CheckoutOpened, &checkout.checkout_id),
            Self::Cancel(id) => (EventType::CheckoutCancelled, id),
            Self::Hold { .. } | Self::Return { .. } | Self::RememberKey { .. } => return None,
        };
        Some(Event::of_checkout(counted, kind, id, actor))
    }

    pub(super) fn statements(&self, owner: &UserId) -> Vec<Statement> {
        match self {
            Self::Open { checkout, request_digest } => insert(checkout, request_digest),
            Self::Hold { id, now, until } => {
                vec![
                    update(id, &format!("held_until = {}", Literal(*until))),
                    supersede(owner, SupersededBy::Hold, *now),
                ]
            }
            Self::Return { id, now } => vec![update(id, &format!("returned_at = {}", Literal(*now)))],
            Self::RememberKey { id, key } => vec![sql::change(
                "remember_key",
                format!(
                    "INSERT INTO cartback_checkout_keys (user_id, key_digest, checkout_id) VALUES ({},{},{})",
                    Literal(owner),
                    Literal(key),
                    Literal(id),
                ),
            )],
            Self::Cancel(id) => vec![update(id, "status = 'cancelled', held_until = NULL")],
        }
    }
}

/// What the flush that stores a cart's new count of decisions does to checkouts.
pub fn carry_out(decision: &Decision, user: &UserId, has_had_checkouts: bool) -> Vec<Statement> {
    match decision {
        Decision::Order(order) => complete(order, user),
        Decision::Adopt { guest, at_micros } => adopt(guest, user, Timestamp::from_micros(*at_micros)),
        Decision::Erase { .. } => delete::statements(user, Scope::Named),
        Decision::MergedAway | Decision::Purge { .. } if !has_had_checkouts => Vec::new(),
        Decision::MergedAway => vec![supersede(user, SupersededBy::Merge, clock::now())],
        Decision::Purge { .. } => delete::statements(user, Scope::Owned { idle_since: None }),
    }
}

fn insert(checkout: &Checkout, request_digest: &str) -> Vec<Statement> {
    let user = Literal(&checkout.user_id);
    let row = format!(
        "INSERT INTO cartback_checkouts (checkout_id, user_id, owner, cart_version, status, created_at, metadata, \
         cart_metadata, request_digest, line_count, line_bytes) VALUES ({},{user},{user},{},'open',{},{},{},{},{},{})",
        Literal(&checkout.checkout_id),
        checkout.cart_version,
        Literal(checkout.created_at),
        Nullable(checkout.metadata.as_json()),
        Nullable(checkout.cart_metadata.as_json()),
        Literal(request_digest),
        checkout.lines.len(),
        checkout.lines.iter().map(Line::text_bytes).sum::<usize>(),
    );
    let insert_lines = format!("INSERT INTO cartback_checkout_items (checkout_id, {}) VALUES", lines::COLUMNS);
    let lines = checkout.lines.iter().map(|line| lines::values(Literal(&checkout.checkout_id), line));
    let mut statements = vec![sql::change("open_checkout", row)];
    statements.extend(sql::multi_row("insert_checkout_lines", &insert_lines, ",", "", lines));
    statements
}

fn complete(order: &Order, owner: &UserId) -> Vec<Statement> {
    let now = Timestamp::from_micros(order.completed_at_micros);
    let completed = format!(
        "status = 'completed', superseded_by = NULL, order_id = {}, completed_at = {}, late = {}",
        Literal(&order.order_id),
        Literal(now),
        order.late,
    );
    vec![update(&order.checkout_id, &completed), supersede(owner, SupersededBy::Order, now)]
}

fn adopt(guest: &UserId, user: &UserId, now: Timestamp) -> Vec<Statement> {
    let of_guest = format!("WHERE owner = {}", Literal(guest));
    // After the first statement, the guest's open checkouts are its holds.
    let if_guest_holds = format!("JOIN (SELECT 1 FROM {BY_OWNER} {of_guest} AND status = 'open' LIMIT 1) AS hold");
    let into = Literal(user);
    let record_merge =
        format!("INSERT IGNORE INTO cartback_checkout_merges SELECT {into}, checkout_id FROM {BY_OWNER} {of_guest}");
    let change_owner = format!("UPDATE {BY_OWNER} SET owner = {into}, merged_into = {into} {of_guest}");
    vec![
        supersede(guest, SupersededBy::Merge, now),
        supersede_with(&if_guest_holds, user, SupersededBy::Hold, now),
        sql::change("record_merge", record_merge),
        sql::change("adopt_checkouts", change_owner),
    ]
}

/// A completed checkout never changes again.
fn update(id: &CheckoutId, assignments: &str) -> Statement {
    let unless_completed = format!("WHERE checkout_id = {} AND status <> 'completed'", Literal(id));
    sql::change("update_checkout", format!("UPDATE cartback_checkouts SET {assignments} {unless_completed}"))
}

/// Closes the cart's checkouts that are open, and have no hold at that time.
fn supersede(owner: &UserId, by: SupersededBy, now: Timestamp) -> Statement {
    supersede_with("", owner, by, now)
}

fn supersede_with(join: &str, owner: &UserId, by: SupersededBy, now: Timestamp) -> Statement {
    let update = format!(
        "UPDATE {BY_OWNER} {join} SET status = 'superseded', superseded_by = '{by}' \
         WHERE owner = {} AND status = 'open' AND (held_until IS NULL OR held_until <= {})",
        Literal(owner),
        Literal(now),
    );
    sql::change("supersede", update)
}
