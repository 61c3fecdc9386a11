//! The MySQL URL, and the settings that every connection needs. Errors never repeat the URL.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use mysql_async::{Conn, Opts, OptsBuilder, PoolConstraints, UrlError};
use tokio::sync::watch;

/// Literals are escaped for this character set and this SQL mode, whatever the server's defaults.
/// Our queries name their index, so the optimizer need not look up each id of a list to estimate it.
const SESSION: &str = "SET NAMES utf8mb4; \
    SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1, eq_range_index_dive_limit = 1, \
        innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, net_read_timeout = 5, net_write_timeout = 5; \
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
const DEFAULT_POOL_SIZE: usize = 8;
/// So that even a busy connection follows its address to another server in the end.
const CONNECTION_LIFE: Duration = Duration::from_secs(60);
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Its clones share one login, which can change.
#[derive(Clone)]
pub struct MySqlUrl {
    options: watch::Sender<Opts>,
}

impl MySqlUrl {
    /// `ca` is a PEM file to trust in place of the built-in certificates. It turns TLS on.
    pub fn parse(text: &str, ca: Option<&Path>) -> anyhow::Result<Self> {
        const FORM: &str =
            "it must look like mysql://user:password@host:3306/database, with special characters percent-encoded";
        let mut url = url::Url::parse(text).map_err(|_| anyhow!(FORM))?;
        let sets = |url: &url::Url, option| url.query_pairs().any(|(name, _)| name == option);
        if !sets(&url, "pool_max") {
            let least = url.query_pairs().find(|(name, _)| name == "pool_min").and_then(|(_, size)| size.parse().ok());
            url.query_pairs_mut().append_pair("pool_max", &DEFAULT_POOL_SIZE.max(least.unwrap_or(0)).to_string());
        }
        if !sets(&url, "pool_min") {
            url.query_pairs_mut().append_pair("pool_min", "0");
        }
        if ca.is_some() && !sets(&url, "require_ssl") {
            url.query_pairs_mut().append_pair("require_ssl", "true");
        }
        let options = Opts::from_url(url.as_str()).map_err(|error| match error {
            UrlError::UnknownParameter { param } => anyhow!("{param} is not a known option"),
            UrlError::InvalidParamValue { param, .. } => anyhow!("the value of {param} is not valid"),
            UrlError::InvalidPoolConstraints { .. } => anyhow!("pool_max must be at least 1, and at least pool_min"),
            _ => anyhow!(FORM),
        })?;
        ensure!(options.db_name().is_some(), "it must end with /DATABASE");

        let tls = options.ssl_opts().cloned().map(|tls| match ca {
            Some(ca) => tls.with_root_certs(vec![ca.to_owned().into()]).with_disable_built_in_roots(true),
            None => tls,
        });
        // Left on, the driver would go round a proxy whenever it finds the server's socket file.
        let options = OptsBuilder::from_opts(options).ssl_opts(tls).prefer_socket(false).into();
        Ok(Self { options: watch::Sender::new(options) })
    }

    /// Takes over the user and the password of `newer`, if the server accepts them. Says whether they have changed.
    pub async fn adopt_login(&self, newer: &Self) -> anyhow::Result<bool> {
        let current = self.plain();
        let wanted = newer.plain();
        let is_same_database = self.address() == newer.address() && current.db_name() == wanted.db_name();
        ensure!(is_same_database, "it names another server or database, and that takes a restart");
        if current.user() == wanted.user() && current.pass() == wanted.pass() {
            return Ok(false);
        }
        let candidate = Opts::from(OptsBuilder::from_opts(current).user(wanted.user()).pass(wanted.pass()));
        let log_in = async { Conn::new(candidate.clone()).await?.disconnect().await };
        let logged_in = tokio::time::timeout(CONNECT_TIMEOUT, log_in).await.context("timed out connecting")?;
        logged_in.map_err(|error| anyhow!(super::errors::root_cause(error)))?;
        self.options.send_replace(candidate);
        Ok(true)
    }

    pub(super) fn changes(&self) -> watch::Receiver<Opts> {
        self.options.subscribe()
    }

    pub fn address(&self) -> String {
        let options = self.plain();
        format!("{}:{}", options.ip_or_hostname(), options.tcp_port())
    }

    pub(super) fn pool_size(&self) -> usize {
        self.plain().pool_opts().constraints().max()
    }

    pub(super) fn plain(&self) -> Opts {
        self.options.borrow().clone()
    }

    pub(super) fn pooled(&self) -> Opts {
        let mut pool = self.plain().pool_opts().clone().with_reset_connection(false);
        if pool.inactive_connection_ttl().is_zero() {
            // The driver's default closes a connection as soon as it is returned.
            pool = pool.with_inactive_connection_ttl(Duration::from_secs(300));
        }
        if pool.abs_conn_ttl().is_none() {
            pool = pool.with_abs_conn_ttl(Some(CONNECTION_LIFE)).with_abs_conn_ttl_jitter(Some(CONNECTION_LIFE));
        }
        OptsBuilder::from_opts(self.plain()).pool_opts(pool).setup(vec![SESSION]).into()
    }

    /// Two connections: one holds the migration lock while the other migrates.
    pub(super) fn for_migrations(&self) -> Opts {
        let pool = self.plain().pool_opts().clone().with_constraints(PoolConstraints::new(0, 2).expect("0 < 2"));
        OptsBuilder::from_opts(self.plain()).pool_opts(pool).into()
    }
}
