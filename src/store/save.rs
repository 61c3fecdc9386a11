//! The one transaction that stores carts.
//!
//! It locks the cart rows, judges each cached cart against its row, and writes only what
//! differs. Comparing with MySQL needs no tombstones, and skips changes that cancelled out.

use std::collections::HashMap;

use super::session::{BEGIN, Results};
use super::sql::{self, LINE_COLUMNS, Literal};
use super::{Store, StoreError, checkouts};
use crate::cart::{Cart, Difference, Load, Record, Timestamp, Version};
use crate::metrics::METRICS;
use crate::outage::Unavailable;

const INSERT_CARTS: &str = "INSERT INTO cartback_carts \
    (user_id, version, updated_at, load_token, orders, line_count, total_quantity, markers) VALUES";
// `VALUES(column)` is the one spelling that MySQL and MariaDB share.
const UPDATE_CARTS: &str = "ON DUPLICATE KEY UPDATE version = VALUES(version), updated_at = VALUES(updated_at), \
    load_token = VALUES(load_token), orders = VALUES(orders), line_count = VALUES(line_count), \
    total_quantity = VALUES(total_quantity), markers = VALUES(markers)";
const UPDATE_LINES: &str = "ON DUPLICATE KEY UPDATE quantity = VALUES(quantity)";
// The index is forced for the reason that `sql::rows_of` gives.
const DELETE_LINES: &str = "DELETE cartback_items FROM cartback_items FORCE INDEX (PRIMARY) WHERE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// This transaction stored the cart.
    Written,
    /// MySQL already had this version, or a later one from the same load.
    Current,
    /// MySQL has moved on from another load, so this copy can never be stored.
    Beaten,
    /// Another transaction holds the cart's row.
    Busy,
}

#[derive(Clone, Copy, Default)]
struct StoredCart {
    version: Version,
    token: u64,
    orders: u64,
}

/// When each was added, and its quantity; in order.
type StoredLines = Vec<(Timestamp, u32)>;

/// A cached cart to store.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub record: &'a Record,
    pub load: Load,
    /// An earlier version. If it is the stored one, its lines need not be read.
    pub before: Option<&'a Cart>,
}

