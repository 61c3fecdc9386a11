//! Reading checkouts.

use mysql_async::Row;
use mysql_async::prelude::FromValue;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::cart::{self, Checkout, CheckoutId, Metadata, OrderId, Timestamp, UserId};
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::errors::unreadable;
use crate::store::results::Results;
use crate::store::sql::{self, Literal, Statement};
use crate::store::stored::{self, RowState};
use crate::store::{Store, lines};

/// A page takes no more checkouts once they are this large.
const PAGE_BYTES: usize = 1 << 20;
const LARGE_BYTES: usize = 256 << 10;
/// What a line takes besides its text.
const LINE_BYTES: usize = 128;

/// Large checkouts are read one at a time, so that they never take all the connections, or much memory.
static LARGE_READ: Semaphore = Semaphore::const_new(1);

/// A checkout without its lines.
pub struct CheckoutRow {
    pub checkout: Checkout,
    line_count: usize,
    bytes: usize,
}

pub fn select_rows(from: &str) -> Statement {
    let times =
        ["created_at", "held_until", "completed_at"].map(|column| format!("{} AS {column}", sql::micros(column)));
    let select = format!(
        "SELECT checkout_id, user_id, merged_into, cart_version, status, superseded_by, metadata, cart_metadata, \
         order_id, late, line_count, line_bytes, {} FROM {from}",
        times.join(", ")
    );
    sql::query("read_checkouts", select)
}

pub fn count_holds_after_merge(user: &UserId, guest: &UserId, now: Timestamp) -> Statement {
    let select = format!(
        "SELECT IF(SUM(owner = {}) > 0, COUNT(*), 0) FROM cartback_checkouts FORCE INDEX (by_owner) \
         WHERE owner IN ({}) AND status = 'open' AND held_until > {}",
        Literal(guest),
        sql::list([user, guest]),
        Literal(now),
    );
    sql::query("count_holds", select)
}

impl Store {
    /// With `user`, only a checkout that the user opened, or that was merged into the user's cart.
    pub async fn checkout(&self, user: Option<&UserId>, id: &CheckoutId) -> Result<Option<Checkout>, Unavailable> {
        let id = Literal(id);
        let mut from = format!("cartback_checkouts WHERE checkout_id = {id}");
        if let Some(user) = user.map(Literal) {
            let merged =
                format!("SELECT 1 FROM cartback_checkout_merges WHERE user_id = {user} AND checkout_id = {id}");
            from += &format!(" AND (user_id = {user} OR EXISTS ({merged}))");
        }
        let rows = self.read(vec![select_rows(&from)]).await?.next_checkouts()?;
        Ok(self.with_lines(rows).await?.pop())
    }

    /// The user's newest checkouts from before this one, and whether there are more.
    pub async fn checkouts(
        &self,
        user: &UserId,
        before: Option<&CheckoutId>,
        limit: usize,
    ) -> Result<(Vec<Checkout>, bool), Unavailable> {
        // Checkout ids start with their time.
        let older = before.map(|id| format!("AND checkout_id < {}", Literal(id))).unwrap_or_default();
        let newest = format!("ORDER BY checkout_id DESC LIMIT {}", limit + 1);
        let ids_in =
            |table| format!("(SELECT checkout_id FROM {table} WHERE user_id = {} {older} {newest})", Literal(user));
        let from = format!(
            "({} UNION {}) AS ids JOIN cartback_checkouts FORCE INDEX (PRIMARY) USING (checkout_id) {newest}",
            ids_in("cartback_checkouts FORCE INDEX (by_user)"),
            ids_in("cartback_checkout_merges FORCE INDEX (PRIMARY)"),
        );
        let mut rows = self.read(vec![select_rows(&from)]).await?.next_checkouts()?;
        let fitting = runs_of(&rows, PAGE_BYTES, |row| row.bytes).next().map_or(0, <[_]>::len).min(limit);
        let more = rows.len() > fitting;
        rows.truncate(fitting);
        Ok((self.with_lines(rows).await?, more))
    }

