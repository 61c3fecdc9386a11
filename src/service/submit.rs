//! Gets one request through to Redis, and clears each obstacle on the way.

use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::erase::erases;
use super::{Carts, Error};
use crate::cache::{Answer, CachedCart, Damaged, Lease, Obstacle, Request, Seen};
use crate::cart::{Command, Effect, UserId, Write};
use crate::fence::Shard;
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::retry::back_off;

/// A cold cart takes this many calls at most, when nothing else goes wrong. Later ones pause first.
const PROMPT_CALLS: u32 = 3;
/// How long a write waits for another writer's turn, should that one never come back.
const LONGEST_TURN: Duration = Duration::from_millis(250);

/// A write that Redis has taken, and the cart as it left it.
pub struct Written {
    pub seen: Seen,
    pub effect: Effect,
}

impl Carts {
    /// A read, with what a commit of the cart needs.
    pub(super) async fn look(&self, user: &UserId) -> Result<Seen, Error> {
        Ok(self.submit(user, None).await?.seen)
    }

    /// Sends a write as it is: a frozen cart answers with that effect.
    pub(super) async fn send(&self, user: &UserId, write: Arc<Write>) -> Result<Written, Error> {
        let Answer { seen, effect } = self.submit(user, Some(write)).await?;
        Ok(Written { seen, effect: effect.expect("a write has an effect") })
    }

    async fn submit(&self, user: &UserId, write: Option<Arc<Write>>) -> Result<Answer, Error> {
        let command = write.as_ref().map(|write| &write.command);
        let erasure = command.filter(|command| matches!(command, Command::Erase { .. } | Command::Purge { .. }));
        let mut known = None;
        let mut first_obstacle: Option<Instant> = None;
        let mut lookups = &METRICS.cache_hits;
        for call in 1.. {
            let ignores_turn = first_obstacle.is_some_and(|since| since.elapsed() > LONGEST_TURN);
            let request = Request { user: user.clone(), write: write.clone(), known: known.take(), ignores_turn };
            // The rare paths are boxed, so that they do not make every request's future larger.
            known = match (self.cache.submit(request).await, erasure) {
                (Ok(answer), _) => {
                    lookups.inc();
                    return Ok(answer);
                }
                (Err(Obstacle::Cold(lease)), None) => {
                    lookups = &METRICS.cache_misses;
                    Some(self.loader.load(user, lease).await?)
                }
                (Err(Obstacle::Cold(lease)), Some(erasure)) => {
                    Some(Box::pin(self.load_for(erasure, user, lease)).await?)
                }
                (Err(Obstacle::FullOfEvents(seen)), _) => {
                    let has_room = !seen.cached.is_full_of_events() || Box::pin(self.store_events(&seen)).await?;
                    has_room.then_some(seen.cached)
                }
                (Err(Obstacle::Damaged(damaged)), _) => Box::pin(self.get_past(damaged, user, erasure)).await?,
                (Err(obstacle), _) => {
                    first_obstacle.get_or_insert_with(Instant::now);
                    Box::pin(self.clear(obstacle, user, call)).await?;
                    None
                }
            };
        }
        Err(Unavailable::TimedOut.into())
    }

    async fn load_for(&self, erasure: &Command, user: &UserId, lease: Lease) -> Result<Arc<CachedCart>, Unavailable> {
        let remains = self.loader.load_remains(user, lease).await?;
        if erases(erasure, &remains.cart) { Ok(remains) } else { self.loader.load(user, lease).await }
    }

    /// Returns what the next call is to start from, if anything.
    async fn get_past(
        &self,
        damaged: Damaged,
        user: &UserId,
        erasure: Option<&Command>,
    ) -> Result<Option<Arc<CachedCart>>, Unavailable> {
        // If the cart is clean, MySQL has it whole.
        if self.cache.evict(slice::from_ref(user)).await? == [true] {
            return Ok(None);
        }
        match (erasure, damaged.remains) {
            (Some(erasure), Some(remains)) if erases(erasure, &remains.cart) => Ok(Some(remains)),
            (Some(Command::Erase { .. }), None) => self.cache.discard(user).await.map(|()| None),
            _ => Err(Unavailable::Damaged),
        }
    }

    async fn clear(&self, obstacle: Obstacle, user: &UserId, calls: u32) -> Result<(), Error> {
        match obstacle {
            Obstacle::Refused(refusal, generation) if self.refusal_stands(user, &generation).await? => {
                return Err(refusal.into());
            }
            Obstacle::Unavailable(error) => return Err(error.into()),
            Obstacle::Unsealed => drop(self.recovery.ensure_sealed(Shard::of(user)).await?),
            _ => {}
        }
        if let Some(attempt) = calls.checked_sub(PROMPT_CALLS) {
            back_off(attempt).await;
        }
        Ok(())
    }
}
