//! Streams (user id, product id, quantity) rows from a shop's own query, a user at a time.

use std::time::Duration;

use anyhow::{Context, ensure};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, QueryResult, TextProtocol, Value};
use tokio::time::timeout;

use super::MySqlUrl;
use super::session::unavailable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The first row comes only once the server has sorted them all.
const ROW_TIMEOUT: Duration = Duration::from_secs(3600);

/// User id, product id and quantity, as text. `None` is NULL.
pub type OldRow = [Option<Vec<u8>>; 3];

pub struct OldTable(QueryResult<'static, 'static, TextProtocol>);

impl OldTable {
    pub async fn open(url: &MySqlUrl, query: &str) -> anyhow::Result<Self> {
        let connection = timeout(CONNECT_TIMEOUT, Conn::new(url.plain())).await;
        let connection = connection.context("timed out").and_then(|connection| Ok(connection.map_err(unavailable)?));
        let mut connection =
            connection.with_context(|| format!("cannot connect to {}: check --from", url.address()))?;
        // The line break ends a trailing comment.
        let source = format!("({}\n) AS old_carts", query.trim().trim_end_matches(';'));
        let select = format!("SELECT * FROM {source}");
        let statement = connection.prep(&select).await.map_err(unavailable).context("--query failed")?;
        let columns = statement.columns();
        ensure!(
            columns.len() == 3,
            "--query must select 3 columns (user id, product id, quantity), and selects {}",
            columns.len()
        );

        // By bytes, because the table's own collation may mix the rows of `abc` and `ABC`.
        let user = columns[0].name_str().replace('`', "``");
        let sorted = format!("{select} ORDER BY CAST(`{user}` AS BINARY), 2");
        connection.query_drop("SET NAMES utf8mb4; SET SESSION net_write_timeout = 600").await.map_err(unavailable)?;
        let rows = timeout(ROW_TIMEOUT, mysql_async::prelude::Query::run(sorted, connection)).await;
        Ok(Self(rows.context("--query timed out")?.map_err(unavailable).context("--query failed")?))
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<OldRow>> {
        let row = timeout(ROW_TIMEOUT, self.0.next()).await.context("--query timed out")?;
        let row = row.map_err(unavailable).context("--query was cut off")?;
        Ok(row.map(|mut row| {
            [0, 1, 2].map(|column| match row.take(column) {
                Some(Value::Bytes(text)) => Some(text),
                _ => None,
            })
        }))
    }
}