    pub async fn owns_checkouts(&self, user: &UserId) -> Result<bool, Unavailable> {
        let select =
            format!("SELECT 1 FROM cartback_checkouts FORCE INDEX (by_owner) WHERE owner = {} LIMIT 1", Literal(user));
        Ok(self.read(vec![sql::query("owns_checkouts", select)]).await?.next_row::<u8>()?.is_some())
    }

    /// How many holds the user would have with the guest's. 0 if the guest brings none.
    pub async fn holds_after_merge(&self, user: &UserId, guest: &UserId, now: Timestamp) -> Result<usize, Unavailable> {
        Ok(self.read(vec![count_holds_after_merge(user, guest, now)]).await?.next_row()?.unwrap_or_default())
    }

    /// How many decisions about the cart's checkouts their rows show.
    pub async fn decisions(&self, user: &UserId) -> Result<u64, Unavailable> {
        let queries = vec![stored::select_rows("decisions", &[user], ""), stored::select_tombstones(&[user])];
        let mut results = self.read(queries).await?;
        let mut stored = results.next_stored_rows(RowState::Unlocked)?;
        results.add_tombstones(&[user], &mut stored)?;
        Ok(stored.get(user).map_or(0, |cart| cart.decisions))
    }

    /// Lines never change, so they need not be read at the same moment as their row. A checkout that has been deleted
    /// in between is left out.
    async fn with_lines(&self, rows: Vec<CheckoutRow>) -> Result<Vec<Checkout>, Unavailable> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let is_large = rows.iter().map(|row| row.bytes).sum::<usize>() > LARGE_BYTES;
        let _permit = if is_large { LARGE_READ.acquire().await.ok() } else { None };
        let ids = sql::list(rows.iter().map(|row| &row.checkout.checkout_id));
        let mut lines = self.read(vec![lines::of_checkouts(&ids)]).await?.next_whole_lines()?;
        let whole = |CheckoutRow { checkout, line_count, .. }| {
            let lines = lines.remove(checkout.checkout_id.as_ref()).filter(|lines| lines.len() == line_count)?;
            Some(Checkout { total_quantity: cart::total_quantity(&lines), lines, ..checkout })
        };
        Ok(rows.into_iter().filter_map(whole).collect())
    }
}

impl Results {
    /// The result of [`select_rows`].
    pub fn next_checkouts(&mut self) -> Result<Vec<CheckoutRow>, Unavailable> {
        self.next()?.into_iter().map(|row| parse(&mut Columns(row)).ok_or_else(unreadable)).collect()
    }
}

fn parse(row: &mut Columns) -> Option<CheckoutRow> {
    let checkout = Checkout {
        checkout_id: CheckoutId::stored(row.take::<String>("checkout_id")?),
        user_id: UserId::stored(row.take::<String>("user_id")?),
        merged_into: row.take::<Option<String>>("merged_into")?.map(UserId::stored),
        cart_version: row.take("cart_version")?,
        status: row.take_name("status")?,
        superseded_by: row.take_name("superseded_by")?,
        total_quantity: 0,
        metadata: Metadata::stored(row.take("metadata")?).ok()?,
        cart_metadata: Metadata::stored(row.take("cart_metadata")?).ok()?,
        lines: Vec::new(),
        created_at: Timestamp::from_micros(row.take("created_at")?),
        held_until: row.take::<Option<u64>>("held_until")?.map(Timestamp::from_micros),
        completed_at: row.take::<Option<u64>>("completed_at")?.map(Timestamp::from_micros),
        order_id: row.take::<Option<String>>("order_id")?.map(OrderId::stored),
        late: row.take("late")?,
    };
    let line_count: usize = row.take("line_count")?;
    let text_bytes = row.take::<usize>("line_bytes")? + checkout.metadata.bytes() + checkout.cart_metadata.bytes();
    Some(CheckoutRow { checkout, line_count, bytes: text_bytes + LINE_BYTES * line_count })
}

struct Columns(Row);

impl Columns {
    fn take<T: FromValue>(&mut self, column: &str) -> Option<T> {
        self.0.take_opt(column)?.ok()
    }

    /// An enum's variant, spelled as in JSON.
    fn take_name<T: DeserializeOwned>(&mut self, column: &str) -> Option<T> {
        serde_json::from_value(self.take::<Option<String>>(column)?.into()).ok()
    }
}
