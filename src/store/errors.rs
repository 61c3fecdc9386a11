//! What MySQL's errors mean for the work that met them.

use std::sync::Arc;

use mysql_async::Error;

use super::sql::Check;
use crate::outage::{MYSQL, Unavailable};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// The fence is not as this instance knew it. Nothing was committed.
    #[error("the fence has changed")]
    Fenced,
    /// Lost a race with another transaction. Trying again settles it.
    #[error("its row is locked by another transaction")]
    Collided,
    #[error("it timed out waiting for a lock")]
    Locked,
    #[error("it is read-only")]
    ReadOnly,
    /// MySQL is up, and will not take this content.
    #[error("MySQL error {code}: {message}")]
    Refused { code: u16, message: Arc<str> },
    #[error("its rows in MySQL are damaged: repair or delete the row that was changed, or erase the user")]
    Damaged,
}

impl From<StoreError> for Unavailable {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(error) => error,
            StoreError::Fenced | StoreError::Collided | StoreError::Locked => Self::Unconfirmed,
            StoreError::ReadOnly => MYSQL.record(error),
            // The message may quote a cart, which must stay out of the logs.
            StoreError::Refused { code, .. } => MYSQL.record(format_args!("error {code}")),
            StoreError::Damaged => Self::Damaged,
        }
    }
}

impl StoreError {
    /// Whether other carts may well be stored where these were not.
    pub fn is_about_carts(&self) -> bool {
        matches!(self, Self::Collided | Self::Locked | Self::Refused { .. } | Self::Damaged)
    }

    /// For work on one cart, where a refusal is no outage. The flusher reports that cart.
    pub fn of_one_cart(self) -> Unavailable {
        if let Self::Refused { .. } = self { Unavailable::Refused } else { self.into() }
    }
}

pub fn classify(error: Error) -> StoreError {
    let Error::Server(refusal) = &error else { return unavailable(error).into() };
    match refusal.code {
        _ if Check::Fence.raised(refusal) => StoreError::Fenced,
        _ if Check::Tombstones.raised(refusal) => StoreError::Collided,
        // A deadlock, a row that changed under MariaDB, a row inserted by another flusher.
        1213 | 1020 | 1062 => StoreError::Collided,
        1205 | 3572 => StoreError::Locked,
        // These say nothing about any one cart: a full disk, a shutdown, a missing grant, a killed session,
        // a read-only server, a binlog of statements, a table that is being restored.
        1021 | 1114 | 1047 | 1053 | 1044 | 1142 | 1317 | 1927 | 4031 | 1290 | 1792 | 1836 | 1665 | 1146 => {
            unavailable(error).into()
        }
        code => StoreError::Refused { code, message: refusal.message.as_str().into() },
    }
}

/// The driver's own text repeats its cause at every level.
pub fn unavailable(error: Error) -> Unavailable {
    MYSQL.record(anyhow::Error::from(error).root_cause())
}

pub fn unreadable() -> Unavailable {
    MYSQL.record("a row is not as cartback wrote it")
}
