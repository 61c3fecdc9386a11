//! A database for one test, and what other services would read from it.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use cartback::dev::MySqlServer;
use mysql_async::prelude::{FromRow, FromValue, Queryable};
use mysql_async::{Conn, Opts};

use super::spell;

/// One server for every test that does not harm it. Its thread never ends, so it lives as long as we do.
static SHARED: LazyLock<&'static MySqlServer> = LazyLock::new(|| {
    let (started, server) = mpsc::channel();
    std::thread::spawn(move || {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let mut locks = (0..).map(|slot| (slot, File::create(root.join(format!("mysql-{slot}.lock"))).unwrap()));
        let (slot, _lock) = locks.find(|(_, lock)| lock.try_lock().is_ok()).unwrap();
        let folder = root.join(format!("mysql-{slot}"));
        let _ = std::fs::remove_dir_all(&folder);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = runtime.block_on(MySqlServer::start(&folder, Database::QUICK_SERVER));
        started.send(server.map(|server| &*Box::leak(Box::new(server)))).unwrap();
        loop {
            std::thread::park();
        }
    });
    server.recv().unwrap().unwrap()
});

#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub url: String,
    pub port: u16,
}

impl Database {
    /// Commits survive `kill -9` of the server, though not of the machine.
    pub const QUICK_SERVER: &[&str] =
        &["--innodb-flush-log-at-trx-commit=2", "--skip-log-bin", "--max-connections=1000", "--performance-schema=OFF"];

    pub async fn new() -> Self {
        Self::on(*SHARED).await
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
        self.connect().await.query_drop(sql).await.unwrap();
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

    /// Holds the user's rows in `table` until the connection is dropped.
    pub async fn lock(&self, table: &str, user: &str) -> Conn {
        let mut connection = self.connect().await;
        let lock = format!("SELECT 1 FROM {table} FORCE INDEX (PRIMARY) WHERE user_id = '{user}' FOR UPDATE");
        connection.query_drop(format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; {lock}")).await.unwrap();
        connection
    }
}
