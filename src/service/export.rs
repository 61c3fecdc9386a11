//! All that erasing a user would remove. Checkouts and events have no limit, so they come a page at a time.

use std::sync::Arc;

use super::{Carts, Error};
use crate::cache::CachedCart;
use crate::cart::{Checkout, CheckoutId, Stamp, UserId};
use crate::store::{Direction, EventId, EventsJson, UserEvents};

const CHECKOUTS_PER_PAGE: usize = 100;
const EVENTS_PER_PAGE: usize = 500;

/// It holds no connection between two pages, so a slow reader costs nobody else.
pub struct Export {
    pub cached: Arc<CachedCart>,
    carts: Carts,
    /// `None` after the last page.
    checkouts_before: Option<Option<CheckoutId>>,
    /// The last is being read.
    histories: Vec<UserEvents>,
    last_event: Option<EventId>,
}

impl Carts {
    pub async fn export(&self, user: &UserId) -> Result<Export, Error> {
        let cached = self.look_with_events_stored(user).await?.cached;
        // The mark of an earlier erasure says nothing about the user.
        let events_of = |user: &UserId, since, through| UserEvents {
            user: user.clone(),
            direction: Direction::OldestFirst,
            since,
            through,
            with_erasures: false,
        };
        let mut histories = vec![events_of(user, None, None)];
        let guests = self.merged_guests(user, cached.cart.stamp).await?.guests;
        let own_carts: Vec<_> = guests.keys().chain([user]).collect();
        for (guest, &frozen) in &guests {
            // On a shared browser, what the guest did before it was merged into someone else is that person's.
            let since = match self.store.last_merge_elsewhere(guest, frozen, &own_carts).await? {
                Some(earlier) => Some(self.merge_end(guest, earlier).await? + 1),
                None => None,
            };
            histories.push(events_of(guest, since, Some(self.merge_end(guest, frozen).await?)));
        }
        histories.reverse();
        Ok(Export { cached, carts: self.clone(), checkouts_before: Some(None), histories, last_event: None })
    }

    /// The stamp of the guest's last event that belongs to the merge which froze it.
    async fn merge_end(&self, guest: &UserId, frozen: Stamp) -> Result<Stamp, Error> {
        Ok(self.store.merged_away_at(guest, frozen).await?.unwrap_or(frozen))
    }
}

impl Export {
    /// Newest first.
    pub async fn next_checkouts(&mut self) -> Result<Option<Vec<Checkout>>, Error> {
        let Some(before) = &self.checkouts_before else { return Ok(None) };
        let (page, more) = self.carts.checkouts(&self.cached.cart.user_id, before.as_ref(), CHECKOUTS_PER_PAGE).await?;
        // A page is empty with more to come only if its checkouts were just deleted.
        let last = page.last().map(|last| last.checkout_id.clone()).or_else(|| before.clone());
        self.checkouts_before = more.then_some(last);
        Ok(Some(page))
    }

    /// The user's, and then each guest's, oldest first.
    pub async fn next_events(&mut self) -> Result<Option<EventsJson>, Error> {
        let Some(history) = self.histories.last() else { return Ok(None) };
        let (page, last) = self.carts.store.events(history, self.last_event, EVENTS_PER_PAGE).await?;
        self.last_event = last;
        if last.is_none() {
            self.histories.pop();
        }
        Ok(Some(page))
    }
}
