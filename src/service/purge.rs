//! Deletes idle carts. A fence keeps each one from being loaded, and so from being changed,
//! between the check that it is clean and the commit.

use std::time::Duration;

use super::Carts;
use crate::batcher::take_until_full;
use crate::cart::Timestamp;
use crate::outage::Unavailable;
use crate::store::{IdleCart, IdleFilter};

const CARTS_PER_STEP: usize = 500;
const LINES_PER_TRANSACTION: usize = 10_000;

#[derive(Clone, Copy, Default)]
pub struct Purged {
    pub deleted: u64,
    /// Idle in MySQL, but changed since or in use.
    pub kept: u64,
}

impl Carts {
    pub async fn purge(
        &self,
        idle_for: Duration,
        prefix: &str,
        dry_run: bool,
        progress: impl Fn(Purged),
    ) -> Result<Purged, Unavailable> {
        let filter = IdleFilter { unchanged_since: Timestamp::ago(idle_for), prefix, include_empty: true };
        let (mut purged, mut after) = (Purged::default(), None);
        loop {
            let page = self.store.idle_carts(&filter, after.as_ref(), CARTS_PER_STEP).await?;
            let found = page.carts.len();
            let idle = self.without_changed(page.carts).await?;
            let deleted = if dry_run { idle.len() } else { self.delete(&idle).await? };
            purged.deleted += deleted as u64;
            purged.kept += (found - deleted) as u64;
            progress(purged);
            after = page.next;
            if after.is_none() {
                return Ok(purged);
            }
        }
    }

    async fn delete(&self, mut idle: &[IdleCart]) -> Result<usize, Unavailable> {
        let mut deleted = 0;
        while !idle.is_empty() {
            let carts = take_until_full(idle.iter(), LINES_PER_TRANSACTION, |cart| cart.line_count as usize);
            idle = &idle[carts.len()..];
            let users: Vec<_> = carts.iter().map(|cart| cart.user_id.clone()).collect();
            let clean = self.cache.fence(&users).await?;
            let fenced: Vec<_> =
                carts.into_iter().zip(clean).filter_map(|(cart, clean)| clean.then_some(cart)).collect();
            let outcome = if fenced.is_empty() { Ok(0) } else { self.store.delete_unchanged(&fenced).await };
            self.cache.evict(&users).await?;
            deleted += outcome?;
        }
        Ok(deleted)
    }
}
