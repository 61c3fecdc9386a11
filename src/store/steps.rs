//! Walks a table's primary key in steps, so that no statement has to look at the whole table.

use super::Store;
use super::sql::{self, Literal};
use crate::outage::Unavailable;

pub(super) struct Table {
    name: &'static str,
    key: &'static str,
    /// MySQL may scan from the first row where a statement reads only the key, so a step reads this number too.
    /// A `TEXT` column in its place makes a step take 40% longer.
    unindexed: &'static str,
}

pub(super) const CARTS: Table = Table { name: "cartback_carts", key: "user_id", unindexed: "version" };
pub(super) const CHECKOUTS: Table = Table { name: "cartback_checkouts", key: "checkout_id", unindexed: "line_count" };

/// A range of keys.
pub struct Step {
    after: String,
    /// `None` at the end of the table.
    pub last: Option<String>,
}

impl Step {
    pub fn has(&self, key: &str) -> String {
        let after = format!("{key} > {}", Literal(&self.after));
        match &self.last {
            Some(last) => format!("{after} AND {key} <= {}", Literal(last)),
            None => after,
        }
    }
}

impl Store {
    /// The next `rows` rows whose key has the prefix. A walk starts after the empty text, which is no id.
    pub(super) async fn step(&self, table: Table, prefix: &str, after: &str, rows: usize) -> Result<Step, Unavailable> {
        let Table { name, key, unindexed } = table;
        let select = format!(
            "SELECT {key}, {unindexed} FROM {name} FORCE INDEX (PRIMARY) WHERE {} AND {key} > {} \
             ORDER BY {key} LIMIT 1 OFFSET {}",
            sql::starts_with(key, prefix),
            Literal(after),
            rows - 1,
        );
        let last: Option<(String, u64)> = self.read(vec![sql::query("step", select)]).await?.next_row()?;
        let last = last.map(|(key, _)| key);
        Ok(Step { after: after.to_owned(), last })
    }
}
