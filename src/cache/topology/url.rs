//! The Redis URL forms. Errors never repeat the URL, which may hold a password.

use std::fmt;
use std::sync::{Arc, RwLock};

use anyhow::{Context, bail, ensure};
use deadpool_redis::redis::io::tcp::TcpSettings;
use deadpool_redis::redis::{self, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};
use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Topology {
    Standalone,
    Sentinel { service: String },
    Cluster,
}

impl Topology {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Standalone => "standalone",
            Self::Sentinel { .. } => "sentinel",
            Self::Cluster => "cluster",
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct Login {
    user: Option<String>,
    password: Option<String>,
}

impl Login {
    fn settings(self) -> RedisConnectionInfo {
        let mut settings = RedisConnectionInfo::default();
        if let Some(user) = self.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = self.password {
            settings = settings.set_password(password);
        }
        settings
    }
}

#[derive(Clone, PartialEq)]
struct Logins {
    data: Login,
    sentinel: Login,
}

/// Its clones share their logins, which can change.
#[derive(Clone)]
pub struct RedisUrl {
    pub topology: Topology,
    /// The server, the sentinels, or some of the Cluster's nodes.
    pub seeds: Vec<Address>,
    tls: bool,
    ca: Option<Vec<u8>>,
    database: i64,
    logins: Arc<RwLock<Logins>>,
}

impl RedisUrl {
    /// `ca` is a PEM file's content, to trust in place of the system's certificates.
    pub fn parse(text: &str, ca: Option<Vec<u8>>) -> anyhow::Result<Self> {
        const FORMS: &str = "it must start with redis://, redis+sentinel:// or redis+cluster://, or their rediss forms";
        let (scheme, rest) = text.split_once("://").context(FORMS)?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let mut path = path.split('/').filter(|segment| !segment.is_empty());

        let (transport, form) = scheme.split_once('+').unwrap_or((scheme, ""));
        ensure!(matches!(transport, "redis" | "rediss"), FORMS);
        let (topology, default_port) = match form {
            "" => (Topology::Standalone, 6379),
            "cluster" => (Topology::Cluster, 6379),
            "sentinel" => {
                let service =
                    path.next().context("it must end with /NAME, the name the sentinels know the primary by")?;
                (Topology::Sentinel { service: decode(service)? }, 26379)
            }
            _ => bail!(FORMS),
        };
        let seeds = hosts.split(',').map(|host| address(host.trim(), default_port));
        let seeds = seeds.collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(
            seeds.len() == 1 || topology != Topology::Standalone,
            "several hosts need redis+sentinel:// or redis+cluster://"
        );
        let tls = transport == "rediss";
        ensure!(tls || ca.is_none(), "a CA file is set, so it must start with rediss");

        let database = path.next().unwrap_or("0").parse().ok().context("the database must be a number")?;
        let (user, password) = login.split_once(':').unwrap_or(("", login));
        let unless_empty = |text: &str| (!text.is_empty()).then(|| decode(text)).transpose();
        let data = Login { user: unless_empty(user)?, password: unless_empty(password)? };
        let mut sentinel = Login::default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "sentinel_username" => sentinel.user = Some(value.into()),
                "sentinel_password" => sentinel.password = Some(value.into()),
                _ => bail!("its only options are sentinel_username and sentinel_password"),
            }
        }
        let logins = Arc::new(RwLock::new(Logins { data, sentinel }));
        Ok(Self { topology, seeds, tls, ca, database, logins })
    }

    /// Takes over the logins of `newer`, if the servers accept them. Says whether they have changed.
    pub async fn adopt_logins(&self, newer: &Self) -> anyhow::Result<bool> {
        let is_same_redis =
            (&self.topology, &self.seeds, self.database) == (&newer.topology, &newer.seeds, newer.database);
        ensure!(is_same_redis, "it names other servers or another database, and that takes a restart");
        if self.logins() == newer.logins() {
            return Ok(false);
        }
        super::check_logins(Self { logins: newer.logins.clone(), ..self.clone() }).await?;
        *self.logins.write().unwrap() = newer.logins();
        Ok(true)
    }

    fn logins(&self) -> Logins {
        self.logins.read().unwrap().clone()
    }

    /// How to connect to a sentinel or a data node.
    pub fn connection_info(&self, address: &Address) -> redis::RedisResult<ConnectionInfo> {
        let is_sentinel = matches!(self.topology, Topology::Sentinel { .. }) && self.seeds.contains(address);
        let logins = self.logins();
        let settings =
            if is_sentinel { logins.sentinel.settings() } else { logins.data.settings().set_db(self.database) };
        let Address { host, port } = address.clone();
        let address = match self.tls {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        let info = address
            .into_connection_info()?
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let Some(ca) = self.ca.clone() else { return Ok(info) };
        let certificates = redis::TlsCertificates { client_tls: None, root_cert: Some(ca) };
        Ok(redis::Client::build_with_tls(info, certificates)?.get_connection_info().clone())
    }
}

fn decode(text: &str) -> anyhow::Result<String> {
    let text = percent_decode_str(text).decode_utf8();
    Ok(text.context("a percent-encoded part is not UTF-8")?.into_owned())
}

fn address(text: &str, default_port: u16) -> anyhow::Result<Address> {
    const FORM: &str = "each server must be HOST or HOST:PORT";
    let url = url::Url::parse(&format!("redis://{text}")).context(FORM)?;
    let host = url.host_str().context(FORM)?.trim_matches(['[', ']']).to_owned();
    Ok(Address { host, port: url.port().unwrap_or(default_port) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentinel_url_keeps_its_two_logins_apart() {
        let url = "redis+sentinel://shop:p%40ss@a,[::1]:7000/carts/2?sentinel_password=watch";
        let url = RedisUrl::parse(url, None).unwrap();
        assert_eq!(url.topology, Topology::Sentinel { service: "carts".into() });
        assert_eq!(url.seeds.iter().map(Address::to_string).collect::<Vec<_>>(), ["a:26379", "::1:7000"]);

        let sentinel = url.connection_info(&url.seeds[0]).unwrap();
        assert_eq!(sentinel.redis_settings().password(), Some("watch"));
        let primary = url.connection_info(&Address { host: "b".into(), port: 6379 }).unwrap();
        let login = primary.redis_settings();
        assert_eq!((login.username(), login.password(), login.db()), (Some("shop"), Some("p@ss"), 2));
    }
}
