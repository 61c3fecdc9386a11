//! A build of cartback with a database of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::carts::{Carts, cart_of, saving};
use crate::copies::{Original, tables_keyed_by};
use crate::mysql::{MySql, run_unlogged};
use crate::support::{Database, Instance, KEY, Redis, eventually, run};

/// No snapshots, and by default no append-only file.
pub const REDIS_SETTINGS: &str = "save \"\"";

pub struct Deployment {
    pub binary: PathBuf,
    pub database: Database,
    redis_url: String,
}

impl Deployment {
    /// Migrates the database, which keeps what earlier runs stored.
    pub async fn open(binary: &Path, name: &str, mysql: &MySql, redis: &Redis) -> Self {
        let database = mysql.database(name).await;
        let deployment = Self { binary: binary.into(), database, redis_url: redis.url.clone() };
        let migration = run(deployment.command(&["migrate"])).await;
        assert!(
            migration.code == 0,
            "{}The database `{name}` may be from a build with other migrations: pass --afresh to empty it",
            migration.stderr
        );
        deployment
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command(&self.binary, &self.redis_url, &self.database);
        command.args(arguments);
        command
    }

    /// Has cartback store one cart, and copies it over whatever these users had. No instance may be running.
    pub async fn store(&self, carts: Carts) -> Carts {
        let user = format!("original-{:08x}", rand::random::<u32>());
        self.store_original(&user, carts).await;
        for table in tables_keyed_by(&self.database, "user_id").await {
            run_unlogged(&self.database, &format!("DELETE FROM {}", carts.rows_in(&table))).await;
        }
        let original = Original { database: &self.database, key: "user_id", id: &user };
        original.copy(carts.users, &[("user_id", &carts.user_in_sql())]).await;
        original.delete().await;
        carts
    }

    async fn store_original(&self, user: &str, carts: Carts) {
        let redis = Redis::standalone(REDIS_SETTINGS).await;
        let mut serve = self.command(&["serve", "--ack=redis"]);
        serve.env("CARTBACK_REDIS_URL", &redis.url).env_remove("CARTBACK_HISTORY");
        let instance = start_ready(serve).await;
        instance.replace(user, cart_of(carts.lines)).await.ok();
        if carts.saved_lines > 0 {
            instance.patch(user, saving(carts.saved_lines)).await.ok();
        }
        instance.flush().await.ok();
        // The API would refuse some of these.
        if let Some(attributes) = carts.attributes {
            let update = format!("UPDATE cartback_items SET attributes = {attributes} WHERE user_id = '{user}'");
            run_unlogged(&self.database, &update).await;
        }
    }
}

/// A cartback or a baseline, on these servers.
pub fn command(binary: &Path, redis_url: &str, database: &Database) -> Command {
    let mut command = Command::new(binary);
    command.env("CARTBACK_REDIS_URL", redis_url).env("CARTBACK_MYSQL_URL", &database.url);
    command.env("CARTBACK_ADMIN_KEYS", KEY);
    command
}

pub async fn start_ready(command: Command) -> Instance {
    let instance = Instance::start(command).await;
    eventually("the instance is ready", async || instance.send("GET /readyz").await.succeeded()).await;
    instance
}
