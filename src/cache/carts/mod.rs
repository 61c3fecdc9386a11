//! Reading and writing carts.
//!
//! The rules run here, in Rust, on this instance's copy of a cart. Redis only compares heads: it takes the result if
//! the copy was current, and otherwise answers with the cart. A read is a write that changes nothing.

mod blanks;
mod copies;
mod plan;
mod round;

use std::sync::Arc;

pub use self::copies::Copies;
pub use self::round::Round;

use super::scripts::Taken;
use super::{Cache, CachedCart, Clock, Lease, Stored, Unreadable};
use crate::cart::{Effect, Refusal, UserId, Write};
use crate::fence::Fence;
use crate::outage::Unavailable;

pub struct Request {
    pub user: UserId,
    /// `None` for a read.
    pub write: Option<Arc<Write>>,
    /// The cart as it was just loaded or fetched for this request. It may be too large to be kept as a copy.
    pub known: Option<Arc<CachedCart>>,
    /// It has waited so long for another writer's turn that the other must have died.
    pub ignores_turn: bool,
}

/// A cart as one call to Redis left it.
#[derive(Clone)]
pub struct Outcome {
    pub cached: Arc<CachedCart>,
    pub effect: Effect,
    /// The fence's revision, as it was known before the call. A commit of this cart has to pass the fence at it.
    pub revision: u64,
    pub unstored: Unstored,
    /// The shard's clock, if a flush took the cart.
    pub read_at: Option<Clock>,
}

/// How much of a cart the tables may lack.
#[derive(Clone, Copy, PartialEq)]
pub enum Unstored {
    Nothing,
    /// Any change, but of its idempotency keys only this many of the newest.
    Changes {
        new_keys: usize,
    },
    Anything,
}

/// Why a call has no outcome.
#[derive(Clone, Debug)]
pub enum Obstacle {
    Refused(Refusal),
    /// The cart has to be read from MySQL, under this lease.
    Cold(Lease),
    /// What Redis holds from an earlier generation has to be stored first.
    Unflushed,
    /// The shard has to be recovered, or the known fence is out of date.
    Unsealed,
    /// The batch had no room left for the cart.
    NoRoom,
    /// Another writer goes first.
    OthersTurn,
    Unreadable(Unreadable),
    Unavailable(Unavailable),
}

impl From<Unavailable> for Obstacle {
    fn from(error: Unavailable) -> Self {
        match error {
            Unavailable::Damaged => Self::Unreadable(Unreadable("its key holds no hash".into())),
            error => Self::Unavailable(error),
        }
    }
}

impl Cache {
    pub async fn submit(&self, request: Request) -> Result<Outcome, Obstacle> {
        self.rounds.submit(self.lane_of(&request.user), request).await?
    }

    /// The cart, if it has been read from MySQL under this lease already.
    pub fn loaded_under(&self, user: &UserId, lease: Lease) -> Option<Arc<CachedCart>> {
        self.copies.get(user).map(|copy| copy.cached).filter(|cached| cached.head.load.token == lease.token)
    }

    /// Lets every request for the cart start from this reading. The first to reach Redis installs it.
    pub fn share_load(&self, cached: &Arc<CachedCart>) {
        self.copies.keep(cached);
    }

    /// What Redis holds of these carts, of whatever generation, for storing.
    pub async fn take(&self, fence: &Fence, users: &[UserId]) -> Vec<Result<Option<Outcome>, Obstacle>> {
        let copies: Vec<_> = users.iter().map(|user| self.copies.get(user).map(|copy| copy.cached)).collect();
        let heads: Vec<_> = users.iter().zip(copies.iter().map(|copy| Some(&copy.as_ref()?.head))).collect();
        let replies = self.scripts.take(fence, &heads).await;

        let outcome = |user, copy, reply: Result<Taken, Unavailable>| match reply? {
            Taken::Found { text, is_dirty, clock } => {
                let fetched = text.map(|text| CachedCart::from_text(user, &text).map(Arc::new));
                let cached = fetched.transpose().map_err(Obstacle::Unreadable)?.or(copy);
                Ok(cached.map(|cached| Outcome {
                    cached,
                    effect: Effect::Applied,
                    revision: fence.revision,
                    unstored: if is_dirty { Unstored::Anything } else { Unstored::Nothing },
                    read_at: Some(clock),
                }))
            }
            Taken::Absent => Ok(None),
            Taken::NoRoom => Err(Obstacle::NoRoom),
            Taken::Unsealed => Err(Obstacle::Unsealed),
        };
        users.iter().zip(copies).zip(replies).map(|((user, copy), reply)| outcome(user, copy, reply)).collect()
    }

    /// Marks clean those of the carts that have not changed since. `fence` is the one that their commit passed.
    pub async fn clean(&self, fence: &Fence, stored: &[Stored<'_>]) -> Result<(), Unavailable> {
        self.scripts.clean(fence, self.settings.ttl, stored).await.into_iter().try_for_each(|reply| reply.map(drop))
    }

    /// Takes the clean carts among these out of Redis, and says for each whether it was clean.
    pub async fn evict(&self, users: &[UserId]) -> Result<Vec<bool>, Unavailable> {
        users.iter().for_each(|user| self.copies.forget(user));
        self.scripts.evict(users, false).await
    }

    /// Takes a cart out of Redis with whatever it has not stored.
    pub async fn discard(&self, user: &UserId) -> Result<(), Unavailable> {
        self.copies.forget(user);
        self.scripts.evict(std::slice::from_ref(user), true).await.map(drop)
    }
}
