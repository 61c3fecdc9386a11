//! Checkout rows. They are written only by a transaction that holds their cart's row.

use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use super::session::{BEGIN, BEGIN_SNAPSHOT, unreadable};
use super::sql::{self, LINE_COLUMNS, Literal};
use super::{Store, StoreError};
use crate::batcher::take_until_full;
use crate::cart::{
    self, Checkout, CheckoutId, CheckoutStatus, KeyedRequest, Markers, OrderId, Timestamp, UserId, Version,
};
use crate::outage::Unavailable;

/// A page takes no more checkouts once they have this many lines.
const LINES_PER_PAGE: usize = 5000;

pub enum Opened {
    Created,
    /// This cart version or this key already has a checkout.
    Existing(CheckoutId),
    /// The cart was ordered, merged away or erased after the snapshot was taken.
    Outdated,
}

type CheckoutRow = (String, Version, String, Option<String>, u64, Option<u64>, u64, usize);

impl Store {
    /// Records a checkout, if the stored cart is still at its order count.
    pub async fn open_checkout(&self, checkout: &Checkout, key: Option<&KeyedRequest>) -> Result<Opened, StoreError> {
        let (user, version) = (Literal(&checkout.user_id), checkout.cart_version);
        let mut reads = vec![
            format!("SELECT orders FROM cartback_carts WHERE user_id = {user} FOR UPDATE"),
            format!("SELECT checkout_id FROM cartback_checkouts WHERE user_id = {user} AND cart_version = {version}"),
        ];
        reads.extend(key.map(|key| select_by_key(&checkout.user_id, key)));
        let mut session = self.session().await?;
        let mut results = session.begin(&BEGIN, &reads).await?;
        let orders = results.next::<u64>()?.pop();
        let same_version = results.next::<String>()?.pop().map(CheckoutId::stored);
        let same_key = results.next::<String>()?.pop().map(CheckoutId::stored);

        let remember_key = |id: &CheckoutId| {
            key.map(|key| {
                let (key, id) = (Literal(key), Literal(id));
                format!(
                    "INSERT INTO cartback_checkout_keys (user_id, key_digest, checkout_id) VALUES ({user},{key},{id})"
                )
            })
        };
        let (writes, opened) = match (same_key, same_version) {
            (Some(id), _) => (vec![], Opened::Existing(id)),
            _ if orders != Some(checkout.orders) => (vec![], Opened::Outdated),
            (_, Some(id)) => (remember_key(&id).into_iter().collect(), Opened::Existing(id)),
            _ => (insert(checkout).chain(remember_key(&checkout.checkout_id)).collect(), Opened::Created),
        };
        session.commit(writes).await?;
        Ok(opened)
    }

    pub async fn checkout_with_key(
        &self,
        user: &UserId,
        key: &KeyedRequest,
    ) -> Result<Option<CheckoutId>, Unavailable> {
        let mut results = self.session().await?.finish(&[select_by_key(user, key)]).await?;
        Ok(results.next::<String>()?.pop().map(CheckoutId::stored))
    }

    pub async fn checkout(&self, user: &UserId, id: &CheckoutId) -> Result<Option<Checkout>, Unavailable> {
        Ok(self.select_checkouts(user, &format!("checkout_id = {}", Literal(id)), 1).await?.0.pop())
    }

    /// The newest checkouts of versions below `before`, and whether there are more.
    pub async fn checkouts(
        &self,
        user: &UserId,
        before: Version,
        limit: usize,
    ) -> Result<(Vec<Checkout>, bool), Unavailable> {
        self.select_checkouts(user, &format!("cart_version < {before}"), limit).await
    }

