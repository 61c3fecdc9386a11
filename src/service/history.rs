//! A user's history, the feed, and the expiry of events.

use std::time::Duration;

use super::{Carts, Error};
use crate::cache::Seen;
use crate::cart::UserId;
use crate::outage::Unavailable;
use crate::retry::repeat;
use crate::store::{Direction, EventId, EventsJson, FeedCursor, FeedPage, UserEvents};

/// How long a cart's row may stay locked. An erasure and an export have no short deadline of their own.
const PATIENCE: Duration = Duration::from_secs(4);

impl Carts {
    pub fn keeps_history(&self) -> bool {
        self.cache.history().is_some()
    }

    /// Newest first, with the last of them if there are older ones.
    pub async fn history(
        &self,
        user: &UserId,
        before: Option<EventId>,
        limit: usize,
    ) -> Result<(EventsJson, Option<EventId>), Error> {
        if before.is_none() {
            self.look_with_events_stored(user).await?;
        }
        let wanted = UserEvents {
            user: user.clone(),
            direction: Direction::NewestFirst,
            since: None,
            through: None,
            with_erasures: true,
        };
        Ok(self.store.events(&wanted, before, limit).await?)
    }

    pub async fn feed(&self, cursor: Option<FeedCursor>, limit: usize) -> Result<FeedPage, Unavailable> {
        self.store.feed(cursor, limit).await
    }

    /// Runs for good, unless history is off.
    pub async fn expire_events(self) {
        let Some(history) = self.cache.history() else { return };
        let pause = (history / 8).clamp(Duration::from_millis(100), Duration::from_secs(60));
        repeat(pause, || self.store.expire_events(history)).await;
    }

    /// Looks at a cart, and returns once the tables have all its events.
    pub(super) async fn look_with_events_stored(&self, user: &UserId) -> Result<Seen, Error> {
        let looking = async {
            loop {
                let seen = self.look_thawed(user).await?;
                if self.store_events(&seen).await? {
                    return Ok(seen);
                }
            }
        };
        tokio::time::timeout(PATIENCE, looking).await.map_err(|_| Unavailable::TimedOut)?
    }

    /// Says whether the tables have them now. If not, that state of the cart no longer counts.
    pub(super) async fn store_events(&self, seen: &Seen) -> Result<bool, Unavailable> {
        if seen.cached.unstored_events().is_empty() {
            return Ok(true);
        }
        self.faults.check_can_commit()?;
        match self.committer.commit(seen).await {
            Ok(()) => seen.cached.note_stored(seen.cart().stamp),
            Err(Unavailable::Unconfirmed) => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }
}
