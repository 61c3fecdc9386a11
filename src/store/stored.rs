//! How far MySQL has come with a cart, by its row or else its tombstone.

use std::collections::HashMap;

use super::results::{Columns, Results};
use super::sql::{self, Statement};
use super::tombstones;
use crate::cart::{Stamp, UserId};
use crate::outage::Unavailable;

/// Schema 1 had no stamp.
pub const STAMP: &str = "GREATEST(stamp, version)";

/// The default is a cart never stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoredCart {
    pub stamp: Stamp,
    pub generation: u64,
    pub decisions: u64,
    pub lists_digest: u64,
    pub row: RowState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RowState {
    #[default]
    Absent,
    /// By this transaction.
    Locked,
    Unlocked,
}

pub type StoredCarts = HashMap<UserId, StoredCart>;

/// `lock` is a clause such as `FOR UPDATE`, or empty.
pub fn select_rows(name: &str, users: &[&UserId], lock: &str) -> Statement {
    let rows = sql::rows_of("cartback_carts", "user_id", &sql::list(users.iter().copied()));
    sql::query(name, format!("SELECT user_id, {STAMP}, generation, decisions, lists_digest {rows} {lock}"))
}

/// It has to follow [`select_rows`]: a row that is missed there has left its tombstone by now.
pub fn select_tombstones(users: &[&UserId]) -> Statement {
    tombstones::select("stamp, generation, decisions, 0", users)
}

pub fn without_row<'a>(users: &[&'a UserId], stored: &StoredCarts) -> Vec<&'a UserId> {
    users.iter().copied().filter(|user| !stored.contains_key(user)).collect()
}

impl Results {
    /// The result of [`select_rows`].
    pub fn next_stored_rows(&mut self, state: RowState) -> Result<StoredCarts, Unavailable> {
        let parse_row = |mut row: Columns| Ok((UserId::stored(row.require::<String>()?), parse(row, state)?));
        self.next_columns()?.map(parse_row).collect()
    }

    /// The result of [`select_tombstones`]. A cart that has a row again is past its tombstone.
    pub fn add_tombstones(&mut self, users: &[&UserId], stored: &mut StoredCarts) -> Result<(), Unavailable> {
        for (user, tombstone) in self.next_tombstones(users)? {
            stored.entry(user.clone()).or_insert(parse(tombstone, RowState::Absent)?);
        }
        Ok(())
    }
}

fn parse(mut columns: Columns, row: RowState) -> Result<StoredCart, Unavailable> {
    Ok(StoredCart {
        stamp: columns.require()?,
        generation: columns.require()?,
        decisions: columns.require()?,
        lists_digest: columns.require()?,
        row,
    })
}
