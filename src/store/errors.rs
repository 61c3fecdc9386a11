//! What MySQL's errors mean for the work that met them.

use std::sync::Arc;

use mysql_async::{Error, ServerError};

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
        code if is_about_content(refusal) => StoreError::Refused { code, message: refusal.message.as_str().into() },
        // All else would have met any cart: a full disk, a missing grant, a proxy or a cluster in trouble.
        _ => unavailable(error).into(),
    }
}

fn is_about_content(error: &ServerError) -> bool {
    // The standard's classes for bad data, a broken constraint, and an error that a trigger has raised.
    let has_such_a_class = ["22", "23", "45"].iter().any(|class| error.state.starts_with(class));
    // Those that MySQL files elsewhere: a row or packet that is too large, a value that is cut short or
    // not valid for its column, a trigger's error of another class, and a CHECK.
    has_such_a_class || matches!(error.code, 1118 | 1153 | 1301 | 1265 | 1366 | 1644 | 3819)
}

/// A wrong, expired or locked login.
pub fn refuses_login(error: &StoreError) -> bool {
    let StoreError::Unavailable(Unavailable::MySql(cause)) = error else { return false };
    [1045, 1820, 1862, 3118, 4151].iter().any(|code| cause.starts_with(&format!("ERROR {code} (")))
}

pub fn unavailable(error: Error) -> Unavailable {
    MYSQL.record(root_cause(error))
}

/// The driver's own text repeats its cause at every level.
pub fn root_cause(error: Error) -> String {
    anyhow::Error::from(error).root_cause().to_string()
}

pub fn unreadable() -> Unavailable {
    MYSQL.record("a row is not as cartback wrote it")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classified(code: u16, state: &str) -> StoreError {
        classify(Error::Server(ServerError { code, state: state.into(), message: String::new() }))
    }

    #[test]
    fn only_errors_about_content_are_a_carts() {
        for (code, state) in [(1406, "22001"), (1452, "23000"), (4025, "23000"), (3819, "HY000"), (7777, "45000")] {
            assert!(matches!(classified(code, state), StoreError::Refused { .. }), "{code}");
        }
        for (code, state) in [(1114, "HY000"), (1142, "42000"), (1047, "08S01"), (3101, "40000"), (7777, "HY000")] {
            assert!(matches!(classified(code, state), StoreError::Unavailable(_)), "{code}");
        }
    }
}
