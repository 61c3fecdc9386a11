//! The benchmark's MySQL, whose data outlives a run, and its counters.

use std::fs::File;
use std::path::Path;

use cartback::dev::MySqlServer;
use mysql_async::Row;
use mysql_async::prelude::Queryable;

use crate::baselines;
use crate::support::Database;

/// Every stored cart fits in memory. Commits are as durable as by default.
const SETTINGS: &[&str] = &[
    "--innodb-buffer-pool-size=3G",
    "--innodb-buffer-pool-load-at-startup=OFF",
    "--loose-innodb-redo-log-capacity=1G",
    "--innodb-monitor-enable=trx_rw_commits",
    "--log-bin=binlog",
    "--max-connections=1000",
];

pub struct MySql {
    server: MySqlServer,
    /// Both baselines use one table. It also has `numbers`, from 0 up, to make rows from.
    pub baselines: Database,
    _lock: File,
}

impl MySql {
    pub async fn start(folder: &Path, numbers: usize) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let lock = File::create(folder.join("lock")).unwrap();
        assert!(lock.try_lock().is_ok(), "another benchmark is using {}", folder.display());
        let server = MySqlServer::start(folder, SETTINGS).await.unwrap();
        let baselines = open(&server, "baselines").await;
        baselines.run("PURGE BINARY LOGS BEFORE NOW()").await;
        baselines.run(baselines::TABLE).await;
        count_to(&baselines, numbers).await;
        Self { server, baselines, _lock: lock }
    }

    /// A clean stop spares the next run a crash recovery.
    pub async fn stop(mut self) {
        self.server.process.stop().await;
    }

    pub fn process_id(&self) -> u32 {
        self.server.process.id()
    }

    pub async fn database(&self, name: &str) -> Database {
        open(&self.server, name).await
    }

    pub async fn empty_database(&self, name: &str) -> Database {
        self.baselines.run(&format!("DROP DATABASE IF EXISTS {name}")).await;
        self.database(name).await
    }

    pub async fn rows_written(&self) -> f64 {
        let select = "SHOW GLOBAL STATUS WHERE Variable_name RLIKE '^Innodb_rows_(inserted|updated|deleted)$'";
        let counters: Vec<(String, f64)> = self.baselines.rows(select).await;
        counters.iter().map(|(_, count)| count).sum()
    }

    /// Of transactions that wrote, autocommitted ones too.
    pub async fn commits(&self) -> f64 {
        self.baselines.value("SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rw_commits'").await
    }

    pub async fn binlog_bytes(&self) -> f64 {
        let files: Vec<Row> = self.baselines.rows("SHOW BINARY LOGS").await;
        files.iter().map(|file| file.get::<f64, _>("File_size").unwrap()).sum()
    }
}

async fn open(server: &MySqlServer, name: &str) -> Database {
    Database { name: name.into(), url: server.create_database(name).await.unwrap(), port: server.port }
}

async fn count_to(database: &Database, limit: usize) {
    database.run("CREATE TABLE IF NOT EXISTS numbers (n INT PRIMARY KEY); INSERT IGNORE INTO numbers VALUES (0)").await;
    let mut count = database.count("numbers").await;
    while count < limit as u64 {
        run_unlogged(database, &format!("INSERT INTO numbers SELECT n + {count} FROM numbers")).await;
        count *= 2;
    }
}

/// Runs statements on one connection, and keeps them out of the binlog.
pub async fn run_unlogged(database: &Database, sql: &str) {
    let mut connection = database.connect().await;
    connection.query_drop("SET sql_log_bin = 0").await.unwrap();
    for statement in sql.split(';') {
        connection.query_drop(statement).await.unwrap();
    }
}
