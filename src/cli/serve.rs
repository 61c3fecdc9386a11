//! `serve` and `worker`.

use std::net::TcpListener;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::task::JoinSet;

use super::keys::KeySettings;
use super::listen::Listen;
use super::settings::{Servers, duration};
use super::signals::{Signals, Stop};
use crate::api::{self, ApiKeys, Drain};
use crate::service::Carts;

/// With the drain and the wait for requests in flight, this fits in Kubernetes' default grace period.
const LAST_FLUSH: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    listen: Listen,
    /// Leave background flushing to a worker
    #[arg(long, env = "CARTBACK_NO_FLUSH", value_parser = BoolishValueParser::new())]
    no_flush: bool,
    /// How long to go on serving after SIGTERM, while /readyz fails
    #[arg(long, env = "CARTBACK_DRAIN", default_value = "5s", value_parser = duration, value_name = "DURATION")]
    drain: Duration,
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

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let keys = ApiKeys::new(&self.keys.read()?);
        let carts = self.servers.connect().await?;
        let signals = Signals::catch()?;
        tokio::spawn(self.keys.follow(keys.clone()));
        let instance = Instance {
            carts,
            keys: Some(keys),
            flush_interval: (!self.no_flush).then_some(self.servers.carts.flush_interval),
            drain_for: self.drain,
            threads: self.listen.threads(),
        };
        instance.serve(self.listen.bind()?, signals).await
    }
}

impl Worker {
    pub async fn run(self) -> anyhow::Result<()> {
        let instance = Instance {
            carts: self.servers.connect().await?,
            keys: None,
            flush_interval: Some(self.servers.carts.flush_interval),
            drain_for: Duration::ZERO,
            threads: self.listen.threads(),
        };
        let signals = Signals::catch()?;
        instance.serve(self.listen.bind()?, signals).await
    }
}

pub struct Instance {
    pub carts: Carts,
    /// `None` serves only the probes and the metrics.
    pub keys: Option<ApiKeys>,
    /// `None` leaves flushing to others.
    pub flush_interval: Option<Duration>,
    pub drain_for: Duration,
    pub threads: usize,
}

impl Instance {
    /// Serves until a signal. Then it drains, finishes the requests in flight, and flushes for a while.
    pub async fn serve(self, listener: TcpListener, mut signals: Signals) -> anyhow::Result<()> {
        // Dropped on return, which ends the tasks.
        let mut background = JoinSet::new();
        background.spawn(self.carts.clone().monitor());
        background.spawn(self.carts.clone().expire_events());
        if let Some(interval) = self.flush_interval {
            background.spawn(self.carts.flusher.clone().run(interval));
        }
        let address = listener.local_addr()?;
        let drain = Drain::default();
        let server = api::server(listener, self.threads, self.carts.clone(), self.keys.clone(), drain.clone())?;
        let handle = server.handle();
        let mut serving = tokio::spawn(server);
        tracing::info!("listening on http://{address}");

        let stop = tokio::select! {
            stop = signals.next() => stop,
            ended = &mut serving => return Ok(ended??),
        };
        drain.begin();
        if stop == Stop::Terminate && !self.drain_for.is_zero() {
            tracing::info!(seconds = self.drain_for.as_secs_f64(), "draining");
            // A second signal ends the wait.
            tokio::time::timeout(self.drain_for, signals.next()).await.ok();
        }
        tracing::info!("stopping");
        handle.stop(true).await;
        serving.await??;
        if self.flush_interval.is_some() {
            self.flush_once_more().await;
        }
        Ok(())
    }

    async fn flush_once_more(&self) {
        match tokio::time::timeout(LAST_FLUSH, self.carts.flusher.drain(|_| {})).await {
            Ok(Ok(tally)) if tally.failed_carts == 0 => {
                tracing::info!(carts = tally.stored_carts, "stored every dirty cart")
            }
            _ => tracing::warn!("some carts stay dirty in Redis, for the next flusher to store"),
        }
    }
}
