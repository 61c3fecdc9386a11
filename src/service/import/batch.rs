//! Whole carts from either source, a bounded number at a time.

use std::io::Read;

use super::Imported;
use super::file::FileBatches;
use super::table::TableBatches;
use crate::cart::{Cart, Limits};
use crate::store::OldTable;

const CARTS_PER_BATCH: usize = 500;
const BYTES_PER_BATCH: usize = 1 << 20;
const COMPLAINTS_PER_BATCH: usize = 5000;

/// Where the old carts are.
pub enum Source {
    Table(Box<OldTable>),
    /// A cart on each line, as JSON.
    File(Box<dyn Read + Send>),
}

pub enum Batches {
    Table(Box<TableBatches>),
    File(FileBatches),
}

impl Batches {
    pub fn new(source: Source, limits: Limits) -> Self {
        match source {
            Source::Table(table) => Self::Table(Box::new(TableBatches::new(*table, limits))),
            Source::File(file) => Self::File(FileBatches::new(file, limits)),
        }
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<Batch>> {
        match self {
            Self::Table(batches) => batches.next().await,
            Self::File(batches) => batches.next().await,
        }
    }
}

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
    pub fn push(&mut self, old: OldCart) {
        self.bytes += old.cart.bytes();
        self.carts.push(old);
    }

    pub fn is_full(&self) -> bool {
        self.carts.len() >= CARTS_PER_BATCH
            || self.bytes >= BYTES_PER_BATCH
            || self.report.complaints.len() >= COMPLAINTS_PER_BATCH
    }
}