    async fn select_checkouts(
        &self,
        user: &UserId,
        filter: &str,
        limit: usize,
    ) -> Result<(Vec<Checkout>, bool), Unavailable> {
        let select = format!(
            "SELECT checkout_id, cart_version, status, order_id, {}, {}, orders, line_count FROM cartback_checkouts \
             WHERE user_id = {} AND {filter} ORDER BY cart_version DESC LIMIT {}",
            sql::micros("created_at"),
            sql::micros("completed_at"),
            Literal(user),
            limit + 1,
        );
        let mut session = self.session().await?;
        let rows: Vec<CheckoutRow> = session.begin(&BEGIN_SNAPSHOT, &[select]).await?.next()?;
        let found = rows.len();
        let rows = take_until_full(rows.into_iter().take(limit), LINES_PER_PAGE, |row| row.7);
        let ids = sql::list(rows.iter().map(|row| &row.0));
        let select = (found > 0).then(|| sql::select_lines("cartback_checkout_items", "checkout_id", &ids));
        let mut lines = session.commit(select.into_iter().collect()).await?.next_lines()?;

        let more = found > rows.len();
        let checkout = |(id, cart_version, status, order_id, created_at, completed_at, orders, _): CheckoutRow| {
            let lines = lines.remove(&id).unwrap_or_default();
            Ok(Checkout {
                checkout_id: CheckoutId::stored(id),
                user_id: user.clone(),
                cart_version,
                status: CheckoutStatus::deserialize(StrDeserializer::<ValueError>::new(&status))
                    .map_err(|_| unreadable())?,
                total_quantity: cart::total_quantity(&lines),
                lines,
                created_at: Timestamp::from_micros(created_at),
                completed_at: completed_at.map(Timestamp::from_micros),
                order_id: order_id.map(OrderId::stored),
                orders,
            })
        };
        Ok((rows.into_iter().map(checkout).collect::<Result<_, Unavailable>>()?, more))
    }
}

fn select_by_key(user: &UserId, key: &KeyedRequest) -> String {
    let (user, key) = (Literal(user), Literal(key));
    format!("SELECT checkout_id FROM cartback_checkout_keys WHERE user_id = {user} AND key_digest = {key}")
}

fn insert(checkout: &Checkout) -> impl Iterator<Item = String> {
    let row = format!(
        "INSERT INTO cartback_checkouts (checkout_id, user_id, cart_version, status, created_at, orders, line_count) \
         VALUES ({},{},{},'open',{},{},{})",
        Literal(&checkout.checkout_id),
        Literal(&checkout.user_id),
        checkout.cart_version,
        Literal(checkout.created_at),
        checkout.orders,
        checkout.lines.len(),
    );
    let head = format!("INSERT INTO cartback_checkout_items (checkout_id, {LINE_COLUMNS}) VALUES");
    let lines = checkout.lines.iter().map(|line| sql::line_values(&checkout.checkout_id, line));
    std::iter::once(row).chain(sql::multi_row(&head, ",", "", lines))
}

/// What the flush that raises a cart's order count does to its checkouts.
pub fn close_open(user: &UserId, markers: &Markers, stored_orders: u64) -> Vec<String> {
    if markers.erased > Some(stored_orders) {
        return vec![delete_all(&Literal(user).to_string())];
    }
    let update = "UPDATE cartback_checkouts FORCE INDEX (by_cart) SET";
    let open = format!("WHERE user_id = {} AND status = 'open'", Literal(user));
    let complete = markers.winner.as_ref().map(|winner| {
        let (order, id) = (Literal(&winner.order_id), Literal(&winner.checkout_id));
        let at = Literal(Timestamp::from_micros(winner.completed_at_micros));
        format!("{update} status = 'completed', order_id = {order}, completed_at = {at} {open} AND checkout_id = {id}")
    });
    complete.into_iter().chain([format!("{update} status = 'superseded' {open}")]).collect()
}

/// Their lines and keys go with them.
pub fn delete_all(users: &str) -> String {
    format!("DELETE cartback_checkouts FROM cartback_checkouts FORCE INDEX (by_cart) WHERE user_id IN ({users})")
}
