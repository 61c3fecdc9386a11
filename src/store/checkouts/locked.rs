//! The transaction in which a decision is made: it locks the cart's row, reads what the decision needs, and then
//! commits the cart together with its checkouts.

use std::time::Duration;

use super::read::select_rows as select_checkouts;
use super::write::CheckoutChange;
use crate::cart::{Cart, Checkout, CheckoutId, Hold, KeyedRequest, Timestamp, UserId};
use crate::fence::Load;
use crate::store::save::select_rows as select_carts;
use crate::store::save_plan::{SavePlan, StoredCarts};
use crate::store::session::{Results, Session};
use crate::store::sql::Literal;
use crate::store::{Store, StoreError, Verdict, fence, lines};

pub struct LockedCart {
    session: Session,
    user: UserId,
    stored: StoredCarts,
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
    pub async fn lock_cart(&self, user: &UserId) -> Result<(LockedCart, ()), StoreError> {
        Ok((self.lock_cart_and_read(user, Vec::new()).await?.0, ()))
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
        let mut queries = vec![
            format!("SELECT updated_at < {a_moment_ago} FROM cartback_carts WHERE user_id = {user}"),
            format!(
                "SELECT checkout_id FROM {checkouts} {open} AND user_id = {user} AND cart_version = {} \
                 AND request_digest = {}",
                cart.version,
                Literal(request_digest),
            ),
            format!(
                "SELECT item.checkout_id, {} FROM {checkouts} STRAIGHT_JOIN cartback_checkout_items AS item \
                 FORCE INDEX (PRIMARY) ON item.checkout_id = checkout.checkout_id {open} AND held_until > {}",
                lines::selected_columns().replace("metadata", "NULL"),
                Literal(now),
            ),
        ];
        queries.extend(key.map(|key| {
            let same_key =
                format!("user_id = {user} AND key_digest LIKE {}", Literal(&format!("{}%", key.key_digits())));
            format!("SELECT checkout_id, key_digest FROM cartback_checkout_keys WHERE {same_key}")
        }));
        let (locked, mut results) = self.lock_cart_and_read(&cart.user_id, queries).await?;

        let is_idle = results.next_row()?.unwrap_or_default();
        let same_request = results.next_row::<String>()?.map(CheckoutId::stored);
        let holds = results.next_lines()?.into_iter();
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

    async fn lock_cart_and_read(
        &self,
        user: &UserId,
        queries: Vec<String>,
    ) -> Result<(LockedCart, Results), StoreError> {
        let listed = Literal(user).to_string();
        let mut statements = vec![format!("{} FOR UPDATE", select_carts(&listed)), lines::of_carts(&listed)];
        statements.extend(queries);
        let mut session = self.session().await?;
        let mut results = session.begin(statements).await?;
        let stored = results.next_locked_carts()?;
        Ok((LockedCart { session, user: user.clone(), stored }, results))
    }
}

impl LockedCart {
    /// How many decisions about the cart's checkouts their rows show.
    pub fn decisions(&self) -> u64 {
        self.stored.rows.get(self.user.as_ref()).map_or(0, |row| row.decisions)
    }

    /// Stores the cart and the changes together, or neither if the cart is beaten.
    pub async fn commit(
        self,
        cart: &Cart,
        load: Load,
        revision: u64,
        changes: &[CheckoutChange],
    ) -> Result<Verdict, StoreError> {
        let plan = SavePlan::compare(&[(cart, load)], &self.stored, revision);
        let changes = if plan.verdicts == [Verdict::Beaten] { &[] } else { changes };
        let statements = changes.iter().flat_map(|change| change.statements(&self.user)).collect();
        Ok(self.session.commit_plan(plan, statements).await?[0])
    }

    /// Changes nothing, and fails as a commit would if the fence has left this revision.
    pub async fn unlock(self, revision: u64) -> Result<(), StoreError> {
        self.session.commit(vec![fence::check_revision(revision)]).await.map(drop)
    }
}
