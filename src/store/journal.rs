//! The journal's table. What its rows hold is `flush/journal/`'s business, and `view.rs` reads them.

use std::sync::LazyLock;

use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{self, Statement};
use super::{Store, StoreError, fence};
use crate::outage::Unavailable;

const ROWS_PER_DELETE: usize = 2000;
/// Measuring reads the rows, so it stops here.
const ROWS_MEASURED: usize = 100_000;

pub struct JournalRow {
    pub users: Vec<u8>,
    pub entries: Vec<u8>,
}

/// Acknowledged writes that the tables may not have yet.
#[derive(Serialize, ToSchema)]
pub struct JournalSize {
    /// Counted up to 100,000.
    pub rows: u64,
    pub bytes: u64,
    /// 0 if it is empty.
    pub oldest_seconds: f64,
}

impl Store {
    /// One statement checks the fence, inserts the row and commits.
    pub async fn append(&self, row: JournalRow, revision: u64) -> Result<(), StoreError> {
        static INSERT: LazyLock<Statement> = LazyLock::new(|| {
            let insert = "INSERT INTO cartback_journal (appended_at, users, entries) SELECT UTC_TIMESTAMP(6), ?, ?";
            sql::change("append", format!("{insert} {}", fence::row_at("?")))
        });
        let mut session = self.session().await?;
        if session.execute(&INSERT, (row.users, row.entries, revision).into()).await? == 0 {
            return Err(StoreError::Fenced);
        }
        session.keep_connection();
        Ok(())
    }

    /// The fence keeps it to the server on which the rows were judged.
    pub async fn delete_journal_rows(&self, ids: &[u64], revision: u64) -> Result<(), StoreError> {
        for ids in ids.chunks(ROWS_PER_DELETE) {
            let delete = sql::delete_rows("trim", "cartback_journal", "id", &sql::numbers(ids));
            self.session().await?.transact(vec![delete, fence::check(revision)]).await?;
        }
        Ok(())
    }

    pub async fn journal_size(&self) -> Result<JournalSize, Unavailable> {
        let select = format!(
            "SELECT COUNT(*), COALESCE(SUM(bytes), 0), TIMESTAMPDIFF(MICROSECOND, MIN(appended_at), UTC_TIMESTAMP(6)) \
             FROM (SELECT appended_at, LENGTH(entries) AS bytes FROM cartback_journal ORDER BY id LIMIT {ROWS_MEASURED}) AS oldest"
        );
        let row = self.read(vec![sql::query("journal_size", select)]).await?.next_row()?;
        let (rows, bytes, age): (_, _, Option<f64>) = row.unwrap_or_default();
        Ok(JournalSize { rows, bytes, oldest_seconds: age.unwrap_or_default().max(0.0) / 1e6 })
    }
}
