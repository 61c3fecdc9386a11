//! What goes into a script for each cart or shard, and what comes back.

use std::time::{Duration, Instant};

use super::Epoch;
use super::keys::Shard;
use crate::cart::UserId;
use crate::outage::Unavailable;

/// One cart's or one shard's part in a batch.
pub struct Call {
    pub shard: Shard,
    pub user: Option<UserId>,
    pub arguments: Arguments,
}

impl Call {
    pub fn on_cart(user: &UserId, arguments: impl Into<Arguments>) -> Self {
        Self { shard: Shard::of(user), user: Some(user.clone()), arguments: arguments.into() }
    }

    /// A call for each user, whose argument is the user's id.
    pub fn naming(users: &[UserId]) -> Vec<Self> {
        users.iter().map(|user| Self::on_cart(user, user.as_ref())).collect()
    }

    pub fn on_shard(shard: Shard, arguments: impl Into<Arguments>) -> Self {
        Self { shard, user: None, arguments: arguments.into() }
    }

    pub fn on_every_shard() -> Vec<Self> {
        Shard::all().map(|shard| Self::on_shard(shard, "")).collect()
    }
}

/// A list of strings, end to end in one buffer.
#[derive(Default)]
pub struct Arguments {
    text: String,
    ends: Vec<usize>,
}

impl Arguments {
    pub fn with_capacity(count: usize) -> Self {
        Self { text: String::with_capacity(32 * count), ends: Vec::with_capacity(count) }
    }

    /// Adds one argument, made of these parts.
    pub fn push(&mut self, parts: &[&str]) {
        self.text.extend(parts.iter().copied());
        self.ends.push(self.text.len());
    }

    /// Adds how many arguments `list` has, and then those.
    pub fn push_counted(&mut self, list: &Self) {
        self.push(&[itoa::Buffer::new().format(list.ends.len())]);
        list.iter().for_each(|argument| self.push(&[argument]));
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.ends.iter().scan(0, |start, &end| Some(&self.text[std::mem::replace(start, end)..end]))
    }
}

impl<Text: Into<String>> From<Text> for Arguments {
    fn from(only: Text) -> Self {
        let text = only.into();
        Self { ends: vec![text.len()], text }
    }
}

#[derive(Clone)]
pub struct Reply {
    pub epoch: Epoch,
    pub clock: Clock,
    pub text: String,
}

/// Redis's clock, as a reply showed it. Versions follow it, so that instances need not agree on the time.
#[derive(Clone, Copy)]
pub struct Clock {
    pub micros: u64,
    read: Instant,
}

impl Clock {
    pub fn showing(micros: u64) -> Self {
        Self { micros, read: Instant::now() }
    }

    pub fn age(self) -> Duration {
        self.read.elapsed()
    }

    pub fn now(self) -> u64 {
        self.micros + self.age().as_micros() as u64
    }
}

pub type Answer = Result<Reply, Unavailable>;
