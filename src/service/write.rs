//! Reads and writes: get the request through to Redis, and for a write, wait until it cannot be lost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Carts, Error};
use crate::cache::{CachedCart, Obstacle, Outcome, Request};
use crate::cart::{Command, Conditions, Effect, Limits, Refusal, UserId, Write};
use crate::fence::Shard;
use crate::flush::back_off;
use crate::metrics::METRICS;
use crate::outage::Unavailable;

/// A cold cart takes this many calls at most, when nothing else goes wrong. Later ones pause first.
const PROMPT_CALLS: u32 = 3;
/// How long a write waits for another writer's turn, should that one never come back.
const LONGEST_TURN: Duration = Duration::from_millis(250);

impl Carts {
    pub async fn read(&self, user: &UserId) -> Result<Arc<CachedCart>, Unavailable> {
        Ok(self.look(user).await?.cached)
    }

    pub async fn write(&self, user: &UserId, write: Write) -> Result<Outcome, Error> {
        let lines = write.command.line_count();
        if lines > Limits::LINES_CEILING as usize {
            // No cart can be this large, so other writes need not wait while we find that out.
            return Err(Refusal::TooManyLines(self.cache.limits().max_lines).into());
        }
        self.check_can_acknowledge()?;
        let outcome = self.apply(user, write).await?;
        self.acknowledge(&outcome).await?;
        if outcome.effect == Effect::Applied {
            METRICS.changes.inc_by(lines as u64);
        }
        Ok(outcome)
    }

    /// Returns once the tables hold the returned cart, or a later one.
    pub async fn sync(&self, user: &UserId, conditions: Conditions) -> Result<Outcome, Error> {
        self.faults.check_can_commit()?;
        let write = Write { command: Command::nothing(), conditions };
        let mut attempt = 0;
        loop {
            let outcome = self.apply(user, write.clone()).await?;
            match self.checkout_committer.commit(&outcome).await {
                // That state of the cart no longer counts, and the next one will do as well.
                Err(Unavailable::Unconfirmed) if attempt == 0 => attempt += 1,
                committed => return Ok(committed.map(|()| outcome)?),
            }
        }
    }

    /// A read, with what a commit of the cart needs.
    pub(super) async fn look(&self, user: &UserId) -> Result<Outcome, Unavailable> {
        self.submit(user, None).await?.map_err(|_| Unavailable::Unconfirmed)
    }

    /// Applies a write in Redis, after finishing any merge that has the cart frozen.
    pub(super) async fn apply(&self, user: &UserId, write: Write) -> Result<Outcome, Error> {
        let write = Arc::new(write);
        loop {
            let revision = self.cache.fence.get().revision;
            // The rare paths are boxed, so that they do not make every write's future larger.
            match self.submit(user, Some(write.clone())).await? {
                Ok(outcome) if outcome.effect == Effect::Frozen => drop(Box::pin(self.look_thawed(user)).await?),
                Ok(outcome) => return Ok(outcome),
                Err(refusal) if Box::pin(self.refusal_stands(user, revision)).await? => return Err(refusal.into()),
                Err(_) => {}
            }
        }
    }

    /// Calls Redis until the request has an outcome, and clears each obstacle in between.
    pub(super) async fn submit(
        &self,
        user: &UserId,
        write: Option<Arc<Write>>,
    ) -> Result<Result<Outcome, Refusal>, Unavailable> {
        let mut loaded = None;
        let mut first_obstacle: Option<Instant> = None;
        let mut lookups = &METRICS.cache_hits;
        for call in 1.. {
            let ignores_turn = first_obstacle.is_some_and(|since| since.elapsed() > LONGEST_TURN);
            let request = Request { user: user.clone(), write: write.clone(), known: loaded.take(), ignores_turn };
            match self.cache.submit(request).await {
                Ok(outcome) => {
                    lookups.inc();
                    return Ok(Ok(outcome));
                }
                Err(Obstacle::Refused(refusal)) => return Ok(Err(refusal)),
                Err(Obstacle::Cold(lease)) => {
                    lookups = &METRICS.cache_misses;
                    loaded = Some(self.loader.load(user, lease).await?);
                }
                Err(obstacle) => {
                    first_obstacle.get_or_insert_with(Instant::now);
                    Box::pin(self.clear(obstacle, user, call)).await?;
                }
            }
        }
        Err(Unavailable::TimedOut)
    }

    async fn clear(&self, obstacle: Obstacle, user: &UserId, calls: u32) -> Result<(), Unavailable> {
        let left = match obstacle {
            Obstacle::Unflushed => self.committer.store_leftover(user).await.err(),
            other => Some(other),
        };
        match left {
            Some(Obstacle::Unavailable(error)) => return Err(error),
            Some(Obstacle::Unsealed) => self.recovery.ensure_sealed(Shard::of(user)).await?,
            // If the damaged cart is clean, MySQL has it whole.
            Some(Obstacle::Unreadable(_)) if self.cache.evict(std::slice::from_ref(user)).await? == [false] => {
                return Err(Unavailable::Damaged);
            }
            _ => {}
        }
        if let Some(attempt) = calls.checked_sub(PROMPT_CALLS) {
            back_off(attempt).await;
        }
        Ok(())
    }
}
