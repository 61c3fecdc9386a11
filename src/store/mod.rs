//! All of MySQL.

mod checkouts;
mod errors;
mod events;
mod faults;
mod fence;
mod idle;
mod journal;
mod lines;
mod load;
mod migrate;
mod old_table;
mod pool;
mod products;
mod results;
mod save;
mod save_plan;
mod server;
mod session;
mod sql;
mod steps;
mod stored;
mod tombstones;
mod url;
mod view;

pub use self::checkouts::{CheckoutChange, LockedCart, OldCheckout, Opening, Retention, Scope};
pub use self::errors::StoreError;
pub use self::events::{Direction, EventId, EventsJson, FeedCursor, FeedPage, UserEvents};
pub use self::fence::LastRecovery;
pub use self::idle::{IdleCart, IdleFilter, IdlePage};
pub use self::journal::{JournalRow, JournalSize};
pub use self::load::Loaded;
pub use self::old_table::{OldRow, OldTable};
pub use self::save_plan::{Unsaved, Verdict, Verdicts};
pub use self::steps::Step;
pub use self::stored::StoredCart;
pub use self::url::MySqlUrl;
pub use self::view::View;

use self::pool::Pool;
use self::results::Results;
use self::server::IS_READ_ONLY;
use self::session::Session;
use self::sql::Statement;
use crate::outage::Unavailable;

/// One pool of connections. Work that must not queue behind other work gets a store of its own.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
    /// A view stays open while its reader uses `pool`.
    views: Pool,
    url: MySqlUrl,
}

impl Store {
    /// Connects once, so that the pool's background task lives on this runtime and not a worker's.
    pub async fn connect(url: &MySqlUrl) -> Result<Self, Unavailable> {
        let store = Self::new(url);
        store.write(sql::change("connect", "DO 1")).await?;
        Ok(store)
    }

    /// Another pool, whose connections belong to the runtime that first uses it.
    pub fn for_this_thread(&self) -> Self {
        Self::new(&self.url)
    }

    fn new(url: &MySqlUrl) -> Self {
        Self { pool: Pool::new(url), views: Pool::new(url), url: url.clone() }
    }

    async fn session(&self) -> Result<Session, Unavailable> {
        Session::start(&self.pool).await
    }

    /// Runs queries in one round trip, outside a transaction.
    async fn read(&self, queries: Vec<Statement>) -> Result<Results, StoreError> {
        let (mut session, results) = self.start_on_primary(&self.pool, queries).await?;
        session.keep_connection();
        Ok(results)
    }

    /// Runs one statement, which commits by itself. Returns how many rows it changed.
    async fn write(&self, statement: Statement) -> Result<u64, StoreError> {
        let mut results = self.session().await?.finish(&[statement, sql::changed_rows()]).await?;
        Ok(results.next_row()?.unwrap_or_default())
    }

    /// Starts a session with these statements.
    ///
    /// A read-only server may be a former primary, whose rows are out of date. Each connection to one is closed,
    /// until a new connection shows where the address leads now.
    async fn start_on_primary(
        &self,
        pool: &Pool,
        mut statements: Vec<Statement>,
    ) -> Result<(Session, Results), StoreError> {
        statements.insert(0, sql::query("is_read_only", format!("SELECT {IS_READ_ONLY}")));
        for _ in 0..=self.url.pool_size() {
            let mut session = Session::start(pool).await?;
            let mut results = session.send(&statements).await?;
            if results.next_row()? == Some(false) {
                return Ok((session, results));
            }
        }
        Err(StoreError::ReadOnly)
    }
}
