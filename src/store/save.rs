//! The one transaction that stores carts: lock their rows and read their lines, compare, and write what differs.
//!
//! Comparing with MySQL needs no record of removed lines, and skips changes that cancelled out.

use super::save_plan::{Found, SavePlan, Unsaved, Verdicts};
use super::session::Session;
use super::sql::Statement;
use super::stored::{self, RowState};
use super::{Store, StoreError, fence, lines};
use crate::metrics::METRICS;

impl Store {
    /// Stores all of these carts that can be stored, or fails and stores none. Users must differ.
    /// `revision` is that of a fence which names each cart's generation.
    pub async fn save(&self, carts: &[Unsaved<'_>], revision: u64) -> Result<Verdicts, StoreError> {
        let mut session = self.session().await?;
        let found = session.lock_and_read(carts).await?;
        session.commit_plan(SavePlan::compare(carts, &found), Vec::new(), revision).await
    }
}

impl Session {
    /// Does not wait for a row that someone else holds.
    async fn lock_and_read(&mut self, carts: &[Unsaved<'_>]) -> Result<Found, StoreError> {
        let users: Vec<_> = carts.iter().map(|unsaved| &unsaved.cart.user_id).collect();
        let with_lines = carts.iter().filter(|unsaved| !unsaved.cart.is_erased());
        let with_lines: Vec<_> = with_lines.map(|unsaved| &unsaved.cart.user_id).collect();
        let lock = stored::select_rows("lock_rows", &users, "FOR UPDATE SKIP LOCKED");
        let mut results = self.begin(vec![lock, lines::of_carts(&with_lines)]).await?;
        let mut found = Found::new(results.next_stored_rows(RowState::Locked)?, results.next_lines()?);
        self.read_changed_lists(carts, &mut found).await?;

        // A row that we did not get is either absent or someone else's for the moment.
        let missed = stored::without_row(&users, &found.carts);
        if !missed.is_empty() {
            let queries = [stored::select_rows("missed_rows", &missed, ""), stored::select_tombstones(&missed)];
            let mut results = self.send(&queries).await?;
            found.carts.extend(results.next_stored_rows(RowState::Unlocked)?);
            results.add_tombstones(&missed, &mut found.carts)?;
        }
        Ok(found)
    }

    /// Commits the plan and `more` statements, if the fence is still at this revision.
    pub(super) async fn commit_plan(
        self,
        plan: SavePlan<'_>,
        more: Vec<Statement>,
        revision: u64,
    ) -> Result<Verdicts, StoreError> {
        let mut statements = plan.statements();
        statements.extend(more);
        statements.push(fence::check(revision));
        self.commit(statements).await?;
        METRICS.rows_written.inc_by(plan.rows() as u64);
        Ok(plan.verdicts)
    }
}
