//! Turns the old table's rows into batches of whole carts, in constant memory.

use std::str::FromStr;

use super::Imported;
use crate::cart::{Change, InvalidId, Limits, Op, UserId};
use crate::store::{OldRow, OldTable};

const CARTS_PER_BATCH: usize = 500;
const ROWS_PER_BATCH: usize = 5000;

/// Whole carts, and the rows among them that could not be read.
#[derive(Default)]
pub struct Batch {
    pub carts: Vec<(UserId, Vec<Change>)>,
    pub outcome: Imported,
}

pub struct Batches {
    table: OldTable,
    /// The cart that was still being read when the last batch filled up.
    carried: Option<(UserId, Vec<Change>)>,
    ended: bool,
}

impl Batches {
    pub fn new(table: OldTable) -> Self {
        Self { table, carried: None, ended: false }
    }

    /// A cart is handed over only after its last row, so a query that is cut off leaves no half.
    pub async fn next(&mut self) -> anyhow::Result<Option<Batch>> {
        if self.ended {
            return Ok(None);
        }
        let mut batch = Batch::default();
        batch.carts.extend(self.carried.take());
        let mut rows = 0;
        while let Some(row) = self.table.next().await? {
            rows += 1;
            let full = rows > ROWS_PER_BATCH || batch.carts.len() == CARTS_PER_BATCH;
            match (parse(&row), batch.carts.last_mut()) {
                (Err(complaint), _) => {
                    batch.outcome.complain(1, complaint);
                    if batch.outcome.complaints.len() >= ROWS_PER_BATCH {
                        self.carried = batch.carts.pop();
                        return Ok(Some(batch));
                    }
                }
                (Ok((_, change)), _) if change.quantity == 0 => {}
                (Ok((user, change)), Some((last, changes))) if user == *last => {
                    // One past the ceiling is enough to have the cart refused.
                    if changes.len() <= Limits::LINES_CEILING as usize {
                        changes.push(change);
                    }
                }
                (Ok((user, change)), _) if full => {
                    self.carried = Some((user, vec![change]));
                    return Ok(Some(batch));
                }
                (Ok((user, change)), _) => batch.carts.push((user, vec![change])),
            }
        }
        self.ended = true;
        Ok(Some(batch))
    }
}

/// Rows for the same line add up.
fn parse(row: &OldRow) -> Result<(UserId, Change), String> {
    let [user, product, quantity] = row;
    let parsed = || {
        let (user, product_id) = (id("user id", user)?, id("product id", product)?);
        // DECIMAL and FLOAT columns spell 2 as 2.00.
        let quantity = text("quantity", quantity)?.trim().parse::<f64>().ok();
        let quantity = quantity.filter(|number| number.fract() == 0.0 && *number >= 0.0);
        let quantity = quantity.ok_or("quantity: must be a whole number, 0 or more")? as u32;
        Ok((user, Change { op: Op::Add, product_id, attributes: None, quantity }))
    };
    parsed().map_err(|rule: String| {
        let [user, product, quantity] =
            row.each_ref().map(|value| value.as_deref().map_or("NULL".into(), String::from_utf8_lossy));
        format!("user {user:?}, product {product:?}, quantity {quantity:?}: {rule}")
    })
}

fn id<Id: FromStr<Err = InvalidId>>(column: &str, value: &Option<Vec<u8>>) -> Result<Id, String> {
    text(column, value)?.parse().map_err(|rule| format!("{column}: {rule}"))
}

fn text<'a>(column: &str, value: &'a Option<Vec<u8>>) -> Result<&'a str, String> {
    let bytes = value.as_deref().ok_or_else(|| format!("{column}: must not be NULL"))?;
    str::from_utf8(bytes).map_err(|_| format!("{column}: must be UTF-8; select HEX() of a binary id"))
}
