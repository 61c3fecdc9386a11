//! Applies the migrations in `sql/`, which are built into the binary.

use anyhow::{Context, ensure};
use mysql_async::prelude::Queryable;
use mysql_async::{Error, Pool};

use super::MySqlUrl;
use super::errors::unavailable;
use super::url::CONNECT_TIMEOUT;
use crate::fault::Fault;

refinery::embed_migrations!("sql");

const HISTORY: &str = "cartback_migrations";

impl MySqlUrl {
    /// Returns how many migrations it applied. With none pending it needs no DDL rights.
    pub async fn migrate(&self) -> anyhow::Result<usize> {
        let mut pool = Pool::new(self.for_migrations());
        let applied = migrate_under_lock(self, &mut pool).await;
        // Closing the connections releases the lock.
        let _ = tokio::time::timeout(CONNECT_TIMEOUT, pool.disconnect()).await;
        applied
    }
}

async fn migrate_under_lock(url: &MySqlUrl, pool: &mut Pool) -> anyhow::Result<usize> {
    let lock = tokio::time::timeout(CONNECT_TIMEOUT, pool.get_conn()).await;
    let mut lock = lock.context("MySQL: timed out connecting")?.map_err(unavailable)?;
    // A cluster's nodes share neither the lock below nor the row locks that every command relies on.
    ensure!(!url.leads_to_several_writers().await, Fault::MYSQL_SEVERAL_WRITERS);
    let mut runner = migrations::runner().set_abort_missing(false);
    runner.set_migration_table_name(HISTORY);

    let newest = runner.get_migrations().iter().map(refinery::Migration::version).max();
    // This fails on a new database, which has no history yet.
    if let Ok(Some(last)) = runner.get_last_applied_migration_async(pool).await
        && Some(last.version()) >= newest
    {
        return Ok(0);
    }
    let locked = lock.query_first("SELECT GET_LOCK(CONCAT('cartback_', LEFT(DATABASE(), 50)), 600)").await;
    ensure!(
        locked.map_err(explain_denied_lock)? == Some(Some(1)),
        "another instance has been migrating for 10 minutes"
    );
    let report = runner.run_async(pool).await.map_err(|error| {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        anyhow::anyhow!(
            "cannot create or change the tables ({cause}): run `cartback migrate` as a user with DDL rights"
        )
    })?;
    Ok(report.applied_migrations().len())
}

fn explain_denied_lock(error: Error) -> anyhow::Error {
    let advice = match &error {
        Error::Server(denial) if denial.message.contains("pxc_strict_mode") => {
            "migrations need GET_LOCK: send all connections to one node, and set `pxc_strict_mode=MASTER`"
        }
        Error::Server(denial) if denial.message.contains("WSREP_ON") => {
            "migrations need GET_LOCK, which this release of MariaDB denies under Galera: upgrade MariaDB"
        }
        _ => return unavailable(error).into(),
    };
    anyhow::Error::from(unavailable(error)).context(advice)
}
