//! The list of abandoned carts.

use std::time::{Duration, Instant};

use super::Carts;
use crate::cache::Obstacle;
use crate::cart::{Line, Metadata, UserId};
use crate::clock;
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::{IdleCart, IdleFilter, IdlePage, Loaded};

/// A search answers with what it has after this long.
const SEARCH_TIME: Duration = Duration::from_secs(2);
/// A page with items takes no more carts once it has this many lines, or they are this large.
const PAGE_LINES: usize = 2000;
const PAGE_BYTES: usize = 1 << 20;

impl Carts {
    /// In the order of user ids.
    pub async fn abandoned(
        &self,
        filter: &IdleFilter,
        with_items: bool,
        after: Option<UserId>,
        limit: usize,
    ) -> Result<IdlePage, Unavailable> {
        let now = clock::now();
        let started = Instant::now();
        let mut page = IdlePage { carts: Vec::new(), next: after };
        loop {
            let step = self.store.idle_carts(filter, now, page.next.as_ref(), limit - page.carts.len()).await?;
            page.carts.extend(self.still_idle(step.carts, filter).await?);
            page.next = step.next;
            if page.next.is_none() || page.carts.len() == limit || started.elapsed() > SEARCH_TIME {
                break;
            }
        }
        if with_items {
            self.add_items(&mut page).await?;
        } else {
            for cart in &mut page.carts {
                cart.items = None;
                cart.metadata = Metadata::default();
            }
        }
        Ok(page)
    }

    async fn add_items(&self, page: &mut IdlePage) -> Result<(), Unavailable> {
        shorten(page, PAGE_LINES, |cart| cart.line_count as usize);
        while page.carts.iter().any(|cart| cart.items.is_none()) {
            let unread: Vec<_> =
                page.carts.iter().filter(|cart| cart.items.is_none()).map(|cart| &cart.user_id).collect();
            let mut stored = self.store.load_some_without_lists(&unread).await?;
            for idle in &mut page.carts {
                if let Some(Loaded { cart, .. }) = stored.remove(&idle.user_id) {
                    idle.items = Some(cart.lines);
                    idle.metadata = cart.metadata;
                }
            }
        }
        let bytes =
            |cart: &IdleCart| cart.metadata.bytes() + cart.items.iter().flatten().map(Line::text_bytes).sum::<usize>();
        shorten(page, PAGE_BYTES, bytes);
        Ok(())
    }

    /// Leaves out the carts that only look idle because their latest activity is not flushed yet.
    /// A cart whose unflushed change was no activity stays, as it is now.
    pub(super) async fn still_idle(
        &self,
        mut unchecked: Vec<IdleCart>,
        filter: &IdleFilter,
    ) -> Result<Vec<IdleCart>, Unavailable> {
        let mut idle_carts = Vec::with_capacity(unchecked.len());
        while !unchecked.is_empty() {
            let users: Vec<_> = unchecked.iter().map(|cart| cart.user_id.clone()).collect();
            let replies = self.cache.take(&self.cache.fence.get(), &users).await;
            if replies.iter().any(|reply| matches!(reply, Err(Obstacle::Unsealed))) {
                self.recovery.ensure_all_sealed().await?;
                continue;
            }
            for (idle, reply) in std::mem::take(&mut unchecked).into_iter().zip(replies) {
                match reply {
                    Ok(Some(taken)) if taken.cart.stamp > idle.stamp => {
                        idle_carts.extend(idle.caught_up_with(&taken.cart, filter))
                    }
                    Ok(_) => idle_carts.push(idle),
                    Err(Obstacle::NoRoom) => unchecked.push(idle),
                    Err(Obstacle::Unavailable(error)) => return Err(error),
                    _ => {}
                }
            }
        }
        idle_carts.sort_by(|a, b| a.user_id.cmp(&b.user_id));
        Ok(idle_carts)
    }
}

/// Ends the page with the cart that brings its size to `full`.
fn shorten(page: &mut IdlePage, full: usize, size: impl Fn(&IdleCart) -> usize) {
    let fitting = runs_of(&page.carts, full, size).next().map_or(0, <[_]>::len);
    if fitting < page.carts.len() {
        page.carts.truncate(fitting);
        page.next = page.carts.last().map(|last| last.user_id.clone());
    }
}
