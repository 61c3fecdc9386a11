//! MySQL cannot roll DDL back, so a migration that is cut off has to run again from its start.

use super::releases::{RELEASE_0_1, RELEASE_0_2, Release, SCHEMA_2};
use crate::support::{Database, cartback, run};

const SCHEMA_3: &str = include_str!("../../../sql/V3__tombstones_and_generations.sql");

/// Every table's definition and rows, but for what differs from one database to the next.
async fn migrated(db: &Database) -> Vec<(String, String)> {
    let mut migrate = cartback("", &db.url);
    migrate.arg("migrate");
    run(migrate).await.ok();
    assert_eq!(db.count("cartback_fence").await, 1);
    db.run("UPDATE cartback_tombstones SET erased_at = '2000-01-01'").await;
    let mut tables = Vec::new();
    for (table, rows) in db.back_up().await {
        let (_, definition): (String, String) = db.rows(&format!("SHOW CREATE TABLE {table}")).await.remove(0);
        let differs = ["cartback_fence", "cartback_migrations"].contains(&table.as_str());
        tables.push((definition, if differs { String::new() } else { rows }));
    }
    tables
}

async fn cut_off_after_each_change(release: &Release, migration: &str) {
    let expected = migrated(&release.database().await).await;
    let mut done = String::new();
    for statement in migration.split_inclusive(";\n") {
        done += statement;
        if statement.contains("SET @") || statement.contains("PREPARE ") {
            continue;
        }
        let db = release.database().await;
        db.run(&done).await;
        assert_eq!(migrated(&db).await, expected, "after {statement}");
    }
}

#[tokio::test]
async fn the_second_migration_can_be_cut_off_after_any_change_and_run_again() {
    cut_off_after_each_change(&RELEASE_0_1, SCHEMA_2).await;
}

#[tokio::test]
async fn the_third_migration_can_be_cut_off_after_any_change_and_run_again() {
    cut_off_after_each_change(&RELEASE_0_2, SCHEMA_3).await;
}
