//! One borrowed connection, with a deadline on every wait.
//!
//! A session that does not reach `finish` may be hung or inside a transaction, so its
//! connection is closed instead of going back to the pool.

use std::collections::HashMap;
use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Error, Pool, Row};
use tokio::time::timeout;

use super::StoreError;
use super::sql::{self, STATEMENT_BYTES};
use crate::cart::Line;
use crate::outage::Unavailable;

const TIMEOUT: Duration = Duration::from_secs(4);

pub const BEGIN: [&str; 1] = ["START TRANSACTION"];
pub const BEGIN_SNAPSHOT: [&str; 2] =
    ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION READ ONLY"];
/// If this process stalls between two round trips of a transaction, MySQL hangs up and frees its locks.
const SHORTEN_TIMEOUT: &str = "SET SESSION wait_timeout = 5";
const RESTORE_TIMEOUT: &str = "SET SESSION wait_timeout = DEFAULT";

pub struct Session(Option<Conn>);

/// The rows that each `SELECT` of a round trip returned, in order.
pub struct Results(std::vec::IntoIter<Vec<Row>>);

impl Results {
    pub fn next<T: FromRow>(&mut self) -> Result<Vec<T>, Unavailable> {
        let rows = self.0.next().unwrap_or_default().into_iter().map(T::from_row_opt);
        rows.collect::<Result<_, _>>().map_err(|_| unreadable())
    }

    /// The result of [`sql::select_lines`], by owner.
    pub fn next_lines(&mut self) -> Result<HashMap<String, Vec<Line>>, Unavailable> {
        let mut lines: HashMap<_, Vec<_>> = HashMap::new();
        for row in self.next()? {
            let (owner, line) = sql::line_from_row(row).map_err(|_| unreadable())?;
            lines.entry(owner).or_default().push(line);
        }
        Ok(lines)
    }
}

pub fn unreadable() -> Unavailable {
    Unavailable::mysql("a row is not as cartback wrote it")
}

impl Session {
    pub async fn start(pool: &Pool) -> Result<Self, Unavailable> {
        let connection = timeout(TIMEOUT, pool.get_conn()).await;
        let connection = connection.map_err(|_| Unavailable::mysql("timed out waiting for a connection"))?;
        Ok(Self(Some(connection.map_err(unavailable)?)))
    }

    /// Sends `begin` and the statements in one round trip.
    pub async fn begin(&mut self, begin: &[&str], statements: &[String]) -> Result<Results, StoreError> {
        let statements: Vec<_> = statements.iter().map(String::as_str).collect();
        self.send(&[&[SHORTEN_TIMEOUT], begin, &statements].concat()).await
    }

    pub async fn query(&mut self, statement: &str) -> Result<Results, StoreError> {
        self.send(&[statement]).await
    }

    /// Runs the statements and commits, in as few round trips as their size allows.
    pub async fn commit(self, mut statements: Vec<String>) -> Result<Results, StoreError> {
        statements.extend(["COMMIT".into(), RESTORE_TIMEOUT.into()]);
        self.finish(&statements).await
    }

    /// Runs the session's last statements, and returns the connection to the pool.
    pub async fn finish(mut self, statements: &[String]) -> Result<Results, StoreError> {
        let (mut packet, mut bytes) = (Vec::new(), 0);
        for statement in statements {
            if bytes > STATEMENT_BYTES {
                self.send(&packet).await?;
                (packet, bytes) = (Vec::new(), 0);
            }
            bytes += statement.len();
            packet.push(statement);
        }
        let results = self.send(&packet).await?;
        self.0 = None;
        Ok(results)
    }

    async fn send(&mut self, statements: &[&str]) -> Result<Results, StoreError> {
        let connection = self.0.as_mut().ok_or(Unavailable::Unconfirmed)?;
        let results = timeout(TIMEOUT, round_trip(connection, statements)).await;
        let error = match results.map_err(|_| Unavailable::mysql("timed out waiting for a reply"))? {
            Ok(results) => return Ok(results),
            Err(error) => classify(error),
        };
        if !matches!(error, StoreError::Unavailable(_))
            && let Ok(Ok(_)) = timeout(TIMEOUT, round_trip(connection, &["ROLLBACK", RESTORE_TIMEOUT])).await
        {
            self.0 = None;
        }
        Err(error)
    }
}

/// MySQL stops at the first statement that fails, so a trailing `COMMIT` never commits half.
async fn round_trip(connection: &mut Conn, statements: &[&str]) -> Result<Results, Error> {
    let mut reply = connection.query_iter(statements.join(";")).await?;
    let mut results = Vec::new();
    for statement in statements {
        let mut rows = Vec::new();
        while let Some(row) = reply.next().await? {
            rows.push(row);
        }
        if statement.starts_with("SELECT") {
            results.push(rows);
        }
    }
    reply.drop_result().await?;
    Ok(Results(results.into_iter()))
}

fn classify(error: Error) -> StoreError {
    let Error::Server(refusal) = &error else { return unavailable(error).into() };
    match refusal.code {
        // A deadlock, a row that changed under MariaDB, a row inserted by another flusher.
        1213 | 1020 | 1062 => StoreError::Collided,
        1205 => StoreError::Locked,
        // These say nothing about any one cart: a full disk, a shutdown, a missing grant, a
        // killed session, a read-only server.
        1021 | 1114 | 1047 | 1053 | 1044 | 1142 | 1317 | 1927 | 4031 | 1290 | 1792 | 1836 => unavailable(error).into(),
        code => StoreError::Refused { code, message: refusal.message.as_str().into() },
    }
}

/// The driver's own text repeats its cause at every level.
pub fn unavailable(error: Error) -> Unavailable {
    Unavailable::mysql(anyhow::Error::from(error).root_cause())
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            tokio::spawn(timeout(Duration::from_millis(100), connection.disconnect()));
        }
    }
}
