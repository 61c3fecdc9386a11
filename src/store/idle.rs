//! Finds carts that have been idle for a while, for the abandoned list and for purge.
//!
//! It walks the primary key in bounded steps. An index on `updated_at` would be rewritten by every flush, for the
//! sake of two rare jobs.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::Store;
use super::sql::{self, Literal};
use super::steps::CARTS;
use super::stored::STAMP;
use crate::cart::{Cart, Line, Metadata, ProductId, Stamp, Timestamp, UserId, Version};
use crate::outage::Unavailable;

/// How many rows one step looks at.
const STEP: usize = 10_000;

/// A hold is activity for as long as it lasts.
const LAST_ACTIVE: &str = "IF(decisions = 0, updated_at, GREATEST(updated_at, COALESCE((\
    SELECT MAX(held_until) FROM cartback_checkouts FORCE INDEX (by_owner) WHERE owner = cart.user_id AND status = 'open'\
    ), updated_at)))";
const CHECKOUT_LINES: &str = "IF(decisions = 0, 0, (\
    SELECT COALESCE(SUM(line_count), 0) FROM cartback_checkouts FORCE INDEX (by_owner) WHERE owner = cart.user_id))";
const LAST_ORDER: &str = "IF(decisions = 0, NULL, (\
    SELECT MAX(completed_at) FROM cartback_checkouts FORCE INDEX (by_owner) \
    WHERE owner = cart.user_id AND status = 'completed'))";

#[derive(Serialize, ToSchema)]
pub struct IdleCart {
    pub user_id: UserId,
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    pub version: Version,
    pub updated_at: Timestamp,
    pub line_count: u32,
    pub total_quantity: u64,
    /// When the user, or a guest who was merged in, last completed a checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub last_order_at: Option<Timestamp>,
    /// With `include=items`.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    #[schema(required = false)]
    pub metadata: Metadata,
    /// With `include=items`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub items: Option<Vec<Line>>,
    #[serde(skip)]
    pub stamp: Stamp,
    /// The lines of all its checkouts.
    #[serde(skip)]
    pub checkout_lines: usize,
    #[serde(skip)]
    pub listed_lines: usize,
}

pub struct IdleFilter {
    pub idle_for: Duration,
    pub idle_at_most: Option<Duration>,
    pub prefix: String,
    pub product_id: Option<ProductId>,
    pub include_empty: bool,
    /// Also the users who have lists.
    pub with_lists: bool,
}

pub struct IdlePage {
    pub carts: Vec<IdleCart>,
    /// Where the next step starts; `None` at the end of the table.
    pub next: Option<UserId>,
}

impl IdleCart {
    /// What the row will show once it has this later state of the cart. `None` if the filter will then leave it out.
    pub fn caught_up_with(self, cart: &Cart, filter: &IdleFilter) -> Option<Self> {
        (cart.active_at == self.updated_at && filter.allows_content_of(cart)).then(|| Self {
            version: cart.version,
            line_count: cart.lines.len() as u32,
            total_quantity: cart.total_quantity,
            metadata: cart.metadata.clone(),
            items: Some(cart.lines.clone()),
            stamp: cart.stamp,
            listed_lines: cart.lists.line_count(),
            ..self
        })
    }
}

impl IdleFilter {
    /// What `conditions` asks of a cart's lines, for one that the tables do not have yet.
    fn allows_content_of(&self, cart: &Cart) -> bool {
        let has = |product: &ProductId| cart.lines.iter().any(|line| line.product_id == *product);
        (self.include_empty || !cart.lines.is_empty())
            && (self.with_lists || cart.lists.is_empty())
            && self.product_id.as_ref().is_none_or(has)
    }

    fn conditions(&self, now: Timestamp) -> String {
        let idle_since = Literal(now.minus(self.idle_for));
        let mut conditions = format!("updated_at <= {idle_since} AND {LAST_ACTIVE} <= {idle_since}");
        if let Some(idle_at_most) = self.idle_at_most {
            conditions += &format!(" AND {LAST_ACTIVE} > {}", Literal(now.minus(idle_at_most)));
        }
        if !self.include_empty {
            conditions += " AND stored_lines > 0";
        }
        if !self.with_lists {
            conditions += " AND listed_lines = 0";
        }
        if let Some(product) = &self.product_id {
            // A count, because the optimizer might turn EXISTS into a scan of every line.
            conditions += &format!(
                " AND (SELECT COUNT(*) FROM cartback_items AS item FORCE INDEX (PRIMARY) \
                 WHERE item.user_id = cart.user_id AND product_id = {}) > 0",
                Literal(product)
            );
        }
        conditions
    }
}

impl Store {
    /// One step of a walk in the order of user ids. It may find fewer than `limit`, and still not be the last.
    pub async fn idle_carts(
        &self,
        filter: &IdleFilter,
        now: Timestamp,
        after: Option<&UserId>,
        limit: usize,
    ) -> Result<IdlePage, Unavailable> {
        let step = self.step(CARTS, &filter.prefix, after.map_or("", UserId::as_ref), STEP).await?;
        let range = format!(
            "FROM cartback_carts AS cart FORCE INDEX (PRIMARY) WHERE {} AND {}",
            sql::starts_with("user_id", &filter.prefix),
            step.has("user_id"),
        );
        let select = format!(
            "SELECT user_id, version, {}, stored_lines, total_quantity, {STAMP}, {CHECKOUT_LINES}, listed_lines, {} \
             {range} AND {} ORDER BY user_id LIMIT {limit}",
            sql::micros("updated_at"),
            sql::micros(LAST_ORDER),
            filter.conditions(now),
        );
        let mut carts = Vec::new();
        for (
            user,
            version,
            updated_at,
            line_count,
            total_quantity,
            stamp,
            checkout_lines,
            listed_lines,
            last_order_at,
        ) in self.read(vec![sql::query("idle_carts", select)]).await?.next()?
        {
            carts.push(IdleCart {
                user_id: UserId::stored(String::as_str(&user)),
                version,
                updated_at: Timestamp::from_micros(updated_at),
                line_count,
                total_quantity,
                last_order_at: Option::map(last_order_at, Timestamp::from_micros),
                metadata: Metadata::default(),
                items: None,
                stamp,
                checkout_lines,
                listed_lines,
            });
        }
        let next = carts.get(limit - 1).map(|last| last.user_id.clone()).or(step.last.map(UserId::stored));
        Ok(IdlePage { carts, next })
    }
}
