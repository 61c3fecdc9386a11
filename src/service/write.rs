//! Every change to a cart: apply it in Redis, then wait until it cannot be lost.

use super::load::count_lookup;
use super::{Carts, Error, until_confirmed};
use crate::cache::{Detail, Outcome, Written};
use crate::cart::{Conditions, Step, UserId, Write};
use crate::metrics::METRICS;
use crate::outage::Unavailable;

impl Carts {
    pub async fn write(&self, user: &UserId, write: &Write, detail: Detail) -> Result<Written, Error> {
        // A commit needs every line, whatever the caller does.
        let detail = if self.ack.is_write_back() { detail } else { Detail::Whole };
        let written = self.apply(user, write, detail).await?;
        self.acknowledge(&written.cached, Some(&written.before)).await?;
        if !written.replayed {
            METRICS.changes.inc_by(write.changes.len() as u64);
        }
        Ok(written)
    }

    /// Returns once MySQL holds the returned cart, or a later one.
    pub async fn sync(&self, user: &UserId, conditions: Conditions) -> Result<Written, Error> {
        self.write_through(user, &Write { conditions, ..Write::default() }).await
    }

    /// Removes the cart's lines, keys and checkouts from both stores.
    pub async fn erase(&self, user: &UserId) -> Result<(), Error> {
        let erase = Write { replace: true, step: Some(Step::Erase), ..Write::default() };
        self.write_through(user, &erase).await?;
        Ok(self.cache.evict(std::slice::from_ref(user)).await?)
    }

    /// Applies a write that is safe to repeat, and commits it whatever the ack mode.
    pub(super) async fn write_through(&self, user: &UserId, write: &Write) -> Result<Written, Error> {
        until_confirmed(|| async {
            let written = self.apply(user, write, Detail::Whole).await?;
            self.checkout_committer.commit(&written.cached, Some(&written.before)).await?;
            Ok(written)
        })
        .await
    }

    /// Applies a write in Redis, after finishing any merge that has the cart frozen.
    pub(super) async fn apply(&self, user: &UserId, write: &Write, detail: Detail) -> Result<Written, Error> {
        loop {
            match self.try_apply(user, write, detail).await? {
                Outcome::Written(written) => return Ok(written),
                Outcome::Refused(refusal) => return Err(refusal.into()),
                // Boxed, so that this rare path does not make every write's future larger.
                Outcome::Moving | Outcome::Cold => drop(Box::pin(self.read_settled(user)).await?),
            }
        }
    }

    /// Loads the cart if need be, so the outcome is never `Cold`.
    pub(super) async fn try_apply(&self, user: &UserId, write: &Write, detail: Detail) -> Result<Outcome, Unavailable> {
        let mut misses = 0;
        loop {
            let outcome = self.cache.write(user, write, detail).await?;
            if !matches!(outcome, Outcome::Cold) {
                count_lookup(misses);
                return Ok(outcome);
            }
            misses += 1;
            self.load(user).await?;
        }
    }
}