impl Store {
    /// Stores all of these carts that can be stored, or fails and stores none. Users must differ.
    pub async fn save(&self, carts: &[Candidate<'_>]) -> Result<Vec<Verdict>, StoreError> {
        let users = |wanted: &dyn Fn(&Candidate<'_>, &str) -> bool| {
            let users = carts.iter().map(|cart| (cart, &cart.record.cart.user_id));
            let listed = sql::list(users.filter(|(cart, user)| wanted(cart, user.as_ref())).map(|(_, user)| user));
            (!listed.is_empty()).then_some(listed)
        };
        let lock = users(&|_, _| true).map(|users| select_carts(users) + " FOR UPDATE SKIP LOCKED");
        let reads: Vec<_> = lock.into_iter().chain(users(&|cart, _| cart.before.is_none()).map(select_lines)).collect();
        let mut session = self.session().await?;
        let mut results = session.begin(&BEGIN, &reads).await?;
        let (locked, mut lines) = (stored_carts(&mut results)?, stored_lines(&mut results)?);

        // A row that we did not get is either absent or someone else's for the moment.
        let mut skipped = HashMap::new();
        if let Some(missed) = users(&|_, user| !locked.contains_key(user)) {
            skipped = stored_carts(&mut session.query(&select_carts(missed)).await?)?;
        }
        let is_stored =
            |before: &&Cart| locked.get(before.user_id.as_ref()).is_some_and(|row| row.version == before.version);
        if let Some(misjudged) =
            users(&|cart, user| locked.contains_key(user) && cart.before.is_some_and(|before| !is_stored(&before)))
        {
            lines.extend(stored_lines(&mut session.query(&select_lines(misjudged)).await?)?);
        }
        for before in carts.iter().filter_map(|cart| cart.before).filter(is_stored) {
            let known = before.lines.iter().map(|line| (line.added_at, line.quantity));
            lines.insert(before.user_id.to_string(), known.collect());
        }

        let mut writes = Writes::default();
        let mut verdicts = Vec::with_capacity(carts.len());
        for &Candidate { record, load, .. } in carts {
            let user = record.cart.user_id.as_ref();
            let stored = locked.get(user).or(skipped.get(user)).copied();
            verdicts.push(match judge(record.cart.version, load, stored.unwrap_or_default()) {
                Verdict::Written if skipped.contains_key(user) => Verdict::Busy,
                Verdict::Written => {
                    writes.add_cart(record, load, stored);
                    writes.add_lines(&record.cart, lines.get(user).map_or(&[], Vec::as_slice));
                    Verdict::Written
                }
                verdict => verdict,
            });
        }
        let rows = writes.rows();
        session.commit(writes.into_statements()).await?;
        METRICS.rows_written.inc_by(rows as u64);
        Ok(verdicts)
    }
}

/// The version guard and the ancestry rule.
fn judge(version: Version, load: Load, stored: StoredCart) -> Verdict {
    if stored.token != load.token && stored.version > load.base {
        Verdict::Beaten
    } else if version > stored.version {
        Verdict::Written
    } else {
        Verdict::Current
    }
}

fn select_carts(users: String) -> String {
    format!("SELECT user_id, version, load_token, orders {}", sql::rows_of("cartback_carts", "user_id", &users))
}

fn select_lines(users: String) -> String {
    let (added_at, rows) = (sql::micros("added_at"), sql::rows_of("cartback_items", "user_id", &users));
    format!("SELECT user_id, {added_at}, quantity {rows} ORDER BY user_id, added_at")
}

fn stored_carts(results: &mut Results) -> Result<HashMap<String, StoredCart>, Unavailable> {
    let rows = results.next()?.into_iter();
    Ok(rows.map(|(user, version, token, orders)| (user, StoredCart { version, token, orders })).collect())
}

fn stored_lines(results: &mut Results) -> Result<HashMap<String, StoredLines>, Unavailable> {
    let mut lines: HashMap<_, StoredLines> = HashMap::new();
    for (user, added_at, quantity) in results.next()? {
        lines.entry(user).or_default().push((Timestamp::from_micros(added_at), quantity));
    }
    Ok(lines)
}

#[derive(Default)]
struct Writes {
    new_carts: Vec<String>,
    changed_carts: Vec<String>,
    changed_lines: Vec<String>,
    removed_lines: Vec<String>,
    checkout_statements: Vec<String>,
}

impl Writes {
    fn add_cart(&mut self, Record { cart, markers }: &Record, load: Load, stored: Option<StoredCart>) {
        let row = format!(
            "({},{},{},{},{},{},{},{})",
            Literal(&cart.user_id),
            cart.version,
            Literal(Timestamp::from_micros(cart.version)),
            load.token,
            markers.orders,
            cart.lines.len(),
            cart.total_quantity,
            Literal(&serde_json::to_string(markers).expect("plain data")),
        );
        let Some(stored) = stored else { return self.new_carts.push(row) };
        self.changed_carts.push(row);
        if markers.orders > stored.orders {
            self.checkout_statements.extend(checkouts::close_open(&cart.user_id, markers, stored.orders));
        }
    }

    fn add_lines(&mut self, cart: &Cart, stored: &[(Timestamp, u32)]) {
        let Difference { written, removed } = Difference::between(stored, &cart.lines, |line| *line);
        self.changed_lines.extend(written.into_iter().map(|line| sql::line_values(&cart.user_id, line)));
        let user = Literal(&cart.user_id);
        let matching =
            |&(added_at, _): &(Timestamp, u32)| format!("(user_id = {user} AND added_at = {})", Literal(added_at));
        self.removed_lines.extend(removed.into_iter().map(matching));
    }

    fn rows(&self) -> usize {
        self.new_carts.len() + self.changed_carts.len() + self.changed_lines.len() + self.removed_lines.len()
    }

    fn into_statements(mut self) -> Vec<String> {
        // Absent rows cannot be locked. If another flusher inserts one first, our plain INSERT
        // fails, and we start over. One order for everyone keeps that from being a deadlock.
        self.new_carts.sort_unstable();
        let insert_lines = format!("INSERT INTO cartback_items (user_id, {LINE_COLUMNS}) VALUES");
        let statements = [
            sql::multi_row(INSERT_CARTS, ",", "", self.new_carts),
            sql::multi_row(INSERT_CARTS, ",", UPDATE_CARTS, self.changed_carts),
            sql::multi_row(&insert_lines, ",", UPDATE_LINES, self.changed_lines),
            sql::multi_row(DELETE_LINES, " OR ", "", self.removed_lines),
            self.checkout_statements,
        ];
        statements.into_iter().flatten().collect()
    }
}
