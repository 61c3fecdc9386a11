//! Multiplies a cart or a checkout inside MySQL, in a fraction of the time that `import` would take.
//!
//! It asks MySQL for the tables and columns, so it works on any schema.

use crate::mysql::run_unlogged;
use crate::support::Database;

const ROWS_IN_A_STATEMENT: usize = 400_000;

/// The rows that have `id` in the column `key`, in every table whose primary key starts with that column.
pub struct Original<'a> {
    pub database: &'a Database,
    pub key: &'a str,
    pub id: &'a str,
}

impl Original<'_> {
    /// `changes` gives SQL for the columns that differ, in which `n` is the copy's number.
    pub async fn copy(&self, count: usize, changes: &[(&str, &str)]) {
        for table in tables_keyed_by(self.database, self.key).await {
            self.copy_in(&table, count, changes).await;
        }
    }

    pub async fn delete(&self) {
        for table in tables_keyed_by(self.database, self.key).await {
            run_unlogged(self.database, &format!("DELETE FROM {}", self.rows_in(&table))).await;
        }
    }

    fn rows_in(&self, table: &str) -> String {
        format!("{table} WHERE {} = '{}'", self.key, self.id)
    }

    async fn copy_in(&self, table: &str, count: usize, changes: &[(&str, &str)]) {
        let rows = self.rows_in(table);
        let Some(step) = ROWS_IN_A_STATEMENT.checked_div(self.database.count(&rows).await as usize) else { return };
        let columns = columns_of(self.database, table).await;
        let value_of = |column: &String| match changes.iter().find(|(changed, _)| changed == column) {
            Some((_, value)) => value.to_string(),
            None => format!("original.`{column}`"),
        };
        let values = columns.iter().map(value_of).collect::<Vec<_>>().join(", ");
        let columns = columns.join("`, `");
        for first in (0..count).step_by(step) {
            let end = count.min(first + step);
            // Rows come in the order of their keys, which is the quickest for InnoDB.
            let insert = format!(
                "SET foreign_key_checks = 0; \
                 CREATE TEMPORARY TABLE original (original_row SERIAL PRIMARY KEY) SELECT * FROM {rows}; \
                 INSERT INTO {table} (`{columns}`) SELECT {values} FROM baselines.numbers JOIN original \
                 WHERE n >= {first} AND n < {end} ORDER BY n, original_row"
            );
            run_unlogged(self.database, &insert).await;
        }
    }
}

pub async fn tables_keyed_by(database: &Database, key: &str) -> Vec<String> {
    let select = format!(
        "SELECT table_name FROM information_schema.key_column_usage WHERE table_schema = DATABASE() \
         AND constraint_name = 'PRIMARY' AND ordinal_position = 1 AND column_name = '{key}' ORDER BY 1"
    );
    database.rows(&select).await
}

/// Leaves out those that MySQL fills in.
async fn columns_of(database: &Database, table: &str) -> Vec<String> {
    let select = format!(
        "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() \
         AND table_name = '{table}' AND extra NOT RLIKE 'auto_increment|(VIRTUAL|STORED) GENERATED'"
    );
    database.rows(&select).await
}
