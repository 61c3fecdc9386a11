//! Carts that have not changed for a while: listing them, and deleting them.
//!
//! Both walk the primary key in bounded steps. An index on `updated_at` would be rewritten by
//! every flush, for the sake of two rare jobs.

use std::collections::HashMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::session::BEGIN;
use super::sql::{self, Literal};
use super::{Store, StoreError, checkouts};
use crate::cart::{Timestamp, UserId, Version};
use crate::outage::Unavailable;

/// How many rows one step looks at.
const STEP: usize = 10_000;

#[derive(Serialize, ToSchema)]
pub struct IdleCart {
    pub user_id: UserId,
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    pub version: Version,
    pub updated_at: Timestamp,
    pub line_count: u32,
    pub total_quantity: u64,
}

pub struct IdleFilter<'a> {
    pub unchanged_since: Timestamp,
    pub prefix: &'a str,
    pub include_empty: bool,
}

pub struct IdlePage {
    pub carts: Vec<IdleCart>,
    /// Where the next step starts; `None` at the end of the table.
    pub next: Option<UserId>,
}

impl Store {
    /// One step of a walk in the order of user ids. It may find fewer than `limit`, and still not be the last.
    pub async fn idle_carts(
        &self,
        filter: &IdleFilter<'_>,
        after: Option<&UserId>,
        limit: usize,
    ) -> Result<IdlePage, Unavailable> {
        let pattern = filter.prefix.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%";
        let mut range = format!("FROM cartback_carts WHERE user_id LIKE {} ESCAPE '!'", Literal(&pattern));
        if let Some(after) = after {
            range += &format!(" AND user_id > {}", Literal(after));
        }
        let last_of_step = format!("SELECT user_id {range} ORDER BY user_id LIMIT 1 OFFSET {}", STEP - 1);
        let mut session = self.session().await?;
        let last_of_step = session.query(&last_of_step).await?.next::<String>()?.pop().map(UserId::stored);
        if let Some(last) = &last_of_step {
            range += &format!(" AND user_id <= {}", Literal(last));
        }
        let select = format!(
            "SELECT user_id, version, {}, line_count, total_quantity {range} \
             AND updated_at <= {} AND line_count >= {} ORDER BY user_id LIMIT {limit}",
            sql::micros("updated_at"),
            Literal(filter.unchanged_since),
            u8::from(!filter.include_empty),
        );
        let cart = |(user, version, updated_at, line_count, total_quantity): (String, _, _, _, _)| IdleCart {
            user_id: UserId::stored(user),
            version,
            updated_at: Timestamp::from_micros(updated_at),
            line_count,
            total_quantity,
        };
        let carts: Vec<_> = session.finish(&[select]).await?.next()?.into_iter().map(cart).collect();
        let next = carts.get(limit - 1).map(|last| last.user_id.clone()).or(last_of_step);
        Ok(IdlePage { carts, next })
    }

    /// Deletes those of the carts that are still at their version, with their checkouts.
    pub async fn delete_unchanged(&self, carts: &[&IdleCart]) -> Result<usize, StoreError> {
        let rows = sql::rows_of("cartback_carts", "user_id", &sql::list(carts.iter().map(|cart| &cart.user_id)));
        let select = format!("SELECT user_id, version {rows} FOR UPDATE SKIP LOCKED");
        let mut session = self.session().await?;
        let stored: HashMap<String, Version> = session.begin(&BEGIN, &[select]).await?.next()?.into_iter().collect();
        let unchanged = carts.iter().filter(|cart| stored.get(cart.user_id.as_ref()) == Some(&cart.version));
        let users: Vec<_> = unchanged.map(|cart| &cart.user_id).collect();

        let listed = sql::list(users.iter().copied());
        let delete = |table| format!("DELETE {table} {}", sql::rows_of(table, "user_id", &listed));
        let deletes = vec![checkouts::delete_all(&listed), delete("cartback_items"), delete("cartback_carts")];
        session.commit(if users.is_empty() { vec![] } else { deletes }).await?;
        Ok(users.len())
    }
}
