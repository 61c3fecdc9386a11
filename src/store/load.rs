//! Reading carts from the tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use mysql_async::Params;
use serde_json::Value;

use super::errors::unreadable;
use super::lines::listed;
use super::results::{Columns, Results};
use super::server::IS_READ_ONLY;
use super::sql::{self, Statement};
use super::stored::STAMP;
use super::{Store, StoreError, lines, tombstones};
use crate::cart::{Cart, Limits, Line, Lists, Markers, Metadata, Timestamp, UserId};
use crate::outage::Unavailable;
use crate::runs::runs_of;

/// Each number of users needs a prepared statement of its own, so there is one for each power of two up to this.
const USERS_PER_LOAD: usize = 256;
const ROWS_PER_LOAD: usize = USERS_PER_LOAD + Limits::LINES_CEILING as usize + 1;
/// The join repeats a cart's row for each line. Markers and metadata that would come to more are read apart.
const REPEATED_BYTES: usize = 32 << 10;
/// How many columns [`cart_columns`] has.
const CART_COLUMNS: usize = 6;

/// A cart as MySQL has it. One that was never stored is empty.
pub struct Loaded {
    pub cart: Cart,
    /// Some of its rows are not as cartback wrote them, and `cart` has only what could be read.
    pub is_damaged: bool,
}

/// What the join has returned of one cart.
struct Joined {
    user: UserId,
    stored_lines: usize,
    listed_lines: usize,
    /// `None` if its markers and metadata were left out.
    row: Option<Loaded>,
    stamp: u64,
    /// `None` for a damaged line.
    lines: Vec<Option<Line>>,
}

impl Store {
    /// Reads as many of these carts as fit in a round trip. It leaves out any that changes while it is read.
    pub async fn load_some(&self, users: &[&UserId]) -> Result<HashMap<UserId, Loaded>, Unavailable> {
        let users = &users[..users.len().min(USERS_PER_LOAD)];
        let (joined, is_cut_short) = self.join(users).await?;
        let with_lists = joined.iter().filter(|cart| cart.listed_lines > 0);
        let with_lists: Vec<_> = with_lists.map(|cart| (cart.user.clone(), cart.listed_lines)).collect();
        let mut carts = self.assemble(users, joined, is_cut_short).await?;
        let Some(fitting) = runs_of(&with_lists, ROWS_PER_LOAD, |&(_, listed_lines)| listed_lines).next() else {
            return Ok(carts);
        };

        let fitting: Vec<_> = fitting.iter().map(|(user, _)| user).collect();
        let mut lists = self.read(vec![listed::of_carts(&fitting)]).await?.next_lists()?;
        for (user, _) in with_lists {
            if let (Some(mut loaded), Some(stored)) = (carts.remove(&user), lists.remove(&user))
                && stored.stamp == loaded.cart.stamp
            {
                loaded.is_damaged |= stored.lines.is_none();
                loaded.cart.lists = Lists::new(stored.lines.unwrap_or_default());
                carts.insert(user, loaded);
            }
        }
        Ok(carts)
    }

    /// The same, for a reader who wants only what is in the carts.
    pub async fn load_some_without_lists(&self, users: &[&UserId]) -> Result<HashMap<UserId, Loaded>, Unavailable> {
        let users = &users[..users.len().min(USERS_PER_LOAD)];
        let (joined, is_cut_short) = self.join(users).await?;
        self.assemble(users, joined, is_cut_short).await
    }

    /// Reads apart what the join has left out: large markers, and tombstones.
    async fn assemble(
        &self,
        users: &[&UserId],
        joined: Vec<Joined>,
        is_cut_short: bool,
    ) -> Result<HashMap<UserId, Loaded>, Unavailable> {
        let mut carts = HashMap::with_capacity(users.len());
        let mut lacking_row = HashMap::new();
        for cart in joined.into_iter().filter(|cart| !is_cut_short || cart.lines.len() == cart.stored_lines) {
            match cart.row {
                Some(row) => drop(carts.insert(cart.user, row.with_lines(cart.lines))),
                None => drop(lacking_row.insert(cart.user, (cart.stamp, cart.lines))),
            }
        }

        let unread: Vec<_> = users.iter().copied().filter(|user| !carts.contains_key(*user)).collect();
        for (user, row) in self.load_without_lines(&unread).await? {
            match lacking_row.remove(&user) {
                Some((stamp, lines)) if stamp == row.cart.stamp => drop(carts.insert(user, row.with_lines(lines))),
                None if row.cart.version == 0 => drop(carts.insert(user, row)),
                _ => {}
            }
        }
        if carts.is_empty() && is_cut_short { Err(unreadable()) } else { Ok(carts) }
    }

    /// Each of these carts, from its row or its tombstone alone.
    pub async fn load_without_lines(&self, users: &[&UserId]) -> Result<HashMap<UserId, Loaded>, Unavailable> {
        if users.is_empty() {
            return Ok(HashMap::new());
        }
        self.read(select_without_lines(users)).await?.next_without_lines(users)
    }

    /// The carts that have a row, and whether there were more lines than fit.
    async fn join(&self, users: &[&UserId]) -> Result<(Vec<Joined>, bool), StoreError> {
        static JOINS: LazyLock<Vec<Statement>> =
            LazyLock::new(|| (0..=USERS_PER_LOAD.ilog2()).map(|power| select_joined(1 << power)).collect());
        let places = users.len().next_power_of_two();
        let ids: Vec<&str> = users.iter().map(|user| user.as_ref()).cycle().take(places).collect();
        // It gives up connections to a former primary as `Store::start_on_primary` does.
        for _ in 0..=self.url.pool_size() {
            let mut session = self.session().await?;
            let rows = session.fetch(&JOINS[places.ilog2() as usize], Params::from(ids.clone())).await?;
            if rows.first().is_none_or(|row| row.get(0) == Some(false)) {
                session.keep_connection();
                let is_cut_short = rows.len() == ROWS_PER_LOAD;
                return Ok((group_by_cart(rows.into_iter().map(Columns::of))?, is_cut_short));
            }
        }
        Err(StoreError::ReadOnly)
    }
}

