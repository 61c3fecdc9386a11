//! Reading and writing carts.
//!
//! The rules run here, in Rust, on a cart that this instance keeps. Redis only compares heads: it takes the result if
//! that cart was current, and otherwise answers with the cart. A read is a write that changes nothing.

mod blanks;
mod local;
mod plan;
mod round;

use std::sync::Arc;
use std::time::Duration;

pub use self::local::LocalCarts;
pub use self::round::Round;

use super::scripts::Taken;
use super::{Cache, CachedCart, Damaged, Lease, StoredNote};
use crate::cart::{Cart, Effect, Refusal, UserId, Write};
use crate::fence::{Fence, Generation};
use crate::outage::Unavailable;

pub struct Request {
    pub user: UserId,
    /// `None` for a read.
    pub write: Option<Arc<Write>>,
    /// The cart as it was just loaded or fetched for this request. It may be too large to be kept.
    pub known: Option<Arc<CachedCart>>,
    /// It has waited so long for another writer's turn that the other must have died.
    pub ignores_turn: bool,
}

/// A cart as one call to Redis left it. It counts for as long as the fence names the generation in its head.
#[derive(Clone, Debug)]
pub struct Seen {
    pub cached: Arc<CachedCart>,
    pub in_tables: InTables,
}

/// How much of a cart the tables are known to have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InTables {
    All,
    Only(StoredNote),
}

impl Seen {
    /// Redis tells only a write whether the cart is dirty.
    fn by_read(cached: Arc<CachedCart>) -> Self {
        Self { cached, in_tables: InTables::Only(StoredNote::default()) }
    }

    /// The cart's entry in the journal, and its next write, can then leave out the events that are stored.
    fn by_write(cached: Arc<CachedCart>, in_tables: InTables) -> Self {
        cached.note_stored(match in_tables {
            InTables::All => cached.cart.stamp,
            InTables::Only(note) => note.events_through,
        });
        Self { cached, in_tables }
    }

    pub fn cart(&self) -> &Cart {
        &self.cached.cart
    }

    pub fn generation(&self) -> &Generation {
        &self.cached.head.generation
    }
}

pub struct Answer {
    pub seen: Seen,
    /// `None` for a read.
    pub effect: Option<Effect>,
}

/// Why a call has no answer.
#[derive(Clone, Debug)]
pub enum Obstacle {
    /// By the cart, as it was in this generation.
    Refused(Refusal, Generation),
    /// The cart has no room for another event until the tables have those that it carries.
    FullOfEvents(Seen),
    /// The cart has to be read from MySQL, under this lease.
    Cold(Lease),
    /// The shard has to be recovered, or the known fence is out of date.
    Unsealed,
    /// The batch had no room left for the cart.
    NoRoom,
    /// Another writer goes first.
    OthersTurn,
    Damaged(Damaged),
    Unavailable(Unavailable),
}

impl From<Unavailable> for Obstacle {
    fn from(error: Unavailable) -> Self {
        match error {
            Unavailable::Damaged => Self::Damaged(Damaged::hash("its key holds no hash")),
            error => Self::Unavailable(error),
        }
    }
}

impl Cache {
    pub async fn submit(&self, request: Request) -> Result<Answer, Obstacle> {
        self.rounds.submit(self.lane_of(&request.user), request).await?
    }

    /// The cart, if it has been read from MySQL under this lease already.
    pub fn loaded_under(&self, user: &UserId, lease: Lease) -> Option<Arc<CachedCart>> {
        self.local.get(user).map(|local| local.cached).filter(|cached| cached.head == lease.0)
    }

    /// Lets every request for the cart start from this reading. The first to reach Redis installs it.
    pub fn share_load(&self, cached: &Arc<CachedCart>) {
        self.local.keep(cached);
    }

    /// What Redis holds of these carts, without loading those that it lacks.
    pub async fn take(&self, fence: &Fence, users: &[UserId]) -> Vec<Result<Option<Arc<CachedCart>>, Obstacle>> {
        let locals: Vec<_> = users.iter().map(|user| self.local.get(user).map(|local| local.cached)).collect();
        let heads: Vec<_> = users.iter().zip(locals.iter().map(|local| Some(&local.as_ref()?.head))).collect();
        let replies = self.scripts.take(fence, &heads).await;

        let cached = |user, local, reply: Result<Taken, Unavailable>| match reply? {
            Taken::Same => Ok(local),
            Taken::Cart(text) => Ok(Some(Arc::new(CachedCart::from_text(user, &text).map_err(Obstacle::Damaged)?))),
            Taken::Absent => Ok(None),
            Taken::NoRoom => Err(Obstacle::NoRoom),
            Taken::Unsealed => Err(Obstacle::Unsealed),
        };
        let taken = users.iter().zip(locals).zip(replies);
        taken.map(|((user, local), reply)| cached(user, local, reply)).collect()
    }

    /// Marks clean those of the stored carts that have not changed since.
    pub async fn clean(&self, stored: &[&CachedCart]) -> Result<(), Unavailable> {
        let mut with_ttls = Vec::with_capacity(stored.len());
        for &cached in stored {
            cached.note_stored(cached.cart.stamp);
            // Redis must not go on naming a user who is erased, or a guest who may be.
            let leaves = cached.cart.is_erased() || cached.cart.names_guest();
            if leaves {
                self.local.forget(&cached.cart.user_id);
            }
            with_ttls.push((cached, if leaves { Duration::ZERO } else { self.settings.ttl }));
        }
        self.scripts.clean(&with_ttls).await.into_iter().try_for_each(|reply| reply.map(drop))
    }

    /// Takes the clean carts among these out of Redis, and says for each whether it was clean.
    pub async fn evict(&self, users: &[UserId]) -> Result<Vec<bool>, Unavailable> {
        users.iter().for_each(|user| self.local.forget(user));
        self.scripts.evict(users, false).await.into_iter().collect()
    }

    /// Takes a dirty cart out of Redis too. Its shard is then recovered, and gets it back from the journal.
    pub async fn discard(&self, user: &UserId) -> Result<(), Unavailable> {
        self.local.forget(user);
        self.scripts.evict(std::slice::from_ref(user), true).await.remove(0).map(drop)
    }
}
