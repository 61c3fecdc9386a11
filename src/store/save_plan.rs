//! Judges cached carts against their rows, and works out the statements that store them. No I/O.

use std::collections::HashMap;

use super::sql::{self, Literal, Nullable};
use super::{checkouts, lines};
use crate::cart::{Cart, Decision, Difference, Line, Stamp};
use crate::fence::Load;

const INSERT_CARTS: &str = "INSERT INTO cartback_carts \
    (user_id, version, stamp, updated_at, load_token, decisions, stored_lines, total_quantity, metadata, markers) VALUES";
// `VALUES(column)` is the one spelling that MySQL and MariaDB share.
const UPDATE_CARTS: &str = "ON DUPLICATE KEY UPDATE version = VALUES(version), stamp = VALUES(stamp), \
    updated_at = VALUES(updated_at), load_token = VALUES(load_token), decisions = VALUES(decisions), \
    stored_lines = VALUES(stored_lines), total_quantity = VALUES(total_quantity), metadata = VALUES(metadata), \
    markers = VALUES(markers)";
const UPDATE_LINES: &str = "ON DUPLICATE KEY UPDATE product_id = VALUES(product_id), attributes = VALUES(attributes), \
    quantity = VALUES(quantity), metadata = VALUES(metadata)";
// The index is forced for the reason that `sql::rows_of` gives.
const DELETE_LINES: &str = "DELETE cartback_items FROM cartback_items FORCE INDEX (PRIMARY) WHERE";
const INSERT_ERASED: &str = "REPLACE INTO cartback_erased (user_id, stamp, revision) VALUES";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// This transaction stored the cart.
    Written,
    /// MySQL already had this state, or a later one from the same load.
    Current,
    /// MySQL has moved on from another load, so this state can never be stored.
    Beaten,
    /// Another transaction holds the cart's row.
    Busy,
}

/// A cart's row.
#[derive(Clone, Copy)]
pub struct StoredCart {
    pub stamp: Stamp,
    pub token: u64,
    pub decisions: u64,
    /// By this transaction.
    pub is_locked: bool,
}

impl StoredCart {
    const ABSENT: Self = Self { stamp: 0, token: 0, decisions: 0, is_locked: true };
}

/// By user id.
#[derive(Default)]
pub struct StoredCarts {
    pub rows: HashMap<String, StoredCart>,
    pub lines: HashMap<String, Vec<Line>>,
}

/// The ancestry rule and the stamp guard. Lines that differ at the same stamp were damaged, as by a restore.
fn judge(stamp: Stamp, load: Load, stored: StoredCart, lines_differ: bool) -> Verdict {
    let needs_repair = stamp == stored.stamp && stamp > 0 && stored.is_locked && lines_differ;
    if stored.token != load.token && stored.stamp > load.base {
        Verdict::Beaten
    } else if stamp <= stored.stamp && !needs_repair {
        Verdict::Current
    } else if stored.is_locked {
        Verdict::Written
    } else {
        Verdict::Busy
    }
}

#[derive(Default)]
pub struct SavePlan {
    pub verdicts: Vec<Verdict>,
    pub revision: u64,
    new_carts: Vec<String>,
    changed_carts: Vec<String>,
    written_lines: Vec<String>,
    removed_lines: Vec<String>,
    removed_line_count: usize,
    erased_carts: Vec<String>,
    checkout_statements: Vec<String>,
}

impl SavePlan {
    pub fn compare(carts: &[(&Cart, Load)], stored: &StoredCarts, revision: u64) -> Self {
        let mut plan = Self { revision, ..Self::default() };
        for &(cart, load) in carts {
            let user = cart.user_id.as_ref();
            let row = stored.rows.get(user).copied();
            let lines = Difference::between(stored.lines.get(user).map_or(&[], Vec::as_slice), &cart.lines);
            let verdict = judge(cart.stamp, load, row.unwrap_or(StoredCart::ABSENT), !lines.is_empty());
            if verdict == Verdict::Written {
                plan.add_cart(cart, load, row);
                plan.add_lines(cart, &lines);
            }
            plan.verdicts.push(verdict);
        }
        // Absent rows cannot be locked. If another flusher inserts one first, our plain INSERT fails, and we
        // start over. One order for everyone keeps that from being a deadlock.
        plan.new_carts.sort_unstable();
        plan
    }