/// One statement reads both tables at one moment, and costs less than a transaction would.
fn select_joined(users: usize) -> Statement {
    let fits = format!("(LENGTH(markers) + COALESCE(LENGTH(cart.metadata), 0)) * stored_lines <= {REPEATED_BYTES}");
    let select = format!(
        "SELECT {IS_READ_ONLY}, cart.user_id, stored_lines, listed_lines, {}, {} \
         FROM cartback_carts AS cart FORCE INDEX (PRIMARY) \
         LEFT JOIN cartback_items AS item FORCE INDEX (PRIMARY) ON item.user_id = cart.user_id \
         WHERE cart.user_id IN ({}) LIMIT {ROWS_PER_LOAD}",
        cart_columns(&format!("IF({fits}, markers, NULL)"), &format!("IF({fits}, cart.metadata, NULL)")),
        lines::selected_columns("item.metadata"),
        vec!["?"; users].join(","),
    );
    sql::query("load", select)
}

fn cart_columns(markers: &str, metadata: &str) -> String {
    format!("{STAMP}, decisions, {markers}, version, {}, {metadata}", sql::micros("updated_at"))
}

/// The join returns the rows of each cart together.
fn group_by_cart(rows: impl Iterator<Item = Columns>) -> Result<Vec<Joined>, Unavailable> {
    let mut carts: Vec<Joined> = Vec::new();
    for mut row in rows {
        row.pass_over(1);
        let user: String = row.require()?;
        let stored_lines = row.require()?;
        let listed_lines = row.require()?;
        let cart = match carts.last_mut() {
            Some(cart) if cart.user.as_ref() == user => {
                row.pass_over(CART_COLUMNS);
                cart
            }
            _ => {
                let user = UserId::stored(user);
                let (loaded, has_markers) = parse_cart(&user, &mut row)?;
                let stamp = loaded.cart.stamp;
                carts.push(Joined {
                    user,
                    stored_lines,
                    listed_lines,
                    row: has_markers.then_some(loaded),
                    stamp,
                    lines: Vec::new(),
                });
                carts.last_mut().expect("it was just added")
            }
        };
        if !row.rest_is_null() {
            cart.lines.push(lines::parse(row));
        }
    }
    Ok(carts)
}

/// [`Results::next_without_lines`] reads their results.
pub fn select_without_lines(users: &[&UserId]) -> Vec<Statement> {
    let rows = sql::rows_of("cartback_carts", "user_id", &sql::list(users.iter().copied()));
    vec![
        sql::query("cart_rows", format!("SELECT user_id, {} {rows}", cart_columns("markers", "metadata"))),
        // An erased cart is at version 0, and its erasure was its last activity.
        tombstones::select("stamp, decisions, markers, 0, stamp, NULL", users),
    ]
}

impl Results {
    pub fn next_without_lines(&mut self, users: &[&UserId]) -> Result<HashMap<UserId, Loaded>, Unavailable> {
        let mut rows = HashMap::with_capacity(users.len());
        for mut row in self.next_columns()? {
            rows.insert(UserId::stored(row.require::<String>()?), row);
        }
        for (user, tombstone) in self.next_tombstones(users)? {
            rows.entry(user.clone()).or_insert(tombstone);
        }
        let load = |user: &&UserId| {
            let loaded = match rows.remove(*user) {
                Some(mut row) => parse_cart(user, &mut row)?.0,
                None => Loaded { cart: Cart::new(UserId::clone(user), 0, Vec::new()), is_damaged: false },
            };
            Ok((UserId::clone(user), loaded))
        };
        users.iter().map(load).collect()
    }
}

/// Takes the [`cart_columns`], and says whether they included the markers.
fn parse_cart(user: &UserId, row: &mut Columns) -> Result<(Loaded, bool), Unavailable> {
    let mut cart = Cart::new(user.clone(), row.require()?, Vec::new());
    let decisions = row.require()?;
    let markers_json: Option<String> = row.require()?;
    cart.version = row.require()?;
    let active_at = row.take().map(Timestamp::from_micros);
    let metadata = Metadata::stored(row.require()?).ok();
    let markers = markers_json.as_deref().and_then(parse_markers);

    let is_damaged = metadata.is_none() || markers.is_none();
    cart.active_at = active_at.unwrap_or(cart.active_at);
    cart.metadata = metadata.unwrap_or_default();
    cart.markers = Markers { decisions, ..markers.unwrap_or_default() };
    Ok((Loaded { cart, is_damaged }, markers_json.is_some()))
}

/// The column is a JSON object of texts. Schema 1 had other values in it too, which stand for their JSON.
fn parse_markers(json: &str) -> Option<Markers> {
    let values: BTreeMap<String, Value> = serde_json::from_str(json).ok()?;
    let text = |value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    Markers::from_texts(values.into_iter().map(|(name, value)| (name, text(value))).collect()).ok()
}

impl Loaded {
    fn with_lines(self, lines: Vec<Option<Line>>) -> Self {
        let is_damaged = self.is_damaged || lines.contains(&None);
        let Cart { user_id, stamp, version, active_at, metadata, markers, .. } = self.cart;
        let with_lines = Cart::new(user_id, stamp, lines.into_iter().flatten().collect());
        Self { cart: Cart { version, active_at, metadata, markers, ..with_lines }, is_damaged }
    }
}
