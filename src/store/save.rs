//! The one transaction that stores carts: lock their rows and read their lines, compare, and write what differs.
//!
//! Comparing with MySQL needs no tombstones, and skips changes that cancelled out.

use super::load::STAMP;
use super::save_plan::{SavePlan, StoredCart, StoredCarts, Verdict};
use super::session::{Results, Session};
use super::{Store, StoreError, fence, lines, sql};
use crate::cart::Cart;
use crate::fence::Load;
use crate::metrics::METRICS;
use crate::outage::Unavailable;

impl Store {
    /// Stores all of these carts that can be stored, or fails and stores none. Users must differ.
    /// `revision` is the fence's, from before the carts were read from Redis.
    pub async fn save(&self, carts: &[(&Cart, Load)], revision: u64) -> Result<Vec<Verdict>, StoreError> {
        let mut session = self.session().await?;
        let stored = session.lock_and_read(carts).await?;
        let plan = SavePlan::compare(carts, &stored, revision);
        session.commit_plan(plan, Vec::new()).await
    }
}

impl Session {
    /// Does not wait for a row that someone else holds.
    async fn lock_and_read(&mut self, carts: &[(&Cart, Load)]) -> Result<StoredCarts, StoreError> {
        let users = || carts.iter().map(|(cart, _)| &cart.user_id);
        let listed = sql::list(users());
        let lock = format!("{} FOR UPDATE SKIP LOCKED", select_rows(&listed));
        let mut stored = self.begin(vec![lock, lines::of_carts(&listed)]).await?.next_locked_carts()?;

        // A row that we did not get is either absent or someone else's for the moment.
        let missed = sql::list(users().filter(|user| !stored.rows.contains_key(user.as_ref())));
        if !missed.is_empty() {
            stored.rows.extend(self.send(&[select_rows(&missed)]).await?.next_rows(false)?);
        }
        Ok(stored)
    }

    /// Commits the plan and `more` statements, if the fence still stands.
    pub(super) async fn commit_plan(self, plan: SavePlan, more: Vec<String>) -> Result<Vec<Verdict>, StoreError> {
        let mut statements = plan.statements();
        statements.extend(more);
        statements.push(fence::check_revision(plan.revision));
        self.commit(statements).await?;
        METRICS.rows_written.inc_by(plan.rows() as u64);
        Ok(plan.verdicts)
    }
}

pub fn select_rows(users: &str) -> String {
    format!("SELECT user_id, {STAMP}, load_token, decisions {}", sql::rows_of("cartback_carts", "user_id", users))
}

impl Results {
    /// The results of a locking [`select_rows`], and then of [`lines::of_carts`].
    pub fn next_locked_carts(&mut self) -> Result<StoredCarts, Unavailable> {
        Ok(StoredCarts { rows: self.next_rows(true)?.collect(), lines: self.next_lines()? })
    }

    fn next_rows(
        &mut self,
        is_locked: bool,
    ) -> Result<impl Iterator<Item = (String, StoredCart)> + use<>, Unavailable> {
        let rows = self.next()?.into_iter();
        Ok(rows.map(move |(user, stamp, token, decisions)| (user, StoredCart { stamp, token, decisions, is_locked })))
    }
}
