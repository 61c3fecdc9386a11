//! All of MySQL.

mod checkouts;
mod idle;
mod load;
mod migrate;
mod old_table;
mod save;
mod session;
mod sql;
mod url;

use std::sync::Arc;

use mysql_async::Pool;

pub use self::checkouts::Opened;
pub use self::idle::{IdleCart, IdleFilter, IdlePage};
pub use self::old_table::{OldRow, OldTable};
pub use self::save::{Candidate, Verdict};
pub use self::url::MySqlUrl;

use self::session::Session;
use crate::outage::Unavailable;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// Lost a race with another transaction. Trying again settles it.
    #[error("its row is locked by another transaction")]
    Collided,
    #[error("it timed out waiting for a lock")]
    Locked,
    /// MySQL is up, and will not take this content.
    #[error("MySQL error {code}: {message}")]
    Refused { code: u16, message: Arc<str> },
}

impl From<StoreError> for Unavailable {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(error) => error,
            StoreError::Collided | StoreError::Locked => Self::Unconfirmed,
            // The message may quote a cart, which must stay out of the logs.
            StoreError::Refused { code, .. } => Self::mysql(format_args!("error {code}")),
        }
    }
}

/// One pool of connections. Work that must not queue behind other work gets a store of its own.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
}

impl Store {
    /// Connects once, so that the pool's background task lives on this runtime and not a worker's.
    pub async fn connect(url: &MySqlUrl) -> Result<Self, Unavailable> {
        let store = Self { pool: Pool::new(url.pooled()) };
        store.ping().await?;
        Ok(store)
    }

    pub async fn ping(&self) -> Result<(), Unavailable> {
        self.session().await?.finish(&["DO 1".into()]).await?;
        Ok(())
    }

    async fn session(&self) -> Result<Session, Unavailable> {
        Session::start(&self.pool).await
    }
}
