//! The servers that are compared.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contender {
    Ceiling,
    Direct,
    Textbook,
    /// cartback with its default ack
    Default,
    /// cartback with the `redis` ack
    Redis,
    /// cartback with the `mysql` ack
    Mysql,
    /// cartback with the `redis` ack, waiting for one replica
    Replicated,
    /// The earlier release with its default ack
    Released,
    /// The earlier release with the `redis` ack
    ReleasedRedis,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ceiling => "ceiling",
            Self::Direct => "direct",
            Self::Textbook => "textbook",
            Self::Default => "cartback",
            Self::Redis => "cartback, redis ack",
            Self::Mysql => "cartback, mysql ack",
            Self::Replicated => "cartback, redis ack, replica",
            Self::Released => "earlier release",
            Self::ReleasedRedis => "earlier release, redis ack",
        }
    }

    /// The baseline that makes the same promise about acknowledged writes.
    pub fn peer(self) -> Option<Self> {
        match self {
            Self::Default | Self::Mysql | Self::Replicated | Self::Released => Some(Self::Direct),
            Self::Redis | Self::ReleasedRedis => Some(Self::Textbook),
            Self::Ceiling | Self::Direct | Self::Textbook => None,
        }
    }

    pub fn is_baseline(self) -> bool {
        self.peer().is_none()
    }

    pub fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Ceiling | Self::Direct | Self::Textbook => &[],
            Self::Default | Self::Released => &[("CARTBACK_ACK", "auto")],
            Self::Redis | Self::ReleasedRedis => &[("CARTBACK_ACK", "redis")],
            Self::Mysql => &[("CARTBACK_ACK", "mysql")],
            Self::Replicated => &[("CARTBACK_ACK", "redis"), ("CARTBACK_REDIS_REPLICAS", "1")],
        }
    }
}
