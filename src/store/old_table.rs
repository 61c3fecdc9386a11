//! Streams the rows of a shop's own query, a user at a time.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use mysql_async::prelude::{Query, Queryable};
use mysql_async::{Conn, QueryResult, Row, TextProtocol, Value};
use tokio::time::timeout;

use super::results::{Columns, Results};
use super::{MySqlUrl, tombstones};
use crate::cart::UserId;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The first row comes only once the server has sorted them all.
const ROW_TIMEOUT: Duration = Duration::from_secs(3600);
/// In UTC, so that a TIMESTAMP column gives the same dates on every server.
const SESSION: &str = "SET NAMES utf8mb4; SET SESSION net_write_timeout = 600, time_zone = '+00:00'";
const NAMED_COLUMNS: [&str; 5] = ["attributes", "metadata", "cart_metadata", "added_at", "updated_at"];
const NO_SUCH_TABLE: u16 = 1146;

/// Each column as text. `None` is NULL, or a column that the query does not have.
#[derive(Default)]
pub struct OldRow {
    pub user_id: Option<Vec<u8>>,
    pub product_id: Option<Vec<u8>>,
    pub quantity: Option<Vec<u8>>,
    pub attributes: Option<Vec<u8>>,
    pub metadata: Option<Vec<u8>>,
    pub cart_metadata: Option<Vec<u8>>,
    pub added_at: Option<Vec<u8>>,
    pub updated_at: Option<Vec<u8>>,
}

pub struct OldTable {
    rows: QueryResult<'static, 'static, TextProtocol>,
    /// Where each of `NAMED_COLUMNS` is.
    places: [Option<usize>; NAMED_COLUMNS.len()],
}

impl OldTable {
    pub async fn open(url: &MySqlUrl, query: &str) -> anyhow::Result<Self> {
        let connection = connect(url).await;
        let mut connection =
            connection.with_context(|| format!("cannot connect to {}: check --from", url.address()))?;
        connection.query_drop(SESSION).await.map_err(cause)?;
        // The line break ends a trailing comment.
        let source = format!("({}\n) AS old_carts", query.trim().trim_end_matches(';'));
        let statement = connection.prep(format!("SELECT * FROM {source}")).await;
        let statement = statement.map_err(cause).context("--query failed")?;
        let names: Vec<String> = statement.columns().iter().map(|column| column.name_str().into()).collect();
        let places = places_of_named_columns(&names)?;

        // By bytes, because the table's own collation may mix the rows of `abc` and `ABC`.
        let by_user = format!("ORDER BY CAST(`{}` AS BINARY)", names[0].replace('`', "``"));
        let sorted = if names.len() == 3 {
            format!("SELECT * FROM {source} {by_user}, 2")
        } else {
            // Lines that were added in the same second keep the order of their rows. UUID_SHORT rises with each row
            // as it is read, whereas MariaDB's ROW_NUMBER goes by the rows' addresses in memory.
            format!("SELECT *, UUID_SHORT() FROM {source} {by_user}, {}", names.len() + 1)
        };
        let rows = timeout(ROW_TIMEOUT, sorted.run(connection)).await.context("--query timed out")?;
        Ok(Self { rows: rows.map_err(cause).context("--query failed")?, places })
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<OldRow>> {
        let row = timeout(ROW_TIMEOUT, self.rows.next()).await.context("--query timed out")?;
        let Some(mut row) = row.map_err(cause).context("--query was cut off")? else { return Ok(None) };
        let mut take = |place: usize| match row.take(place) {
            Some(Value::Bytes(text)) => Some(text),
            _ => None,
        };
        let [user_id, product_id, quantity] = [0, 1, 2].map(&mut take);
        let [attributes, metadata, cart_metadata, added_at, updated_at] = self.places.map(|place| take(place?));
        Ok(Some(OldRow { user_id, product_id, quantity, attributes, metadata, cart_metadata, added_at, updated_at }))
    }
}

fn places_of_named_columns(names: &[String]) -> anyhow::Result<[Option<usize>; NAMED_COLUMNS.len()]> {
    ensure!(
        names.len() >= 3,
        "--query must select 3 columns (user id, product id, quantity) or more, and selects {}",
        names.len()
    );
    let mut places = [None; NAMED_COLUMNS.len()];
    for (place, name) in names.iter().enumerate().skip(3) {
        let Some(known) = NAMED_COLUMNS.iter().position(|known| known.eq_ignore_ascii_case(name)) else {
            bail!(
                "--query selects `{name}`, and after the first 3 columns each must be named with AS as one of: {}",
                NAMED_COLUMNS.join(", ")
            );
        };
        places[known] = Some(place);
    }
    Ok(places)
}

pub struct KnownCart {
    /// Its row is as an import left it.
    pub is_as_imported: bool,
}

impl MySqlUrl {
    /// Those of `users` who have a stored cart, or had one erased. It only reads, so it also works before the first migration.
    pub async fn users_with_a_cart(&self, users: &[&UserId]) -> anyhow::Result<HashMap<UserId, KnownCart>> {
        let connection = connect(self).await;
        let mut connection = connection.with_context(|| format!("cannot use MySQL at {}", self.address()))?;
        let mut known = HashMap::new();
        let ids: Vec<_> = users.iter().map(|user| format!("X'{}'", hex::encode(user.as_ref()))).collect();
        let ids = ids.join(",");
        let is_as_imported = r#"INSTR(markers, CONCAT('"imported":"', version, '"')) > 0"#;
        let rows =
            format!("SELECT user_id, {is_as_imported} FROM cartback_carts WHERE version > 0 AND user_id IN ({ids})");
        let erased = tombstones::select("stamp", users).text;
        connection.query_drop(SESSION).await.map_err(cause)?;
        for row in rows_if_migrated(&mut connection, rows).await? {
            let mut row = Columns::of(row);
            known.insert(UserId::stored(row.require::<String>()?), KnownCart { is_as_imported: row.require()? });
        }
        let mut erased = Results([rows_if_migrated(&mut connection, erased).await?].into());
        known.extend(
            erased
                .next_tombstones(users)?
                .into_iter()
                .map(|(user, _)| (user.clone(), KnownCart { is_as_imported: false })),
        );
        connection.disconnect().await.map_err(cause)?;
        Ok(known)
    }
}

async fn rows_if_migrated(connection: &mut Conn, select: String) -> anyhow::Result<Vec<Row>> {
    match timeout(ROW_TIMEOUT, connection.query(select)).await? {
        Err(mysql_async::Error::Server(error)) if error.code == NO_SUCH_TABLE => Ok(Vec::new()),
        rows => rows.map_err(cause),
    }
}

async fn connect(url: &MySqlUrl) -> anyhow::Result<Conn> {
    timeout(CONNECT_TIMEOUT, Conn::new(url.plain())).await.context("timed out")?.map_err(cause)
}

/// The driver's errors repeat their cause at each level.
fn cause(error: mysql_async::Error) -> anyhow::Error {
    anyhow::anyhow!("MySQL: {}", anyhow::Error::from(error).root_cause())
}