    fn add_cart(&mut self, cart: &Cart, load: Load, row: Option<StoredCart>) {
        let user = Literal(&cart.user_id);
        let stored_decisions = row.map_or(0, |row| row.decisions);
        let values = format!(
            "({user},{},{},{},{},{},{},{},{},{})",
            cart.version,
            cart.stamp,
            Literal(cart.active_at),
            load.token,
            // A cart that was cached under layout 1 has not counted the opening of its checkouts.
            cart.markers.decisions.max(stored_decisions),
            cart.lines.len(),
            cart.total_quantity,
            Nullable(cart.metadata.as_json()),
            Literal(&markers_json(cart)),
        );
        if row.is_some() { &mut self.changed_carts } else { &mut self.new_carts }.push(values);

        if let Some(decision) = &cart.markers.decision
            && cart.markers.decisions > stored_decisions
        {
            self.checkout_statements.extend(checkouts::carry_out(decision, &cart.user_id, stored_decisions > 0));
        }
        if cart.is_erased() {
            self.erased_carts.push(format!("({user},{},{})", cart.stamp, self.revision));
        }
    }

    fn add_lines(&mut self, cart: &Cart, lines: &Difference<'_>) {
        let user = Literal(&cart.user_id);
        self.written_lines.extend(lines.written.iter().map(|line| lines::values(&cart.user_id, line)));
        self.removed_line_count += lines.removed.len();
        if cart.lines.is_empty() && !lines.removed.is_empty() {
            self.removed_lines.push(format!("user_id = {user}"));
        } else {
            let matching = |line: &&Line| format!("(user_id = {user} AND added_at = {})", Literal(line.added_at));
            self.removed_lines.extend(lines.removed.iter().map(matching));
        }
    }

    /// Of carts and lines.
    pub fn rows(&self) -> usize {
        self.new_carts.len() + self.changed_carts.len() + self.written_lines.len() + self.removed_line_count
    }

    pub fn statements(&self) -> Vec<String> {
        let insert_lines = format!("INSERT INTO cartback_items (user_id, {}) VALUES", lines::COLUMNS);
        let statements = [
            sql::multi_row(INSERT_CARTS, ",", "", &self.new_carts),
            sql::multi_row(INSERT_CARTS, ",", UPDATE_CARTS, &self.changed_carts),
            sql::multi_row(&insert_lines, ",", UPDATE_LINES, &self.written_lines),
            sql::multi_row(DELETE_LINES, " OR ", "", &self.removed_lines),
            sql::multi_row(INSERT_ERASED, ",", "", &self.erased_carts),
            self.checkout_statements.clone(),
        ];
        statements.into_iter().flatten().collect()
    }
}

fn markers_json(cart: &Cart) -> String {
    let mut texts = cart.markers.to_texts();
    // It has a column of its own.
    texts.remove("decisions");
    if let Some(Decision::Adopt { .. }) = cart.markers.decision.as_deref() {
        // It is carried out by now, and it names a guest, who may be erased later.
        texts.remove("decision");
    }
    serde_json::to_string(&texts).expect("plain data")
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Beaten, Busy, Current, Written};
    use super::*;
    use crate::cart::examples::{cart, metadata};

    const LOAD: Load = Load { token: 1, base: 10 };

    fn row(stamp: Stamp, token: u64) -> StoredCart {
        StoredCart { stamp, token, decisions: 0, is_locked: true }
    }

    #[test]
    fn a_cart_is_stored_only_over_its_own_ancestors() {
        for (stamp, stored, verdict) in [
            (20, StoredCart::ABSENT, Written),
            (20, row(10, 2), Written),
            (20, row(15, 1), Written),
            (20, row(20, 1), Current),
            (20, row(25, 1), Current),
            (10, row(10, 2), Current),
            (20, row(15, 2), Beaten),
            (10, row(15, 2), Beaten),
            (20, StoredCart { is_locked: false, ..row(15, 1) }, Busy),
            (20, StoredCart { is_locked: false, ..row(20, 1) }, Current),
        ] {
            assert_eq!(
                judge(stamp, LOAD, stored, false),
                verdict,
                "{stamp} over {} of load {}",
                stored.stamp,
                stored.token
            );
        }
    }

    #[test]
    fn differing_lines_are_repaired_only_at_the_same_stamp() {
        assert_eq!(judge(20, LOAD, row(20, 1), true), Written);
        assert_eq!(judge(20, LOAD, row(25, 1), true), Current);
        assert_eq!(judge(0, LOAD, StoredCart::ABSENT, true), Current);
    }

    #[test]
    fn a_change_of_metadata_alone_writes_its_line_and_no_other() {
        let before = cart("plain=1 priced=1");
        let mut after = Cart { stamp: before.stamp + 1, ..before.clone() };
        after.lines[1].metadata = metadata(r#"{"price": 5}"#);
        let stored = StoredCarts {
            rows: HashMap::from([("ada".into(), row(before.stamp, LOAD.token))]),
            lines: HashMap::from([("ada".into(), before.lines)]),
        };

        let sql = SavePlan::compare(&[(&after, LOAD)], &stored, 1).statements().concat();

        assert!(sql.contains("priced") && !sql.contains("plain"), "{sql}");
    }
}
