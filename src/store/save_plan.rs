//! Judges carts against their rows and tombstones, and works out the statements that store them. No I/O.

use std::collections::HashMap;

use super::events::EventBatch;
use super::lines::listed::{self, StoredLists};
use super::lines::{self, LinesById, TableEdit};
use super::sql::{self, Literal, Nullable, Statement};
use super::stored::{RowState, StoredCart, StoredCarts};
use super::{StoreError, checkouts, tombstones};
use crate::cart::{Cart, Difference, ListedLine, Stamp, UserId};
use crate::fence::Generation;

/// What follows the user id in a cart's row.
const CART_COLUMNS: &str = "version, stamp, generation, updated_at, decisions, stored_lines, listed_lines, lists_digest, \
    total_quantity, metadata, markers";

/// A state of a cart, and the number of the generation that it is of.
#[derive(Clone, Copy)]
pub struct Unsaved<'a> {
    pub cart: &'a Cart,
    pub generation: u64,
}

impl<'a> Unsaved<'a> {
    pub fn new(cart: &'a Cart, generation: &Generation) -> Self {
        Self { cart, generation: generation.number }
    }
}

/// For each cart. One whose row another transaction holds gets `Collided`.
pub type Verdicts = Vec<Result<Verdict, StoreError>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// This transaction stored the cart.
    Written,
    /// MySQL already had this state, or a later one.
    Current,
}

/// What the transaction has read.
#[derive(Default)]
pub struct Found {
    pub carts: StoredCarts,
    pub lines: LinesById,
    /// Only where they may differ from the cart's.
    pub lists: HashMap<UserId, StoredLists>,
}

impl Found {
    pub fn new(carts: StoredCarts, lines: LinesById) -> Self {
        Self { carts, lines, lists: HashMap::new() }
    }
}

/// The stamp guard. Lines that differ at the same stamp were changed from outside, as by a restore.
fn judge(stamp: Stamp, stored: StoredCart, lines_differ: bool) -> Result<Verdict, StoreError> {
    let needs_repair = stamp == stored.stamp && stored.row == RowState::Locked && lines_differ;
    if stamp <= stored.stamp && !needs_repair {
        Ok(Verdict::Current)
    } else if stored.row == RowState::Unlocked {
        Err(StoreError::Collided)
    } else {
        Ok(Verdict::Written)
    }
}

#[derive(Default)]
pub struct SavePlan<'a> {
    pub verdicts: Verdicts,
    new_carts: Vec<String>,
    new_users: Vec<&'a UserId>,
    /// The sum of the stamps of those users' tombstones, as they were read.
    tombstone_stamps: u128,
    changed_carts: Vec<String>,
    lines: TableEdit,
    listed_lines: TableEdit,
    erased_users: Vec<&'a UserId>,
    tombstones: Vec<String>,
    checkout_statements: Vec<Statement>,
    pub events: EventBatch<'a>,
}

