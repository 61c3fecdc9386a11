//! A database for one test, and what other services would read from it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use cartback::dev::MySqlServer;
use mysql_async::prelude::{FromRow, FromValue, Queryable};
use mysql_async::{Conn, Opts, Row};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use super::{cartback, run, spell};

/// One server for every test that does not harm it.
static SHARED: LazyLock<&MySqlServer> = LazyLock::new(|| start_for_good(Database::QUICK_SERVER));

/// One server, with a binlog, for the tests that need it to themselves. They take turns.
static SPARE: LazyLock<Mutex<&MySqlServer>> = LazyLock::new(|| {
    Mutex::new(start_for_good(&[Database::QUICK_SERVER, &["--log-bin=binlog", "--sync-binlog=0"]].concat()))
});

/// Its thread never ends, so it lives as long as we do.
fn start_for_good(options: &[&'static str]) -> &'static MySqlServer {
    let options = options.to_vec();
    let (started, server) = mpsc::channel();
    std::thread::spawn(move || {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let mut locks = (0..).map(|slot| (slot, File::create(root.join(format!("mysql-{slot}.lock"))).unwrap()));
        let (slot, _lock) = locks.find(|(_, lock)| lock.try_lock().is_ok()).unwrap();
        let folder = root.join(format!("mysql-{slot}"));
        let _ = std::fs::remove_dir_all(&folder);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = runtime.block_on(MySqlServer::start(&folder, &options));
        started.send(server.map(|server| &*Box::leak(Box::new(server)))).unwrap();
        loop {
            std::thread::park();
        }
    });
    server.recv().unwrap().unwrap()
}

/// For each table, the statements that put its rows back.
pub type Backup = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub url: String,
    pub port: u16,
}

impl Database {
    /// Commits survive `kill -9` of the server, though not of the machine. Under `nosync` they cost no fsync, and cartback
    /// finds no fault with the server.
    pub const QUICK_SERVER: &[&str] = &[
        "--innodb-flush-method=nosync",
        "--skip-log-bin",
        "--max-connections=1000",
        "--performance-schema=OFF",
        // These spare the server CPU, most of all in creating tables.
        "--innodb-file-per-table=OFF",
        "--loose-innodb-log-writer-threads=OFF",
    ];

    /// Without tables.
    pub async fn new() -> Self {
        Self::on(*SHARED).await
    }

    /// As `cartback migrate` leaves it. It is a copy, which takes a fraction of the time that the migrations do.
    pub async fn migrated() -> Self {
        static SCRIPT: OnceCell<String> = OnceCell::const_new();
        let script = SCRIPT.get_or_init(Self::dump_migrated).await;
        let db = Self::new().await;
        db.run(script).await;
        db.run("UPDATE cartback_fence SET shop_id = UUID()").await;
        db
    }

    async fn dump_migrated() -> String {
        let original = Self::new().await;
        let mut migrate = cartback("", &original.url);
        migrate.arg("migrate");
        run(migrate).await.ok();
        let mut statements = vec!["SET foreign_key_checks = 0".to_owned()];
        for (table, rows) in original.back_up().await {
            let (_, definition): (String, String) =
                original.rows(&format!("SHOW CREATE TABLE {table}")).await.remove(0);
            statements.extend([definition, rows]);
        }
        statements.join("; ")
    }

    /// On a server that nobody else uses until the guard is dropped, so its global settings may be changed.
    pub async fn alone() -> (MutexGuard<'static, &'static MySqlServer>, Self) {
        let server = SPARE.lock().await;
        let mysql = Self {
            url: format!("mysql://root@127.0.0.1:{}/mysql", server.port),
            name: "mysql".into(),
            port: server.port,
        };
        mysql
            .run("SET GLOBAL read_only = OFF, GLOBAL binlog_format = ROW, GLOBAL innodb_flush_log_at_trx_commit = 1")
            .await;
        let db = Self::on(&server).await;
        (server, db)
    }

    /// An empty database of the same name on the shared server.
    pub async fn namesake(&self) -> Self {
        Self { url: SHARED.create_database(&self.name).await.unwrap(), name: self.name.clone(), port: SHARED.port }
    }

    pub async fn on(server: &MySqlServer) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("shop{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Self { url: server.create_database(&name).await.unwrap(), name, port: server.port }
    }

    pub fn url_through(&self, port: u16) -> String {
        format!("mysql://root@127.0.0.1:{port}/{}", self.name)
    }

    pub async fn connect(&self) -> Conn {
        let mut connection =
            Conn::new(Opts::from_url(&format!("{}?prefer_socket=false", self.url)).unwrap()).await.unwrap();
        connection.query_drop("SET NAMES utf8mb4").await.unwrap();
        connection
    }

    pub async fn run(&self, sql: &str) {
        let mut connection = self.connect().await;
        let mut results = connection.query_iter(sql).await.unwrap();
        // `query_drop` would not report an error in any statement but the first.
        while !results.is_empty() {
            results.collect::<Row>().await.unwrap();
        }
    }

    pub async fn rows<T: FromRow + Send + 'static>(&self, sql: &str) -> Vec<T> {
        self.connect().await.query(sql).await.unwrap()
    }

    pub async fn value<T: FromValue + Send + 'static>(&self, sql: &str) -> T {
        self.rows(sql).await.pop().unwrap()
    }

    pub async fn count(&self, from: &str) -> u64 {
        self.value(&format!("SELECT COUNT(*) FROM {from}")).await
    }

    /// The stored lines, spelled like `Reply::lines`.
    pub async fn lines(&self, user: &str) -> String {
        let select = "SELECT CONCAT(product_id, COALESCE(attributes, '')), quantity FROM cartback_items WHERE user_id = ? ORDER BY added_at";
        spell(self.connect().await.exec(select, (user,)).await.unwrap())
    }

    /// Every table at one moment.
    pub async fn back_up(&self) -> Backup {
        let mut connection = self.connect().await;
        connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT").await.unwrap();
        let mut backup = Backup::new();
        for table in connection.query::<String, _>("SHOW TABLES").await.unwrap() {
            let mut statements = format!("DELETE FROM {table}");
            for row in connection.query::<Row, _>(format!("SELECT * FROM {table}")).await.unwrap() {
                let values: Vec<_> = row.unwrap().iter().map(|value| value.as_sql(false)).collect();
                statements += &format!("; INSERT INTO {table} VALUES ({})", values.join(","));
            }
            backup.insert(table, statements);
        }
        backup
    }

    /// All at once, into tables that exist.
    pub async fn restore(&self, backup: &Backup) {
        let tables: Vec<_> = backup.values().map(String::as_str).collect();
        self.run(&format!("SET foreign_key_checks = 0; BEGIN; {}; COMMIT", tables.join("; "))).await;
    }

    /// Makes MySQL refuse any line with a quantity of 13, until `accept_13`.
    pub async fn refuse_13(&self) {
        let trigger = "CREATE TRIGGER unlucky BEFORE INSERT ON cartback_items FOR EACH ROW \
            IF NEW.quantity = 13 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'unlucky'; END IF";
        self.run(trigger).await;
    }

    pub async fn accept_13(&self) {
        self.run("DROP TRIGGER unlucky").await;
    }

    /// Holds the user's rows in `table` until the connection is dropped.
    pub async fn lock(&self, table: &str, user: &str) -> Conn {
        let mut connection = self.connect().await;
        let lock = format!("SELECT 1 FROM {table} FORCE INDEX (PRIMARY) WHERE user_id = '{user}' FOR UPDATE");
        connection.query_drop(format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; {lock}")).await.unwrap();
        connection
    }
}
