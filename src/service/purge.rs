//! Purging idle carts. Each is erased as in `erase.rs`, unless it has changed since it was found idle.

use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{TryStreamExt, stream};

use super::{Carts, Error};
use crate::cart::{Command, Timestamp, UserId};
use crate::clock;
use crate::flush::{Committer, Target};
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::{IdleCart, IdleFilter, Scope};

const CARTS_PER_STEP: usize = 1000;
/// MySQL deletes some carts while Redis works on others.
const PAGES_IN_FLIGHT: usize = 3;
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
        let filter = &filter;
        let pages = stream::try_unfold(Some(None), |after: Option<Option<UserId>>| async move {
            let Some(after) = after else { return anyhow::Ok(None) };
            let page = self.store.idle_carts(filter, now, after.as_ref(), CARTS_PER_STEP).await?;
            Ok(Some((page.carts, page.next.map(Some))))
        });
        let purge_page = |carts: Vec<IdleCart>| async move {
            let found = carts.len();
            let idle = self.still_idle(carts, filter).await?;
            let deleted = if dry_run { idle.len() } else { self.purge_carts(&idle, now.minus(idle_for)).await? };
            Ok((deleted as u64, (found - deleted) as u64))
        };
        let mut counts = pin!(pages.map_ok(purge_page).try_buffer_unordered(PAGES_IN_FLIGHT));
        let mut purged = Purged::default();
        while let Some((deleted, kept)) = counts.try_next().await? {
            purged.deleted += deleted;
            purged.kept += kept;
            progress(purged);
        }
        Ok(purged)
    }

    /// Returns how many of them were still unchanged.
    async fn purge_carts(&self, idle: &[IdleCart], idle_since: Timestamp) -> anyhow::Result<usize> {
        // Its own, so that the pages commit side by side.
        let committer = Committer::new(self.flusher.clone(), Target::Tables, Duration::ZERO);
        let mut deleted = 0;
        for carts in
            runs_of(idle, LINES_PER_STEP, |cart| cart.line_count as usize + cart.listed_lines + cart.checkout_lines)
        {
            for cart in carts.iter().filter(|cart| cart.checkout_lines >= Scope::LINES_PER_STEP) {
                self.store.thin_out_checkouts(&cart.user_id, Scope::Owned { idle_since: Some(idle_since) }).await?;
            }
            let purges = try_join_all(carts.iter().map(|cart| self.purge_cart(cart, &committer)));
            let purged = tokio::time::timeout(PATIENCE, purges).await.context("a cart's row stayed locked")??;
            let purged = carts.iter().zip(purged).filter(|&(_, is_purged)| is_purged);
            let purged: Vec<_> = purged.map(|(cart, _)| (&cart.user_id, cart.stamp)).collect();
            self.finish_deleting_events(&purged).await?;
            deleted += purged.len();
        }
        Ok(deleted)
    }

    async fn purge_cart(&self, cart: &IdleCart, committer: &Committer) -> Result<bool, Error> {
        loop {
            let written = match self.apply(&cart.user_id, Command::Purge { stamp: cart.stamp }.into()).await {
                Err(Error::Unavailable(Unavailable::Damaged | Unavailable::Refused)) => return Ok(false),
                written => written?,
            };
            if !written.seen.cart().is_erased() {
                return Ok(false);
            }
            match committer.commit(&written.seen).await {
                // A recovery came between. The next try shows whether the erasure outlasted it.
                Err(Unavailable::Unconfirmed) => {}
                committed => return Ok(committed.map(|()| true)?),
            }
        }
    }
}
