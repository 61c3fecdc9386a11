//! The transaction in which a decision is made: it locks the cart's row, reads what the decision needs, and then
//! commits the cart together with its checkouts.

use std::time::Duration;

use super::read::{count_holds_after_merge, select_rows as select_checkouts};
use super::write::CheckoutChange;
use crate::cart::{Cart, Checkout, CheckoutId, Event, Hold, KeyedRequest, Timestamp, UserId};
use crate::store::results::Results;
use crate::store::save_plan::{Found, SavePlan};
use crate::store::session::Session;
use crate::store::sql::{self, Literal, Nullable, Statement};
use crate::store::stored::{self, RowState};
use crate::store::{Store, StoreError, Unsaved, fence, lines};

pub struct LockedCart {
    session: Session,
    user: UserId,
    found: Found,
}

/// What opening a checkout has to know.
pub struct Opening {
    /// The checkout that the request's key already has, and the request that it was used for.
    pub same_key: Option<(CheckoutId, String)>,
    /// The open checkout of the same version and the same body.
    pub same_request: Option<CheckoutId>,
    pub holds: Vec<Hold>,
    /// The cart's row shows no activity within the last second.
    pub is_idle: bool,
}

impl Store {
    /// Finds what [`Store::holds_after_merge`] does.
    pub async fn lock_for_adopting(
        &self,
        user: &UserId,
        guest: &UserId,
        now: Timestamp,
    ) -> Result<(LockedCart, usize), StoreError> {
        let (locked, mut results) =
            self.lock_cart_and_read(user, vec![count_holds_after_merge(user, guest, now)]).await?;
        Ok((locked, results.next_row()?.unwrap_or_default()))
    }

    pub async fn lock_for_opening(
        &self,
        cart: &Cart,
        request_digest: &str,
        key: Option<&KeyedRequest>,
        now: Timestamp,
    ) -> Result<(LockedCart, Opening), StoreError> {
        let user = Literal(&cart.user_id);
        let checkouts = "cartback_checkouts AS checkout FORCE INDEX (by_owner)";
        let open = format!("WHERE owner = {user} AND status = 'open'");
        let a_moment_ago = Literal(now.minus(Duration::from_secs(1)));
        let is_idle = format!("SELECT updated_at < {a_moment_ago} FROM cartback_carts WHERE user_id = {user}");
        let same_request = format!(
            "SELECT checkout_id FROM {checkouts} {open} AND user_id = {user} AND cart_version = {} \
             AND request_digest = {}",
            cart.version,
            Literal(request_digest),
        );
        let holds = format!(
            "SELECT item.checkout_id, {} FROM {checkouts} STRAIGHT_JOIN cartback_checkout_items AS item \
             FORCE INDEX (PRIMARY) ON item.checkout_id = checkout.checkout_id {open} AND held_until > {}",
            lines::selected_columns("NULL"),
            Literal(now),
        );
        let same_key = format!(
            "SELECT checkout_id, key_digest FROM cartback_checkout_keys WHERE user_id = {user} AND key_digest LIKE {}",
            Nullable(key.map(|key| format!("{}%", key.key_digits())).as_deref()),
        );
        let queries = vec![
            sql::query("is_idle", is_idle),
            sql::query("same_request", same_request),
            sql::query("holds", holds),
            sql::query("same_key", same_key),
        ];
        let (locked, mut results) = self.lock_cart_and_read(&cart.user_id, queries).await?;

        let is_idle = results.next_row()?.unwrap_or_default();
        let same_request = results.next_row::<String>()?.map(CheckoutId::stored);
        let holds = results.next_whole_lines()?.into_iter();
        let holds = holds.map(|(id, lines)| Hold { checkout_id: CheckoutId::stored(id), lines }).collect();
        let same_key = results.next_row::<(String, String)>()?.map(|(id, request)| (CheckoutId::stored(id), request));
        Ok((locked, Opening { same_key, same_request, holds, is_idle }))
    }

    /// Finds the checkout again, without its lines, unless it has since been deleted or has moved to another cart.
    pub async fn lock_for_closing(&self, checkout: &Checkout) -> Result<(LockedCart, Option<Checkout>), StoreError> {
        let id = Literal(&checkout.checkout_id);
        let from = format!("cartback_checkouts WHERE checkout_id = {id} AND owner = {}", Literal(checkout.owner()));
        let (locked, mut results) = self.lock_cart_and_read(checkout.owner(), vec![select_checkouts(&from)]).await?;
        Ok((locked, results.next_checkouts()?.pop().map(|row| row.checkout)))
    }

    /// It does not wait for the row: a connection that waits is one that other users' checkouts lack.
    async fn lock_cart_and_read(
        &self,
        user: &UserId,
        queries: Vec<Statement>,
    ) -> Result<(LockedCart, Results), StoreError> {
        let lock = stored::select_rows("lock_cart", &[user], "FOR UPDATE NOWAIT");
        let mut statements = vec![lock, stored::select_tombstones(&[user]), lines::of_carts(&[user])];
        statements.extend(queries);
        let mut session = self.session().await?;
        let mut results = session.begin(statements).await?;
        let mut carts = results.next_stored_rows(RowState::Locked)?;
        results.add_tombstones(&[user], &mut carts)?;
        let found = Found::new(carts, results.next_lines()?);
        Ok((LockedCart { session, user: user.clone(), found }, results))
    }
}

impl LockedCart {
    /// How many decisions about the cart's checkouts their rows show.
    pub fn decisions(&self) -> u64 {
        self.found.carts.get(&self.user).map_or(0, |row| row.decisions)
    }

    /// Stores the cart, the changes and their event together, if the fence is at this revision.
    pub async fn commit(
        mut self,
        cart: Unsaved<'_>,
        changes: &[CheckoutChange],
        event: Option<Event<'_>>,
        revision: u64,
    ) -> Result<(), StoreError> {
        self.session.read_changed_lists(&[cart], &mut self.found).await?;
        let mut plan = SavePlan::compare(&[cart], &self.found);
        plan.verdicts[0].clone()?;
        if let Some(event) = event {
            plan.events.add(&self.user, &event);
        }
        let statements = changes.iter().flat_map(|change| change.statements(&self.user)).collect();
        self.session.commit_plan(plan, statements, revision).await.map(drop)
    }

    /// Changes nothing, and fails as a commit would if the fence has left this revision.
    pub async fn unlock(self, revision: u64) -> Result<(), StoreError> {
        self.session.commit(vec![fence::check(revision)]).await.map(drop)
    }
}
