//! The settings that commands share. Secrets are checked here and not by clap, which would echo them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, value_parser};

use super::acks::AckSettings;
use super::logins::Login;
use crate::cache::{Cache, CacheSettings, RedisUrl};
use crate::cart::Limits;
use crate::service::{Carts, Status};
use crate::store::MySqlUrl;

#[derive(Args)]
#[command(next_help_heading = "Servers")]
pub struct Servers {
    /// redis://, redis+sentinel://HOST,HOST/NAME or redis+cluster://HOST,HOST; rediss for TLS
    #[arg(long, env = "CARTBACK_REDIS_URL", hide_env_values = true, value_name = "URL")]
    redis_url: Option<String>,
    /// A file that holds the Redis URL
    #[arg(long, env = "CARTBACK_REDIS_URL_FILE", value_name = "FILE")]
    redis_url_file: Option<PathBuf>,
    /// PEM certificates to trust for Redis, in place of the system's
    #[arg(long, env = "CARTBACK_REDIS_CA_FILE", value_name = "FILE")]
    redis_ca_file: Option<PathBuf>,
    #[command(flatten)]
    pub mysql: MySql,
    #[command(flatten)]
    pub carts: CartSettings,
}

#[derive(Args)]
pub struct MySql {
    /// mysql://USER:PASSWORD@HOST:PORT/DATABASE
    #[arg(long, env = "CARTBACK_MYSQL_URL", hide_env_values = true, value_name = "URL")]
    mysql_url: Option<String>,
    /// A file that holds the MySQL URL
    #[arg(long, env = "CARTBACK_MYSQL_URL_FILE", value_name = "FILE")]
    mysql_url_file: Option<PathBuf>,
    /// PEM certificates to trust for MySQL; turns TLS on
    #[arg(long, env = "CARTBACK_MYSQL_CA_FILE", value_name = "FILE")]
    mysql_ca_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Carts")]
pub struct CartSettings {
    #[command(flatten)]
    acks: AckSettings,
    /// How long changes gather before they are stored
    #[arg(long, env = "CARTBACK_FLUSH_INTERVAL", default_value = "3s", value_parser = period, value_name = "DURATION")]
    pub flush_interval: Duration,
    /// How long events are kept, such as 7d. Without it there is no history, except under `dev`
    #[arg(long, env = "CARTBACK_HISTORY", value_parser = period_or_off, value_name = "DURATION")]
    pub history: Option<Duration>,
    /// How long a clean, idle cart stays in Redis
    #[arg(long, env = "CARTBACK_CACHE_TTL", default_value = "1h", value_parser = period, value_name = "DURATION")]
    cache_ttl: Duration,
    /// Megabytes of memory for this instance's copies of carts
    #[arg(long, env = "CARTBACK_COPIES_MB", default_value = "32", value_name = "MB")]
    #[arg(value_parser = value_parser!(u64).range(1..=1 << 20))]
    copies_mb: u64,
    /// Lets several shops share one Redis
    #[arg(long, env = "CARTBACK_KEY_PREFIX", default_value = "cartback", value_parser = prefix, value_name = "PREFIX")]
    key_prefix: String,
    /// The most lines in a cart
    #[arg(long, env = "CARTBACK_MAX_LINES", default_value = "1000", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Limits::LINES_CEILING)))]
    max_lines: u32,
    /// The largest quantity of a line
    #[arg(long, env = "CARTBACK_MAX_QUANTITY", default_value = "1000000", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Limits::QUANTITY_CEILING)))]
    max_quantity: u32,
}

impl MySql {
    pub fn url(&self) -> anyhow::Result<MySqlUrl> {
        self.url_if_set()?.context("CARTBACK_MYSQL_URL is not set: set it or --mysql-url, or try `cartback dev`")
    }

    fn url_if_set(&self) -> anyhow::Result<Option<MySqlUrl>> {
        let Some(url) = secret("CARTBACK_MYSQL_URL", &self.mysql_url, &self.mysql_url_file)? else { return Ok(None) };
        read_ca("CARTBACK_MYSQL_CA_FILE", self.mysql_ca_file.as_deref())?;
        MySqlUrl::parse(&url, self.mysql_ca_file.as_deref()).map(Some).context("CARTBACK_MYSQL_URL is not valid")
    }
}

impl Servers {
    fn redis_url(&self) -> anyhow::Result<RedisUrl> {
        let url = secret("CARTBACK_REDIS_URL", &self.redis_url, &self.redis_url_file)?;
        let url = url.context("CARTBACK_REDIS_URL is not set: set it or --redis-url, or try `cartback dev`")?;
        let ca = read_ca("CARTBACK_REDIS_CA_FILE", self.redis_ca_file.as_deref())?;
        RedisUrl::parse(&url, ca).context("CARTBACK_REDIS_URL is not valid")
    }

