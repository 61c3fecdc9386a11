//! Purging idle carts. Each is erased as in `erase.rs`, unless it has changed since it was found idle.

use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;

use super::{Carts, Error};
use crate::cart::{Command, Timestamp};
use crate::clock;
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::{IdleCart, IdleFilter, Scope};

const CARTS_PER_STEP: usize = 1000;
const LINES_PER_STEP: usize = 10_000;
/// How long a cart's row may stay locked before a purge gives up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
pub struct Purged {
    pub deleted: u64,
    /// Old enough in MySQL, but changed since or in use.
    pub kept: u64,
}

impl Carts {
    pub async fn purge(
        &self,
        idle_for: Duration,
        prefix: &str,
        with_lists: bool,
        dry_run: bool,
        progress: impl Fn(Purged),
    ) -> anyhow::Result<Purged> {
        let filter = IdleFilter {
            idle_for,
            idle_at_most: None,
            prefix: prefix.into(),
            product_id: None,
            include_empty: true,
            with_lists,
        };
        let now = clock::now();
        let mut purged = Purged::default();
        let mut after = None;
        loop {
            let page = self.store.idle_carts(&filter, now, after.as_ref(), CARTS_PER_STEP).await?;
            let found = page.carts.len();
            let idle = self.still_idle(page.carts, &filter).await?;
            let deleted = if dry_run { idle.len() } else { self.purge_carts(&idle, now.minus(idle_for)).await? };
            purged.deleted += deleted as u64;
            purged.kept += (found - deleted) as u64;
            progress(purged);
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        Ok(purged)
    }

    /// Returns how many of them were still unchanged.
    async fn purge_carts(&self, idle: &[IdleCart], idle_since: Timestamp) -> anyhow::Result<usize> {
        let mut deleted = 0;
        for carts in
            runs_of(idle, LINES_PER_STEP, |cart| cart.line_count as usize + cart.listed_lines + cart.checkout_lines)
        {
            for cart in carts.iter().filter(|cart| cart.checkout_lines >= Scope::LINES_PER_STEP) {
                self.store.thin_out_checkouts(&cart.user_id, Scope::Owned { idle_since: Some(idle_since) }).await?;
            }
            let purges = try_join_all(carts.iter().map(|cart| self.purge_cart(cart)));
            let purged = tokio::time::timeout(PATIENCE, purges).await.context("a cart's row stayed locked")??;
            let purged = carts.iter().zip(purged).filter(|&(_, is_purged)| is_purged);
            let purged: Vec<_> = purged.map(|(cart, _)| (&cart.user_id, cart.stamp)).collect();
            self.finish_deleting_events(&purged).await?;
            deleted += purged.len();
        }
        Ok(deleted)
    }

    async fn purge_cart(&self, cart: &IdleCart) -> Result<bool, Error> {
        loop {
            let written = match self.apply(&cart.user_id, Command::Purge { stamp: cart.stamp }.into()).await {
                Err(Error::Unavailable(Unavailable::Damaged | Unavailable::Refused)) => return Ok(false),
                written => written?,
            };
            if !written.seen.cart().is_erased() {
                return Ok(false);
            }
            match self.committer.commit(&written.seen).await {
                // A recovery came between. The next try shows whether the erasure outlasted it.
                Err(Unavailable::Unconfirmed) => {}
                committed => return Ok(committed.map(|()| true)?),
            }
        }
    }
}
