//! Reads and writes. A write is answered only once it cannot be lost.

use std::sync::Arc;

use super::{Carts, Error, Written};
use crate::cache::CachedCart;
use crate::cart::{Command, Conditions, Effect, Limits, Refusal, UserId, Write};
use crate::metrics::METRICS;
use crate::outage::Unavailable;

impl Carts {
    pub async fn read(&self, user: &UserId) -> Result<Arc<CachedCart>, Error> {
        Ok(self.look(user).await?.cached)
    }

    pub async fn write(&self, user: &UserId, write: Write) -> Result<Written, Error> {
        let lines = write.command.line_count();
        if lines > Limits::LINES_CEILING as usize {
            // No cart can be this large, so other writes need not wait while we find that out.
            return Err(Refusal::TooManyLines(self.cache.limits().max_lines).into());
        }
        self.check_can_acknowledge()?;
        let written = self.apply(user, write).await?;
        self.acknowledge(&written.seen).await?;
        if written.effect == Effect::Applied {
            METRICS.changes.inc_by(lines as u64);
        }
        Ok(written)
    }

    /// Returns once the tables hold the returned cart, or a later one.
    pub async fn sync(&self, user: &UserId, conditions: Conditions) -> Result<Written, Error> {
        self.faults.check_can_commit()?;
        let write = Write { command: Command::nothing(), conditions };
        let mut attempt = 0;
        loop {
            let written = self.apply(user, write.clone()).await?;
            match self.checkout_committer.commit(&written.seen).await {
                // That state of the cart no longer counts, and the next one will do as well.
                Err(Unavailable::Unconfirmed) if attempt == 0 => attempt += 1,
                committed => return Ok(committed.map(|()| written)?),
            }
        }
    }

    /// Applies a write in Redis, after finishing any merge that has the cart frozen.
    pub(super) async fn apply(&self, user: &UserId, write: Write) -> Result<Written, Error> {
        let write = Arc::new(write);
        loop {
            let written = self.send(user, write.clone()).await?;
            if written.effect != Effect::Frozen {
                return Ok(written);
            }
            Box::pin(self.look_thawed(user)).await?;
        }
    }
}