    /// From then on, the logins follow the files that they came from.
    pub async fn connect(&self) -> anyhow::Result<Carts> {
        let redis = self.redis_url()?;
        let mysql = self.mysql.url()?;
        let cache = self.carts.connect_to_redis(redis.clone()).await?;
        let carts = self.carts.connect_to_mysql(cache.clone(), &mysql).await?;
        if let Some(file) = &self.redis_url_file {
            tokio::spawn(Login::Redis(redis, cache).follow(file.clone()));
        }
        if let Some(file) = &self.mysql.mysql_url_file {
            tokio::spawn(Login::MySql(mysql).follow(file.clone()));
        }
        Ok(carts)
    }

    pub async fn status(&self) -> anyhow::Result<Status> {
        let cache = self.carts.connect_to_redis(self.redis_url()?).await?;
        let mysql = self.mysql.url_if_set()?;
        Ok(Status::of(&cache, mysql.as_ref(), self.carts.acks.ack).await?)
    }
}

impl CartSettings {
    /// Connects to both servers, and applies pending migrations.
    pub async fn connect(&self, redis: RedisUrl, mysql: &MySqlUrl) -> anyhow::Result<Carts> {
        let cache = self.connect_to_redis(redis).await?;
        self.connect_to_mysql(cache, mysql).await
    }

    async fn connect_to_mysql(&self, cache: Cache, mysql: &MySqlUrl) -> anyhow::Result<Carts> {
        migrate(mysql).await?;
        Carts::connect(cache, mysql, self.acks.ack, self.acks.commit_interval).await
    }

    pub fn limits(&self) -> Limits {
        Limits { max_lines: self.max_lines, max_quantity: self.max_quantity }
    }

    async fn connect_to_redis(&self, redis: RedisUrl) -> anyhow::Result<Cache> {
        let settings = CacheSettings {
            prefix: self.key_prefix.clone(),
            ttl: self.cache_ttl,
            limits: self.limits(),
            history: self.history.filter(|history| !history.is_zero()),
            replicas: self.acks.replicas(),
            local_bytes: self.copies_mb << 20,
        };
        let cache = Cache::connect(redis, settings).await;
        cache.context("cannot use Redis; check CARTBACK_REDIS_URL and that Redis 7 or later runs there")
    }
}

pub async fn migrate(mysql: &MySqlUrl) -> anyhow::Result<usize> {
    let advice =
        || format!("cannot use MySQL at {}; check CARTBACK_MYSQL_URL and that the database exists", mysql.address());
    mysql.migrate().await.with_context(advice)
}

/// A setting that may also come from the file that `NAME_FILE` names. Empty counts as unset.
pub fn secret(name: &str, value: &Option<String>, file: &Option<PathBuf>) -> anyhow::Result<Option<String>> {
    let value = match (value.clone().filter(|value| !value.trim().is_empty()), file) {
        (Some(_), Some(_)) => bail!("{name} and {name}_FILE are both set: keep one"),
        (_, Some(file)) => {
            std::fs::read_to_string(file).with_context(|| format!("cannot read {name}_FILE, {}", file.display()))?
        }
        (value, None) => value.unwrap_or_default(),
    };
    Ok(Some(value.trim_start_matches('\u{feff}').trim().to_owned()).filter(|value| !value.is_empty()))
}

fn read_ca(name: &str, file: Option<&Path>) -> anyhow::Result<Option<Vec<u8>>> {
    let Some(file) = file else { return Ok(None) };
    let pem = std::fs::read_to_string(file).with_context(|| format!("cannot read {name}, {}", file.display()))?;
    ensure!(pem.contains("BEGIN CERTIFICATE"), "{name} must hold PEM certificates, and {} has none", file.display());
    Ok(Some(pem.into()))
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text.trim()).map_err(|_| "write a duration such as 250ms, 3s, 1h or 90d")
}

fn period(text: &str) -> Result<Duration, &'static str> {
    let sensible = Duration::from_millis(10)..=Duration::from_secs(3650 * 86_400);
    Some(duration(text)?).filter(|period| sensible.contains(period)).ok_or("it must be between 10ms and 3650d")
}

/// Off is 0.
fn period_or_off(text: &str) -> Result<Duration, &'static str> {
    let is_off = ["", "off"].contains(&text.trim().to_lowercase().as_str()) || duration(text) == Ok(Duration::ZERO);
    if is_off { Ok(Duration::ZERO) } else { period(text) }
}

/// Braces would move the hash tag, and `*` or `[` would widen the scan of `resync`.
fn prefix(text: &str) -> Result<String, &'static str> {
    let plain = |character: char| character.is_ascii_alphanumeric() || "-_.:".contains(character);
    let valid = (1..=64).contains(&text.len()) && text.chars().all(plain);
    valid.then(|| text.to_owned()).ok_or("use 1 to 64 letters, digits and -_.:")
}
