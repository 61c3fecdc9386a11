//! Erasing one user, and purging idle carts.
//!
//! Both are writes that empty the cart, so they are ordered with every other write. A checkpoint deletes the empty
//! row later: see `flush/checkpoint.rs`.

use std::slice;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;

use super::decide::Judgement;
use super::{Carts, Error};
use crate::batcher::runs_of;
use crate::cart::{Command, Effect, Timestamp, UserId};
use crate::outage::Unavailable;
use crate::store::{IdleCart, IdleFilter, Scope};

const CARTS_PER_STEP: usize = 1000;
const LINES_PER_STEP: usize = 10_000;
/// How long a cart's row may stay locked before an erasure or a purge gives up.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Default)]
pub struct Purged {
    pub deleted: u64,
    /// Idle in MySQL, but changed since or in use.
    pub kept: u64,
}

impl Carts {
    /// Removes the cart's lines, metadata, keys and checkouts from both stores.
    pub async fn erase(&self, user: &UserId) -> Result<(), Error> {
        self.store.thin_out_checkouts(user, Scope::Named).await?;
        tokio::time::timeout(PATIENCE, self.erase_cart(user)).await.map_err(|_| Unavailable::TimedOut)??;
        self.cache.evict(slice::from_ref(user)).await?;
        Ok(())
    }

    async fn erase_cart(&self, user: &UserId) -> Result<(), Error> {
        loop {
            let seen = match self.look_thawed(user).await {
                Err(Unavailable::Damaged) => {
                    self.cache.discard(user).await?;
                    continue;
                }
                seen => seen?,
            };
            let write = Some(Command::Erase { even_if_frozen: false }.into());
            let judge = |()| Ok(Judgement { write, changes: Vec::new(), answer: () });
            let decided = self.decide(&seen, self.checkout_store.lock_cart(user), judge).await?;
            if decided.is_some_and(|((), outcome)| outcome.effect == Effect::Applied) {
                return Ok(());
            }
        }
    }

    pub async fn purge(
        &self,
        idle_for: Duration,
        prefix: &str,
        dry_run: bool,
        progress: impl Fn(Purged),
    ) -> anyhow::Result<Purged> {
        let filter =
            IdleFilter { idle_for, idle_at_most: None, prefix: prefix.into(), product_id: None, include_empty: true };
        let now = crate::clock::now();
        let mut purged = Purged::default();
        let mut after = None;
        loop {
            let page = self.store.idle_carts(&filter, now, after.as_ref(), CARTS_PER_STEP).await?;
            let found = page.carts.len();
            let idle = self.without_changed(page.carts).await?;
            let deleted = if dry_run { idle.len() } else { self.purge_carts(&idle, now.minus(idle_for)).await? };
            purged.deleted += deleted as u64;
            purged.kept += (found - deleted) as u64;
            progress(purged);
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        if !dry_run {
            // Its checkpoint deletes the emptied rows.
            self.flusher.drain(|_| {}).await?;
        }
        Ok(purged)
    }

    /// Returns how many of them were still unchanged.
    async fn purge_carts(&self, idle: &[IdleCart], idle_since: Timestamp) -> anyhow::Result<usize> {
        let mut deleted = 0;
        for carts in runs_of(idle, LINES_PER_STEP, |cart| cart.line_count as usize + cart.checkout_lines) {
            for cart in carts.iter().filter(|cart| cart.checkout_lines >= Scope::LINES_PER_STEP) {
                self.store.thin_out_checkouts(&cart.user_id, Scope::Owned { idle_since: Some(idle_since) }).await?;
            }
            let purges = try_join_all(carts.iter().map(|cart| self.purge_cart(cart)));
            let purged = tokio::time::timeout(PATIENCE * 15, purges).await.context("a cart's row stayed locked")??;
            let users: Vec<_> = purged.into_iter().flatten().cloned().collect();
            self.cache.evict(&users).await?;
            deleted += users.len();
        }
        Ok(deleted)
    }

    async fn purge_cart<'a>(&self, cart: &'a IdleCart) -> Result<Option<&'a UserId>, Error> {
        let outcome = self.apply(&cart.user_id, Command::Purge { stamp: cart.stamp }.into()).await?;
        if outcome.effect != Effect::Applied {
            return Ok(None);
        }
        self.committer.commit(&outcome).await?;
        Ok(Some(&cart.user_id))
    }
}
