//! The journal and the tables as they were at one moment, read without locks.
//!
//! With separate reads, a trim between two of them could make an old entry look like a cart's latest state.

use std::collections::HashMap;
use std::time::Duration;

use super::load::select_without_lines;
use super::session::{Session, hang_up_after};
use super::stored::{self, RowState, StoredCarts};
use super::{Loaded, Store, StoreError, sql};
use crate::cart::UserId;
use crate::outage::Unavailable;

const USERS_PER_READ: usize = 1000;
const ROWS_PER_LIST: usize = 500;

pub struct View(Session);

impl Store {
    /// It is of the server that has this revision of the fence, and not of a former primary.
    pub async fn view(&self, revision: u64) -> Result<View, StoreError> {
        let statements = vec![
            hang_up_after("60"),
            sql::change("isolate", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"),
            sql::change("snapshot", "START TRANSACTION WITH CONSISTENT SNAPSHOT"),
            sql::query("revision", "SELECT revision FROM cartback_fence"),
        ];
        let (session, mut results) = self.start_on_primary(&self.views, statements).await?;
        if results.next_row()? >= Some(revision) { Ok(View(session)) } else { Err(StoreError::Fenced) }
    }
}

impl View {
    /// A page of the journal's rows after this id that are at least so old: each with its id, the size of its entries,
    /// and its list of users.
    pub async fn list_journal(
        &mut self,
        after: u64,
        age: Duration,
    ) -> Result<Vec<(u64, usize, Option<Vec<u8>>)>, Unavailable> {
        // A row from the future counts as old, so that a step of the clock keeps none.
        let select = format!(
            "SELECT id, LENGTH(entries), users FROM cartback_journal WHERE id > {after} \
             AND ABS(TIMESTAMPDIFF(MICROSECOND, appended_at, UTC_TIMESTAMP(6))) >= {} ORDER BY id LIMIT {ROWS_PER_LIST}",
            age.as_micros()
        );
        self.0.send(&[sql::query("list_journal", select)]).await?.next()
    }

    /// The entries of these rows.
    pub async fn read_journal(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Unavailable> {
        let rows = sql::rows_of("cartback_journal", "id", &sql::numbers(ids));
        self.0.send(&[sql::query("read_journal", format!("SELECT entries {rows}"))]).await?.next()
    }

    /// Of those carts that have a row or a tombstone.
    pub async fn stored_carts(&mut self, users: &[&UserId]) -> Result<StoredCarts, Unavailable> {
        let mut stored = StoredCarts::with_capacity(users.len());
        for users in users.chunks(USERS_PER_READ) {
            let mut rows = self.0.send(&[stored::select_rows("stamps", users, "")]).await?;
            stored.extend(rows.next_stored_rows(RowState::Unlocked)?);
            let rowless = stored::without_row(users, &stored);
            if !rowless.is_empty() {
                self.0.send(&[stored::select_tombstones(&rowless)]).await?.add_tombstones(&rowless, &mut stored)?;
            }
        }
        Ok(stored)
    }

    pub async fn load_without_lines(&mut self, users: &[&UserId]) -> Result<HashMap<UserId, Loaded>, Unavailable> {
        if users.is_empty() {
            return Ok(HashMap::new());
        }
        self.0.send(&select_without_lines(users)).await?.next_without_lines(users)
    }

    pub async fn close(self) -> Result<(), Unavailable> {
        self.0.finish(&[sql::change("end_snapshot", "ROLLBACK"), hang_up_after("DEFAULT")]).await?;
        Ok(())
    }
}
