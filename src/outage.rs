//! Why a request cannot be served right now, and the record that turns many failures into two log lines.

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A passing failure. Its text is for operators, and may name hosts.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("Redis: {0}")]
    Redis(Arc<str>),
    #[error("MySQL: {0}")]
    MySql(Arc<str>),
    #[error("too many requests are waiting")]
    Overloaded,
    #[error("the request ran out of time")]
    TimedOut,
    /// Both servers are up, but the step lost to another, and what became of it is not known.
    #[error("the cart could not be confirmed as stored")]
    Unconfirmed,
    #[error("the cart is damaged: `cartback status` says more")]
    Damaged,
    #[error("MySQL refuses to store the cart: `cartback status` says why")]
    Refused,
}

pub static REDIS: Failures = Failures { latest: Mutex::new(None), error: Unavailable::Redis };
pub static MYSQL: Failures = Failures { latest: Mutex::new(None), error: Unavailable::MySql };

/// A server's latest failure.
pub struct Failures {
    latest: Mutex<Option<(Instant, Arc<str>)>>,
    error: fn(Arc<str>) -> Unavailable,
}

impl Failures {
    /// Notes the failure for the outage log, and returns it as an error.
    pub fn record(&self, cause: impl Display) -> Unavailable {
        let cause: Arc<str> = cause.to_string().into();
        *self.latest.lock().unwrap() = Some((Instant::now(), cause.clone()));
        (self.error)(cause)
    }

    /// The cause of the latest failure, if it happened within `period`.
    fn within(&self, period: Duration) -> Option<Arc<str>> {
        let latest = self.latest.lock().unwrap().clone();
        latest.filter(|(at, _)| at.elapsed() < period).map(|(_, cause)| cause)
    }
}

/// Logs an outage when it starts and when it ends.
pub struct OutageLog {
    server: &'static str,
    failures: &'static Failures,
    started: Option<Instant>,
}

impl OutageLog {
    /// Longer than any one wait, so that a server that hangs does not seem to recover in between.
    const QUIET: Duration = Duration::from_secs(5);

    pub fn new(server: &'static str, failures: &'static Failures) -> Self {
        Self { server, failures, started: None }
    }

    pub fn update(&mut self) {
        match (self.failures.within(Self::QUIET), self.started) {
            (Some(cause), None) => {
                tracing::error!(%cause, "{} outage started", self.server);
                self.started = Some(Instant::now());
            }
            (None, Some(started)) => {
                let seconds = started.elapsed().saturating_sub(Self::QUIET).as_secs();
                tracing::info!(seconds, "{} outage ended", self.server);
                self.started = None;
            }
            _ => {}
        }
    }
}
