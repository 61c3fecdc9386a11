//! Turns the old table's rows into batches of whole carts, in constant memory.

use super::Imported;
use super::draft::Draft;
use super::row::{self, Row};
use crate::cart::{Cart, Limits, UserId};
use crate::clock;
use crate::store::{OldRow, OldTable};

const CARTS_PER_BATCH: usize = 500;
const BYTES_PER_BATCH: usize = 1 << 20;
const COMPLAINTS_PER_BATCH: usize = 5000;

/// A whole cart, and how many rows it came from.
pub struct OldCart {
    pub cart: Cart,
    pub rows: u64,
}

/// Whole carts, and what was left out between them.
#[derive(Default)]
pub struct Batch {
    pub carts: Vec<OldCart>,
    pub report: Imported,
    bytes: usize,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.carts.len() >= CARTS_PER_BATCH
            || self.bytes >= BYTES_PER_BATCH
            || self.report.complaints.len() >= COMPLAINTS_PER_BATCH
    }
}

/// The user whose rows are being read.
struct Reading {
    draft: Draft,
    rows: u64,
    has_bad_row: bool,
}

pub struct Batches {
    /// `None` after its last row.
    table: Option<OldTable>,
    limits: Limits,
    reading: Option<Reading>,
    batch: Batch,
}

impl Batches {
    pub fn new(table: OldTable, limits: Limits) -> Self {
        Self { table: Some(table), limits, reading: None, batch: Batch::default() }
    }

    /// A cart is handed over only after its last row, so a query that is cut off leaves no half.
    pub async fn next(&mut self) -> anyhow::Result<Option<Batch>> {
        while let Some(table) = &mut self.table {
            match table.next().await? {
                Some(row) => self.take(&row),
                None => {
                    self.finish_cart();
                    self.table = None;
                }
            }
            if self.batch.is_full() || self.table.is_none() {
                return Ok(Some(std::mem::take(&mut self.batch)));
            }
        }
        Ok(None)
    }

    fn take(&mut self, old: &OldRow) {
        let taken = row::user_of(old).and_then(|user| self.reading_for(user).add(old));
        if let Err(rule) = taken {
            self.batch.report.complain(1, row::complaint(old, &rule));
        }
    }

    fn reading_for(&mut self, user: UserId) -> &mut Reading {
        if self.reading.as_ref().is_some_and(|reading| *reading.draft.user() != user) {
            self.finish_cart();
        }
        self.reading.get_or_insert_with(|| Reading {
            draft: Draft::new(user, self.limits),
            rows: 0,
            has_bad_row: false,
        })
    }

    /// A cart with a bad row is left out whole, so that a second run after the repair still finds it missing.
    fn finish_cart(&mut self) {
        let Some(Reading { draft, rows, has_bad_row }) = self.reading.take() else { return };
        if has_bad_row {
            self.batch.report.left_out_carts += 1;
            return;
        }
        let user = draft.user().clone();
        match draft.finish(clock::now()) {
            Ok(cart) if cart.lines.is_empty() => {}
            Ok(cart) => {
                self.batch.bytes += cart.bytes();
                self.batch.carts.push(OldCart { cart, rows });
            }
            Err(refusal) => {
                self.batch.report.left_out_carts += 1;
                self.batch.report.complain(rows, format!("user {:?}, every row: {refusal}", user.as_ref()));
            }
        }
    }
}

impl Reading {
    fn add(&mut self, old: &OldRow) -> Result<(), String> {
        let added = Row::parse(old, clock::now()).and_then(|row| {
            if row.quantity == 0 {
                return Ok(());
            }
            self.rows += 1;
            self.draft.add(row)
        });
        self.has_bad_row |= added.is_err();
        added
    }
}
