//! One borrowed connection, with a deadline on every wait.
//!
//! A session that does not end in `keep_connection` may be hung or inside a transaction, so its connection is closed
//! instead of going back to the pool.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, Params, Row};
use tokio::time::timeout;

use super::errors::{StoreError, classify, unavailable};
use super::pool::Pool;
use super::results::Results;
use super::sql::{STATEMENT_BYTES, Statement, change};
use crate::outage::{MYSQL, Unavailable};
use crate::runs::runs_of;

const TIMEOUT: Duration = Duration::from_secs(4);

pub struct Session(Option<Conn>);

impl Session {
    pub async fn start(pool: &Pool) -> Result<Self, Unavailable> {
        let connection = timeout(TIMEOUT, pool.get_conn()).await;
        let connection = connection.map_err(|_| MYSQL.record("timed out waiting for a connection"))?;
        Ok(Self(Some(connection.map_err(unavailable)?)))
    }

    /// Starts a transaction and runs its first statements, in one round trip.
    pub async fn begin(&mut self, mut statements: Vec<Statement>) -> Result<Results, StoreError> {
        // If this process stalls between two round trips, MySQL hangs up and frees its locks.
        statements.splice(..0, [hang_up_after("5"), change("begin", "START TRANSACTION")]);
        self.send(&statements).await
    }

    /// Runs a transaction's last statements and commits.
    pub async fn commit(self, mut statements: Vec<Statement>) -> Result<Results, StoreError> {
        statements.extend([change("commit", "COMMIT"), hang_up_after("DEFAULT")]);
        self.finish(&statements).await
    }

    /// Runs a whole transaction in one round trip.
    pub async fn transact(self, mut statements: Vec<Statement>) -> Result<Results, StoreError> {
        statements.insert(0, change("begin", "START TRANSACTION"));
        statements.push(change("commit", "COMMIT"));
        self.finish(&statements).await
    }

    /// Runs the session's last statements, in as few round trips as their size allows.
    pub async fn finish(mut self, statements: &[Statement]) -> Result<Results, StoreError> {
        let mut results = Results::default();
        for packet in runs_of(statements, STATEMENT_BYTES, |statement| statement.text.len()) {
            results.0.extend(self.send(packet).await?.0);
        }
        self.keep_connection();
        Ok(results)
    }

    pub async fn send(&mut self, statements: &[Statement]) -> Result<Results, StoreError> {
        let connection = self.connection()?;
        let error = match in_time(round_trip(connection, statements)).await {
            Ok(results) => return Ok(results),
            Err(error) => error,
        };
        // A connection that was fenced may be to a former primary, so it is closed too.
        let is_sound = matches!(error, StoreError::Collided | StoreError::Locked | StoreError::Refused { .. });
        let roll_back = [change("roll_back", "ROLLBACK"), hang_up_after("DEFAULT")];
        if is_sound && in_time(round_trip(connection, &roll_back)).await.is_ok() {
            self.keep_connection();
        }
        Err(error)
    }

    /// Runs one prepared statement, which commits by itself. Returns how many rows it changed.
    pub async fn execute(&mut self, statement: &Statement, values: Params) -> Result<u64, StoreError> {
        let connection = self.connection()?;
        in_time(connection.exec_drop(statement.text.as_str(), values)).await?;
        Ok(connection.affected_rows())
    }

    /// Runs one prepared query.
    pub async fn fetch(&mut self, query: &Statement, values: Params) -> Result<Vec<Row>, StoreError> {
        in_time(self.connection()?.exec(query.text.as_str(), values)).await
    }

    /// Returns the connection to the pool.
    pub fn keep_connection(&mut self) {
        self.0 = None;
    }

    fn connection(&mut self) -> Result<&mut Conn, Unavailable> {
        self.0.as_mut().ok_or(Unavailable::Unconfirmed)
    }
}

pub fn hang_up_after(seconds: &str) -> Statement {
    change("idle_limit", format!("SET SESSION wait_timeout = {seconds}"))
}

async fn in_time<T>(reply: impl Future<Output = Result<T, Error>>) -> Result<T, StoreError> {
    let reply = timeout(TIMEOUT, reply).await;
    reply.map_err(|_| MYSQL.record("timed out waiting for a reply"))?.map_err(classify)
}

/// MySQL stops at the first statement that fails, so a trailing `COMMIT` never commits half.
async fn round_trip(connection: &mut Conn, statements: &[Statement]) -> Result<Results, Error> {
    let texts: Vec<_> = statements.iter().map(|statement| statement.text.as_str()).collect();
    let mut reply = connection.query_iter(texts.join(";")).await?;
    let mut results = Results::default();
    for statement in statements {
        let mut rows = Vec::new();
        while let Some(row) = reply.next().await? {
            rows.push(row);
        }
        if statement.has_rows {
            results.0.push_back(rows);
        }
    }
    reply.drop_result().await?;
    Ok(results)
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            tokio::spawn(timeout(Duration::from_millis(100), connection.disconnect()));
        }
    }
}
