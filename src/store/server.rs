//! Which server answers, and whether it takes writes.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;

use super::{MySqlUrl, sql};

/// Tells this server from any that takes its place. MariaDB has no `server_uuid`, and skips that comment.
pub const THIS_SERVER: &str = "CONCAT_WS(' ', @@server_id, @@hostname, @@port /*!80000 , @@server_uuid */)";

/// `read_only` is compared as text, because from MariaDB 12 on it is a word: OFF, ON, NO_LOCK or NO_LOCK_NO_ADMIN.
pub const IS_READ_ONLY: &str = "(CONCAT(@@read_only) NOT IN ('0', 'OFF') OR @@innodb_read_only)";

/// Enough for a balancer that takes turns, or picks the server with the fewest connections, to use a second one.
const CONNECTIONS_COMPARED: usize = 4;

impl MySqlUrl {
    /// Whether connections that are opened together reach different servers that take writes.
    pub(super) async fn leads_to_several_writers(&self) -> bool {
        let writers = join_all((0..CONNECTIONS_COMPARED).map(|_| self.name_a_writer())).await;
        BTreeSet::from_iter(writers.into_iter().flatten()).len() > 1
    }

    /// `None` if the new connection fails, or reaches a read-only server.
    async fn name_a_writer(&self) -> Option<String> {
        let select = sql::query("name_writer", format_args!("SELECT {THIS_SERVER} FROM DUAL WHERE NOT {IS_READ_ONLY}"));
        let ask = async {
            let mut connection = mysql_async::Conn::new(self.plain()).await.ok()?;
            let name = connection.query_first(select.text).await.ok()?;
            connection.disconnect().await.ok()?;
            name
        };
        tokio::time::timeout(super::url::CONNECT_TIMEOUT, ask).await.ok()?
    }
}
