//! `serve` and `worker`.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::settings::{Servers, secret};
use crate::api::{self, Keys, Role};
use crate::service::Carts;

const MIN_KEY_CHARS: usize = 16;
const BACKLOG: u32 = 4096;
/// With the wait for requests in flight, this fits in Kubernetes' default grace period.
const LAST_FLUSH: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Listen {
    /// The address to serve HTTP on
    #[arg(long, env = "CARTBACK_LISTEN", default_value = "127.0.0.1:8080", value_parser = address, value_name = "HOST:PORT")]
    pub listen: SocketAddr,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    listen: Listen,
    /// Leave background flushing to a worker
    #[arg(long, env = "CARTBACK_NO_FLUSH", value_parser = BoolishValueParser::new())]
    no_flush: bool,
    #[command(flatten)]
    keys: KeySettings,
    #[command(flatten)]
    servers: Servers,
}

#[derive(Args)]
pub struct Worker {
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    servers: Servers,
}

#[derive(Args)]
#[command(next_help_heading = "Keys")]
struct KeySettings {
    /// Bearer keys for carts: comma-separated, 16 or more characters each
    #[arg(long, env = "CARTBACK_STOREFRONT_KEYS", hide_env_values = true, value_name = "KEYS")]
    storefront_keys: Option<String>,
    /// A file that holds the storefront keys
    #[arg(long, env = "CARTBACK_STOREFRONT_KEYS_FILE", value_name = "FILE")]
    storefront_keys_file: Option<PathBuf>,
    /// Bearer keys for carts and checkouts
    #[arg(long, env = "CARTBACK_CHECKOUT_KEYS", hide_env_values = true, value_name = "KEYS")]
    checkout_keys: Option<String>,
    /// A file that holds the checkout keys
    #[arg(long, env = "CARTBACK_CHECKOUT_KEYS_FILE", value_name = "FILE")]
    checkout_keys_file: Option<PathBuf>,
    /// Bearer keys for everything
    #[arg(long, env = "CARTBACK_ADMIN_KEYS", hide_env_values = true, value_name = "KEYS")]
    admin_keys: Option<String>,
    /// A file that holds the admin keys
    #[arg(long, env = "CARTBACK_ADMIN_KEYS_FILE", value_name = "FILE")]
    admin_keys_file: Option<PathBuf>,
}

impl KeySettings {
    fn read(&self) -> anyhow::Result<Keys> {
        let mut keys = Vec::new();
        for (role, list, file) in [
            (Role::Storefront, &self.storefront_keys, &self.storefront_keys_file),
            (Role::Checkout, &self.checkout_keys, &self.checkout_keys_file),
            (Role::Admin, &self.admin_keys, &self.admin_keys_file),
        ] {
            let name = format!("CARTBACK_{}_KEYS", role.name().to_uppercase());
            let list = secret(&name, list, file)?.unwrap_or_default();
            for key in list.split([',', '\n']).map(str::trim).filter(|key| !key.is_empty()) {
                ensure!(
                    key.chars().count() >= MIN_KEY_CHARS,
                    "{name} has a key shorter than {MIN_KEY_CHARS} characters: make one with `openssl rand -hex 24`"
                );
                keys.push((key.to_owned(), role));
            }
        }
        ensure!(
            !keys.is_empty(),
            "no key is set: set CARTBACK_STOREFRONT_KEYS, CARTBACK_CHECKOUT_KEYS or CARTBACK_ADMIN_KEYS"
        );
        Ok(Keys::new(keys))
    }
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let (keys, carts) = (self.keys.read()?, self.servers.connect().await?);
        let flush_interval = (!self.no_flush).then_some(self.servers.carts.flush_interval);
        serve_until(stop_signal()?, self.listen.bind()?, carts, Some(keys), flush_interval).await
    }
}

impl Worker {
    pub async fn run(self) -> anyhow::Result<()> {
        let carts = self.servers.connect().await?;
        serve_until(stop_signal()?, self.listen.bind()?, carts, None, Some(self.servers.carts.flush_interval)).await
    }
}

impl Listen {
    pub fn bind(&self) -> anyhow::Result<TcpListener> {
        // The standard library's backlog of 128 would drop connections in a rush.
        let bind = || {
            let socket = if self.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(self.listen)?;
            socket.listen(BACKLOG)?.into_std()
        };
        bind().with_context(|| {
            format!("cannot listen on {}; choose another address with CARTBACK_LISTEN or --listen", self.listen)
        })
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("write HOST:PORT, such as 0.0.0.0:8080")
}

/// Catches the signals from now on, not from the first poll.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Serves until `stop`, then finishes the requests in flight and flushes for a while.
pub async fn serve_until(
    stop: impl Future<Output = ()>,
    listener: TcpListener,
    carts: Carts,
    keys: Option<Keys>,
    flush_interval: Option<Duration>,
) -> anyhow::Result<()> {
    carts.ack.log();
    // Dropped on return, which ends the tasks.
    let mut background = JoinSet::new();
    background.spawn(carts.clone().monitor());
    if let Some(interval) = flush_interval {
        background.spawn(carts.flusher.clone().run(interval));
    }
    let address = listener.local_addr()?;
    let server = api::server(listener, carts.clone(), keys)?;
    let handle = server.handle();
    let mut serving = tokio::spawn(server);
    tracing::info!("listening on http://{address}");

    tokio::select! {
        () = stop => tracing::info!("stopping"),
        ended = &mut serving => return Ok(ended??),
    }
    handle.stop(true).await;
    serving.await??;
    if flush_interval.is_some() {
        match tokio::time::timeout(LAST_FLUSH, carts.flusher.drain(|_| {})).await {
            Ok(Ok(tally)) if tally.failed_carts == 0 => {
                tracing::info!(carts = tally.stored_carts, "stored every dirty cart")
            }
            _ => tracing::warn!("some carts stay dirty in Redis, for the next flusher to store"),
        }
    }
    Ok(())
}
