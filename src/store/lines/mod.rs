//! The rows of lines, which carts, lists and checkouts share.

mod edit;
pub mod listed;

use std::collections::HashMap;
use std::fmt::Display;

pub use self::edit::TableEdit;
use super::results::{Columns, Results};
use super::sql::{self, Literal, Nullable, Statement};
use crate::cart::{Attributes, Line, LineId, LineName, Metadata, ProductId, Timestamp, UserId};
use crate::outage::Unavailable;

/// What follows the id of the line's cart or checkout.
pub const COLUMNS: &str = "added_at, product_id, attributes, quantity, metadata, parent_added_at";

/// By the id of their cart or checkout. `None` if any of its lines is damaged.
pub type LinesById = HashMap<String, Option<Vec<Line>>>;

/// `leading` is the values before [`COLUMNS`].
pub fn values(leading: impl Display, line: &Line) -> String {
    format!(
        "({leading},{},{},{},{},{},{})",
        Literal(line.added_at),
        Literal(&line.product_id),
        Nullable(line.attributes.as_ref().map(Attributes::as_json)),
        line.quantity,
        Nullable(line.metadata.as_json()),
        Nullable(line.parent_id().map(LineId::added_at)),
    )
}

/// `COLUMNS` as [`parse`] takes them, with this expression for the metadata.
pub fn selected_columns(metadata: &str) -> String {
    format!(
        "{}, product_id, attributes, quantity, {metadata}, {}",
        sql::micros("added_at"),
        sql::micros("parent_added_at")
    )
}

pub fn of_carts(users: &[&UserId]) -> Statement {
    let rows = sql::rows_of("cartback_items", "user_id", &sql::list(users.iter().copied()));
    let columns = selected_columns("metadata");
    sql::query("read_lines", format!("SELECT user_id, {columns} {rows} ORDER BY user_id, added_at"))
}

pub fn of_checkouts(ids: &str) -> Statement {
    let rows = sql::rows_of("cartback_checkout_items", "checkout_id", ids);
    let columns = selected_columns("metadata");
    sql::query("checkout_lines", format!("SELECT checkout_id, {columns} {rows} ORDER BY checkout_id, added_at"))
}

/// `None` if the line is damaged.
pub fn parse(mut row: Columns) -> Option<Line> {
    let added_at = row.take().filter(|&micros| micros < 1 << 53).map(Timestamp::from_micros)?;
    let product_id = row.take::<String>().filter(|id| !id.contains(char::is_control)).map(ProductId::stored)?;
    let attributes = row.take::<Option<String>>()?.map(Attributes::stored).transpose().ok()?;
    let quantity = row.take().filter(|&quantity| quantity > 0)?;
    let metadata = Metadata::stored(row.take()?).ok()?;
    let parent = row.take::<Option<u64>>()?.map(Timestamp::from_micros);
    let line = Line::new(LineName { product_id, attributes }, quantity, added_at, metadata);
    parent.is_none_or(|parent| parent < added_at).then(|| line.under(parent.map(LineId::of)))
}

impl Results {
    /// The first column is the id of the line's cart or checkout.
    pub fn next_lines(&mut self) -> Result<LinesById, Unavailable> {
        let mut by_id = LinesById::new();
        for mut row in self.next_columns()? {
            let lines = by_id.entry(row.require()?).or_insert(Some(Vec::new()));
            match (lines.as_mut(), parse(row)) {
                (Some(lines), Some(line)) => lines.push(line),
                _ => *lines = None,
            }
        }
        Ok(by_id)
    }

    /// For the lines of one user's checkouts, where damage fails only that user's request.
    pub fn next_whole_lines(&mut self) -> Result<HashMap<String, Vec<Line>>, Unavailable> {
        self.next_lines()?.into_iter().map(|(id, lines)| Ok((id, lines.ok_or(Unavailable::Damaged)?))).collect()
    }
}
