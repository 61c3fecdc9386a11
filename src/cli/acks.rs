//! The settings for when a write is answered.

use std::time::Duration;

use clap::{Args, value_parser};

use super::settings::duration;
use crate::service::Ack;

#[derive(Args)]
pub struct AckSettings {
    /// When a write is answered
    #[arg(long, env = "CARTBACK_ACK", default_value = "auto", ignore_case = true)]
    pub ack: Ack,
    /// The longest that a write waits for others to share its commit; 0s never waits
    #[arg(long, env = "CARTBACK_COMMIT_INTERVAL", default_value = "15ms", value_name = "DURATION")]
    #[arg(value_parser = commit_interval)]
    pub commit_interval: Duration,
    /// Under the redis ack, how many replicas must have a write: all that could be promoted
    #[arg(long, env = "CARTBACK_REDIS_REPLICAS", default_value = "0", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(..=100))]
    redis_replicas: u32,
}

impl AckSettings {
    /// The other acks rest on MySQL, and wait for no replica.
    pub fn replicas(&self) -> u32 {
        if self.ack == Ack::Redis { self.redis_replicas } else { 0 }
    }
}

/// A merge waits three times, and has to fit in a request's deadline.
fn commit_interval(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|&interval| interval <= Duration::from_secs(1)).ok_or("it must be at most 1s")
}
