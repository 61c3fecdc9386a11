//! Writing: work out a cart's next version here, and have Redis take it if the cart has not moved on.
//!
//! All the waiting writes to a cart become one call to `lua/write.lua`. If our copy was missing
//! or out of date, the script answers with the cart, and the writes lead the next batch.

use std::sync::Arc;

use super::copies::Seen;
use super::{Cache, Cached};
use crate::batcher::{Job, OnCart};
use crate::cart::{Limits, Refusal, UserId, Write};
use crate::outage::Unavailable;

/// How much of the cart a write answers with.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Whole,
    /// Perhaps no more than the version, so that a large cart need not be read.
    VersionOnly,
}

pub struct Written {
    pub cached: Arc<Cached>,
    /// The cart as the write found it.
    pub before: Arc<Cached>,
    /// The write's idempotency key had been seen, so nothing changed.
    pub replayed: bool,
    /// The write was to absorb a move, and the cart declined it.
    pub declined: bool,
}

pub enum Outcome {
    Written(Written),
    Refused(Refusal),
    /// The cart has to be loaded first.
    Cold,
    /// The cart is frozen by a move, which has to be finished first.
    Moving,
}

pub struct Request {
    pub user: UserId,
    pub write: Write,
    pub detail: Detail,
    /// The cart as the script answered this request's last try.
    pub fetched: Option<Seen>,
}

impl OnCart for Box<Request> {
    fn user(&self) -> &UserId {
        &self.user
    }
}

pub type WriteJob = Job<Box<Request>, Outcome>;

impl Cache {
    pub async fn write(&self, user: &UserId, write: &Write, detail: Detail) -> Result<Outcome, Unavailable> {
        if write.changes.len() > Limits::LINES_CEILING as usize {
            // No cart can be this large, so other writes need not wait while we find that out.
            return Ok(Outcome::Refused(Refusal::TooManyLines(self.limits.max_lines)));
        }
        let request = Request { user: user.clone(), write: write.clone(), detail, fetched: None };
        self.writer.write(&self.runner, Box::new(request)).await
    }
}