impl<'a> SavePlan<'a> {
    pub fn compare(carts: &[Unsaved<'a>], found: &Found) -> Self {
        let mut plan = Self::default();
        for &unsaved in carts {
            let verdict = plan.add(unsaved, found);
            plan.verdicts.push(verdict);
        }
        // One order for everyone keeps two inserts of the same rows from being a deadlock.
        plan.new_carts.sort_unstable();
        plan
    }

    fn add(&mut self, unsaved: Unsaved<'a>, found: &Found) -> Result<Verdict, StoreError> {
        let cart = unsaved.cart;
        let stored = found.carts.get(&cart.user_id).copied().unwrap_or_default();
        let stored_lines = match found.lines.get(cart.user_id.as_ref()) {
            Some(Some(lines)) => &lines[..],
            Some(None) if cart.stamp >= stored.stamp => return Err(StoreError::Damaged),
            _ => &[],
        };
        let lines = Difference::between(stored_lines, &cart.lines);
        let stored_lists: Option<&[ListedLine]> = match found.lists.get(&cart.user_id).map(|lists| &lists.lines) {
            Some(Some(lines)) => Some(lines),
            Some(None) if cart.stamp >= stored.stamp => return Err(StoreError::Damaged),
            _ => (stored.row == RowState::Absent).then_some(&[]),
        };
        let listed = stored_lists.map(|stored_lists| Difference::between(stored_lists, cart.lists.lines()));
        let lines_differ = !lines.is_empty() || listed.as_ref().is_some_and(|listed| !listed.is_empty());
        let verdict = judge(cart.stamp, stored, lines_differ)?;
        if verdict == Verdict::Written {
            self.add_cart(unsaved, stored);
            self.events.add_cart(cart, stored);
            let user = &cart.user_id;
            self.lines.add(user, &lines, cart.lines.is_empty(), |line| lines::values(Literal(user), line));
            if let Some(listed) = listed {
                self.listed_lines.add(user, &listed, cart.lists.is_empty(), |line| listed::values(user, line));
            }
        }
        Ok(verdict)
    }

    fn add_cart(&mut self, Unsaved { cart, generation }: Unsaved<'a>, stored: StoredCart) {
        let markers = markers_json(cart);
        let values = || {
            format!(
                "({},{},{},{generation},{},{},{},{},{},{},{},{})",
                Literal(&cart.user_id),
                cart.version,
                cart.stamp,
                Literal(cart.active_at),
                cart.markers.decisions,
                cart.lines.len(),
                cart.lists.line_count(),
                cart.lists.digest(),
                cart.total_quantity,
                Nullable(cart.metadata.as_json()),
                Literal(&markers),
            )
        };
        if stored.row == RowState::Absent {
            // An absent row cannot be locked, so even an eraser inserts it. If another transaction has inserted it
            // since, our INSERT fails; if one has erased it again, the check of the tombstones does.
            self.new_carts.push(values());
            self.new_users.push(&cart.user_id);
            self.tombstone_stamps += u128::from(stored.stamp);
        } else if !cart.is_erased() {
            self.changed_carts.push(values());
        }
        if cart.is_erased() {
            self.erased_users.push(&cart.user_id);
            self.tombstones.push(tombstones::values(cart, generation, &markers));
        }
        if let Some(decision) = &cart.markers.decision
            && cart.markers.decisions > stored.decisions
        {
            self.checkout_statements.extend(checkouts::carry_out(decision, &cart.user_id, stored.decisions > 0));
        }
    }

    /// Of carts and lines.
    pub fn rows(&self) -> usize {
        let carts = self.verdicts.iter().filter(|verdict| matches!(verdict, Ok(Verdict::Written))).count();
        carts + self.lines.count + self.listed_lines.count
    }

    pub fn statements(&self) -> Vec<Statement> {
        let insert_carts = format!("INSERT INTO cartback_carts (user_id, {CART_COLUMNS}) VALUES");
        let update_carts = sql::update_on_duplicate(CART_COLUMNS);
        let listed_columns = format!("list_name, {}", lines::COLUMNS);
        let erase_from = |table| {
            let users = self.erased_users.iter().map(|&user| Literal(user));
            sql::multi_row("erase_rows", &format!("{} user_id IN (", sql::delete_from(table)), ",", ")", users)
        };

        let mut statements = sql::multi_row("insert_carts", &insert_carts, ",", "", &self.new_carts);
        if !self.new_users.is_empty() {
            statements.push(tombstones::check_unchanged(&self.new_users, self.tombstone_stamps));
        }
        let others = [
            sql::multi_row("upsert_carts", &insert_carts, ",", &update_carts, &self.changed_carts),
            self.lines.statements("lines", "cartback_items", lines::COLUMNS),
            self.listed_lines.statements("listed_lines", "cartback_list_items", &listed_columns),
            erase_from("cartback_items"),
            erase_from("cartback_list_items"),
            erase_from("cartback_carts"),
            tombstones::upsert(&self.tombstones),
            self.checkout_statements.clone(),
            self.events.statements(),
        ];
        statements.extend(others.into_iter().flatten());
        statements
    }
}

fn markers_json(cart: &Cart) -> String {
    let mut texts = cart.markers.to_texts();
    // It has a column of its own.
    texts.remove("decisions");
    if cart.names_guest() {
        texts.remove("decision");
    }
    serde_json::to_string(&texts).expect("plain data")
}

#[cfg(test)]
mod tests {
    use super::RowState::{Absent, Locked, Unlocked};
    use super::Verdict::{Current, Written};
    use super::*;
    use crate::cart::examples::{cart, metadata};

    fn stored(stamp: Stamp, row: RowState) -> StoredCart {
        StoredCart { stamp, row, ..StoredCart::default() }
    }

    #[test]
    fn only_a_later_stamp_is_stored_over_a_row_or_a_tombstone() {
        for (stored, verdict) in [
            (stored(0, Absent), Some(Written)),
            (stored(15, Locked), Some(Written)),
            (stored(15, Absent), Some(Written)),
            (stored(20, Locked), Some(Current)),
            (stored(25, Locked), Some(Current)),
            (stored(25, Absent), Some(Current)),
            (stored(15, Unlocked), None),
            (stored(20, Unlocked), Some(Current)),
        ] {
            assert_eq!(judge(20, stored, false).ok(), verdict, "{stored:?}");
        }
    }

    #[test]
    fn differing_lines_are_repaired_only_at_the_same_stamp() {
        assert_eq!(judge(20, stored(20, Locked), true).unwrap(), Written);
        assert_eq!(judge(20, stored(25, Locked), true).unwrap(), Current);
        assert_eq!(judge(0, stored(0, Absent), true).unwrap(), Current);
    }

    #[test]
    fn a_change_of_metadata_alone_writes_its_line_and_no_other() {
        let before = cart("plain=1 priced=1");
        let mut after = Cart { stamp: before.stamp + 1, ..before.clone() };
        after.lines[1].metadata = metadata(r#"{"price": 5}"#);
        let found = Found {
            carts: [(before.user_id, stored(before.stamp, Locked))].into(),
            lines: [("ada".into(), Some(before.lines))].into(),
            ..Found::default()
        };

        let statements = SavePlan::compare(&[Unsaved { cart: &after, generation: 1 }], &found).statements();

        let sql: String = statements.into_iter().map(|statement| statement.text).collect();
        assert!(sql.contains("priced") && !sql.contains("plain"), "{sql}");
    }
}
