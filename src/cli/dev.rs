//! `dev`: private servers, then `serve`.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;

use super::listen::Listen;
use super::serve::Instance;
use super::settings::CartSettings;
use super::signals::Signals;
use crate::api::{ApiKeys, Role};
use crate::cache::RedisUrl;
use crate::dev::{self, MySqlServer, RedisServer};
use crate::store::MySqlUrl;

const KEY: &str = "dev";
const DATABASE: &str = "cartback";
const HISTORY: Duration = Duration::from_secs(7 * 86_400);

#[derive(Args)]
pub struct Dev {
    #[command(flatten)]
    listen: Listen,
    /// Where the private Redis and MySQL keep their data
    #[arg(long, env = "CARTBACK_DATA_DIR", default_value = ".cartback", value_name = "FOLDER")]
    data_dir: PathBuf,
    #[command(flatten)]
    carts: CartSettings,
}

impl Dev {
    pub async fn run(mut self) -> anyhow::Result<()> {
        self.carts.history.get_or_insert(HISTORY);
        ensure!(
            self.listen.listen.ip().is_loopback(),
            "`dev` has a well-known key, so it listens on loopback only: use `serve`"
        );
        let listener = self.listen.bind()?;
        let _lock = self.lock_data_dir()?;
        let mut signals = Signals::catch()?;

        eprintln!("Starting Redis and MySQL, with data in {} ...", self.data_dir.display());
        let redis_dir = self.data_dir.join("redis");
        let mysql_dir = self.data_dir.join("mysql");
        let starting = async {
            tokio::try_join!(RedisServer::start(&redis_dir, dev::DURABLE), MySqlServer::start(&mysql_dir, &[]))
        };
        let (mut redis, mut mysql) = tokio::select! {
            servers = starting => servers?,
            _ = signals.next() => return Ok(()),
        };
        let mysql_url = mysql.create_database(DATABASE).await?;
        let carts =
            self.carts.connect(RedisUrl::parse(&redis.url(), None)?, &MySqlUrl::parse(&mysql_url, None)?).await?;

        let address = listener.local_addr()?;
        println!(
            "\ncartback is ready at http://{address}, with the key `{KEY}`. Ctrl-C stops it.\n\n\
             Try    curl -X PUT http://{address}/v1/carts/ada/items/teapot -H 'Authorization: Bearer {KEY}' \
             -H 'Content-Type: application/json' -d '{{\"quantity\": 2}}'\n\
             Docs   http://{address}/docs\n\
             MySQL  {} {DATABASE}\n\
             Redis  {}\n\n\
             For other commands:\n  export CARTBACK_REDIS_URL={} CARTBACK_MYSQL_URL={mysql_url}\n",
            mysql.client_command(),
            redis.client_command(),
            redis.url(),
        );
        self.write_client_script(&format!("{} {DATABASE}", mysql.client_command()))?;
        let instance = Instance {
            carts,
            keys: Some(ApiKeys::new(&[(KEY.to_owned(), Role::Admin)])),
            flush_interval: Some(self.carts.flush_interval),
            drain_for: Duration::ZERO,
            threads: self.listen.threads(),
        };
        let served = instance.serve(listener, signals).await;
        tokio::join!(redis.process.stop(), mysql.process.stop());
        served
    }

    fn lock_data_dir(&self) -> anyhow::Result<File> {
        let folder = self.data_dir.display();
        let lock = std::fs::create_dir_all(&self.data_dir).and_then(|()| File::create(self.data_dir.join("lock")));
        let lock = lock.with_context(|| format!("cannot write to {folder}; choose another folder with --data-dir"))?;
        ensure!(
            lock.try_lock().is_ok(),
            "another `cartback dev` is using {folder}: stop it, or choose another --data-dir"
        );
        Ok(lock)
    }

    /// The port differs from run to run, and this gives docs one command that always works.
    fn write_client_script(&self, command: &str) -> std::io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        let script = self.data_dir.join("sql");
        std::fs::write(&script, format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
        std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755))
    }
}
