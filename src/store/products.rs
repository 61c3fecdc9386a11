//! What a product change reads: the carts that have a product, and the lines that are being paid for.
//!
//! It walks the lines by their primary key. An index on `product_id` would be paid for by every flush.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{Stream, stream};

use super::sql::{self, Literal};
use super::steps::{CARTS, Step};
use super::stored::{self, RowState};
use super::{Store, lines};
use crate::cart::{BeingPaid, Replacements, Timestamp, UserId};
use crate::outage::Unavailable;

const CARTS_PER_STEP: usize = 5000;
/// For how long an open checkout without a hold is taken to be a payment under way.
const PAYING_TIME: Duration = Duration::from_secs(86_400);

impl Store {
    /// Between them, they have every user id.
    pub fn steps_of_carts(&self) -> impl Stream<Item = Result<Step, Unavailable>> {
        stream::try_unfold(Some(String::new()), move |after| async move {
            let Some(after) = after else { return Ok(None) };
            let step = self.step(CARTS, "", &after, CARTS_PER_STEP).await?;
            let next = step.last.clone();
            Ok(Some((step, next)))
        })
    }

    /// The users in the step who have an old product.
    pub async fn users_with_products(
        &self,
        replacements: &Replacements,
        active_since: Option<Timestamp>,
        step: &Step,
    ) -> Result<Vec<UserId>, Unavailable> {
        let in_step = step.has("user_id");
        let is_old = format!("product_id IN ({})", sql::list(replacements.old_products()));
        let old_lines_in = |table| format!("FROM {table} AS item FORCE INDEX (PRIMARY) WHERE {is_old}");
        // One statement reads both tables at one moment, so a line that moves between them is in one.
        let old_lines = ["cartback_items", "cartback_list_items"].map(old_lines_in);
        let select = match active_since {
            None => old_lines.map(|lines| format!("SELECT user_id {lines} AND {in_step}")).join(" UNION "),
            Some(since) => format!(
                "SELECT user_id FROM cartback_carts AS cart FORCE INDEX (PRIMARY) \
                 WHERE updated_at >= {} AND {in_step} AND {} > 0",
                Literal(since),
                old_lines.map(|lines| format!("(SELECT COUNT(*) {lines} AND item.user_id = cart.user_id)")).join(" + "),
            ),
        };
        let users: Vec<String> = self.read(vec![sql::query("find_products", select)]).await?.next()?;
        Ok(users.into_iter().map(UserId::stored).collect())
    }

    /// For each user. `None` if the lines of one of the user's checkouts are damaged.
    pub async fn being_paid(&self, users: &[&UserId], now: Timestamp) -> Result<Vec<Option<BeingPaid>>, Unavailable> {
        let checkouts = "cartback_checkouts AS checkout FORCE INDEX (by_owner)";
        let paying = format!(
            "WHERE owner IN ({}) AND status = 'open' AND (held_until > {} OR COALESCE(returned_at, created_at) > {})",
            sql::list(users.iter().copied()),
            Literal(now),
            Literal(now.minus(PAYING_TIME)),
        );
        let select_lines = format!(
            "SELECT item.checkout_id, {} FROM {checkouts} STRAIGHT_JOIN cartback_checkout_items AS item \
             FORCE INDEX (PRIMARY) ON item.checkout_id = checkout.checkout_id {paying} ORDER BY item.added_at",
            lines::selected_columns("NULL"),
        );
        // The counts come first, so that the checkouts are no older than they are.
        let queries = vec![
            stored::select_rows("decisions", users, ""),
            stored::select_tombstones(users),
            sql::query("paying_checkouts", format!("SELECT owner, checkout_id FROM {checkouts} {paying}")),
            sql::query("paying_lines", select_lines),
        ];
        let mut results = self.read(queries).await?;
        let mut carts = results.next_stored_rows(RowState::Unlocked)?;
        results.add_tombstones(users, &mut carts)?;
        let owners: Vec<(String, String)> = results.next()?;
        let mut lines = results.next_lines()?;

        let mut by_owner: HashMap<String, Vec<_>> = HashMap::new();
        for (owner, checkout) in owners {
            by_owner.entry(owner).or_default().extend(lines.remove(&checkout));
        }
        let of_user = |&user: &&UserId| {
            let checkouts = by_owner.remove(user.as_ref()).into_iter().flatten().collect::<Option<_>>()?;
            Some(BeingPaid { decisions: carts.get(user).map_or(0, |cart| cart.decisions), checkouts })
        };
        Ok(users.iter().map(of_user).collect())
    }
}
