//! Finds and deletes the checkouts that were opened before some time.

use crate::cart::{CheckoutId, Timestamp, UserId};
use crate::outage::Unavailable;
use crate::store::sql::{self, Literal};
use crate::store::steps::CHECKOUTS;
use crate::store::stored::{self, RowState};
use crate::store::{Store, StoreError};

const CHECKOUTS_PER_STEP: usize = 2000;

pub struct Retention {
    pub opened_before: Timestamp,
    pub now: Timestamp,
    /// Of the user whose cart has the checkout now.
    pub prefix: String,
}

#[derive(Clone)]
pub struct OldCheckout {
    id: CheckoutId,
    owner: UserId,
    pub line_count: usize,
    pub is_held: bool,
}

impl Retention {
    fn is_held(&self) -> String {
        format!("(status = 'open' AND held_until IS NOT NULL AND held_until > {})", Literal(self.now))
    }
}

impl Store {
    /// One step of a walk: the old checkouts in it, and where the next step starts.
    pub async fn old_checkouts(
        &self,
        retention: &Retention,
        after: &str,
    ) -> Result<(Vec<OldCheckout>, Option<String>), Unavailable> {
        let step = self.step(CHECKOUTS, "", after, CHECKOUTS_PER_STEP).await?;
        let select = format!(
            "SELECT checkout_id, owner, line_count, {} FROM cartback_checkouts FORCE INDEX (PRIMARY) \
             WHERE {} AND created_at < {} AND {}",
            retention.is_held(),
            step.has("checkout_id"),
            Literal(retention.opened_before),
            sql::starts_with("owner", &retention.prefix),
        );
        let rows: Vec<(String, String, usize, bool)> =
            self.read(vec![sql::query("old_checkouts", select)]).await?.next()?;
        let checkout = |(id, owner, line_count, is_held)| OldCheckout {
            id: CheckoutId::stored(id),
            owner: UserId::stored(owner),
            line_count,
            is_held,
        };
        Ok((rows.into_iter().map(checkout).collect(), step.last))
    }

    /// Deletes those that still have no hold. Returns how many, and the ones whose cart's row is someone else's.
    ///
    /// It holds the carts' rows, so that no decision can have read a checkout and have yet to complete or hold it.
    pub async fn delete_old_checkouts(
        &self,
        checkouts: &[OldCheckout],
        retention: &Retention,
    ) -> Result<(u64, Vec<OldCheckout>), StoreError> {
        let owners: Vec<_> = checkouts.iter().map(|checkout| &checkout.owner).collect();
        let lock = stored::select_rows("lock_owners", &owners, "FOR UPDATE SKIP LOCKED");
        let mut session = self.session().await?;
        let mut results = session.begin(vec![lock, stored::select_rows("owners", &owners, "")]).await?;
        let locked = results.next_stored_rows(RowState::Locked)?;
        let present = results.next_stored_rows(RowState::Unlocked)?;
        let is_busy = |owner| present.contains_key(owner) && !locked.contains_key(owner);
        let (busy, free): (Vec<_>, Vec<_>) = checkouts.iter().partition(|checkout| is_busy(&checkout.owner));

        let delete = format!(
            "DELETE cartback_checkouts {} AND owner IN ({}) AND NOT {}",
            sql::rows_of("cartback_checkouts", "checkout_id", &sql::list(free.iter().map(|checkout| &checkout.id))),
            sql::list(free.iter().map(|checkout| &checkout.owner)),
            retention.is_held(),
        );
        let mut results =
            session.commit(vec![sql::change("delete_old_checkouts", delete), sql::changed_rows()]).await?;
        Ok((results.next_row()?.unwrap_or_default(), busy.into_iter().cloned().collect()))
    }
}
