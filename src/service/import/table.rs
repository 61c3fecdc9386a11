//! Turns the old table's rows into batches of whole carts, in constant memory.

use super::batch::{Batch, OldCart};
use super::draft::Draft;
use super::row::{self, Row};
use crate::cart::{Limits, UserId};
use crate::clock;
use crate::store::{OldRow, OldTable};

/// The user whose rows are being read.
struct Reading {
    draft: Draft,
    rows: u64,
    has_bad_row: bool,
}

pub struct TableBatches {
    /// `None` after its last row.
    table: Option<OldTable>,
    limits: Limits,
    reading: Option<Reading>,
    batch: Batch,
}

impl TableBatches {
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
            Ok(cart) => self.batch.push(OldCart { cart, rows }),
            Err(refusal) => {
                self.batch.report.left_out_carts += 1;
                self.batch.report.complain(rows, format!("bad row: user {:?}, every row: {refusal}", user.as_ref()));
            }
        }
    }
}

impl Reading {
    fn add(&mut self, old: &OldRow) -> Result<(), String> {
        self.add_to_draft(old).inspect_err(|_| self.has_bad_row = true)
    }

    fn add_to_draft(&mut self, old: &OldRow) -> Result<(), String> {
        let row = Row::parse(old, clock::now())?;
        self.draft.add_metadata(&row::cart_metadata(old)?).map_err(|rule| format!("cart_metadata: {rule}"))?;
        self.rows += u64::from(row.quantity > 0);
        self.draft.add(row).map(drop)
    }
}
