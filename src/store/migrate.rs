//! Applies the migrations in `sql/`, which are built into the binary.

use std::time::Duration;

use anyhow::{Context, ensure};
use mysql_async::Pool;
use mysql_async::prelude::Queryable;

use super::MySqlUrl;
use super::errors::unavailable;

refinery::embed_migrations!("sql");

const HISTORY: &str = "cartback_migrations";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

impl MySqlUrl {
    /// Returns how many migrations it applied. With none pending it needs no DDL rights.
    pub async fn migrate(&self) -> anyhow::Result<usize> {
        let mut pool = Pool::new(self.for_migrations());
        let applied = migrate_under_lock(&mut pool).await;
        // Closing the connections releases the lock.
        let _ = tokio::time::timeout(CONNECT_TIMEOUT, pool.disconnect()).await;
        applied
    }
}

async fn migrate_under_lock(pool: &mut Pool) -> anyhow::Result<usize> {
    let lock = tokio::time::timeout(CONNECT_TIMEOUT, pool.get_conn()).await;
    let mut lock = lock.context("MySQL: timed out connecting")?.map_err(unavailable)?;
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
    ensure!(locked.map_err(unavailable)? == Some(Some(1)), "another instance has been migrating for 10 minutes");
    let report = runner.run_async(pool).await.map_err(|error| {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        anyhow::anyhow!(
            "cannot create or change the tables ({cause}): run `cartback migrate` as a user with DDL rights"
        )
    })?;
    Ok(report.applied_migrations().len())
}
