//! The third step of a recovery: leaves dirty in Redis, in the new generation, every cart that the tables are behind
//! on, and no other. It writes nothing to MySQL, so no lock or refusal there holds it up.
//!
//! Each cart is settled once and for good, because it can be served as soon as it has its new head.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::steps::Attempt;
use crate::cache::{CachedCart, Head, Peeked, Rebuild, Rebuilt, RecoveryLease};
use crate::cart::{TOMBSTONE_LIFE, UserId};
use crate::clock;
use crate::fence::{Fence, Generation, Shard};
use crate::flush::journal::Listing;
use crate::outage::Unavailable;
use crate::store::{StoredCart, View};

const CARTS_PER_STEP: usize = 500;
/// Redis is the slowest part, so it always has a page waiting while the next is read.
const PAGES_IN_FLIGHT: usize = 3;

impl Attempt<'_> {
    /// Says whether it kept its lease to the end. `fence` names the new generation.
    pub async fn rebuild(&self, lease: &RecoveryLease, fence: &Fence) -> Result<bool, Unavailable> {
        let generation = *fence.generation(lease.shards[0]);
        let is_leased = |user: &UserId| fence.names(user, &generation);
        let mut view = self.store.view(fence.revision).await?;
        let mut journal = Listing::read(&mut view, Duration::ZERO, is_leased).await?;

        let all_cached = stream::iter(fence.resync_due).flat_map(|_| self.cache.scan(&lease.shards));
        let mut pages = pin!(self.cache.scripts.list_marks(&lease.shards).chain(all_cached));
        let mut cached = BTreeSet::new();
        while let Some(users) = pages.try_next().await? {
            cached.extend(users.into_iter().filter(is_leased));
        }
        let cached: Vec<_> = cached.iter().collect();
        for users in cached.chunks(CARTS_PER_STEP) {
            if !self.join_or_drop(users.to_vec(), &mut journal, &mut view, lease, generation).await? {
                return Ok(false);
            }
        }

        let put_back = |carts| self.put_back(carts, lease, generation);
        journal.carts(&mut view).try_for_each_concurrent(PAGES_IN_FLIGHT, put_back).await?;
        view.close().await?;
        Ok(true)
    }

    /// A cart that joins needs no entry, and leaves the listing.
    async fn join_or_drop(
        &self,
        mut users: Vec<&UserId>,
        journal: &mut Listing,
        view: &mut View,
        lease: &RecoveryLease,
        generation: Generation,
    ) -> Result<bool, Unavailable> {
        let stored = view.stored_carts(&users).await?;
        while !users.is_empty() {
            let mut rebuilds = Vec::new();
            let peeked = self.cache.scripts.peek(&users).await?;
            for (user, peeked) in std::mem::take(&mut users).into_iter().zip(peeked) {
                if peeked.found_no_room() {
                    users.push(user);
                    continue;
                }
                let mut latest = stored.get(user).copied().unwrap_or_default();
                if let Some(entry) = journal.latest.get(user) {
                    (latest.stamp, latest.generation) = (entry.label.stamp, entry.label.generation);
                }
                let joined = self.joined(user, &peeked, latest, generation);
                rebuilds.push((user, joined.unwrap_or_default().if_head_is(peeked.head)));
            }
            let replies = self.cache.scripts.rebuild(lease, &rebuilds, self.even_when_full).await?;
            for ((user, rebuild), reply) in rebuilds.into_iter().zip(replies) {
                match reply {
                    Rebuilt::Done if rebuild.keeps_cart() => drop(journal.latest.remove(user)),
                    Rebuilt::Done => {}
                    Rebuilt::Changed => users.push(user),
                    Rebuilt::LeaseLost => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    /// A cached cart joins if it is the latest state that MySQL has, or descends from it. Each generation starts from
    /// that state and has one line of history, so it does if neither its stamp nor its generation is earlier.
    fn joined(&self, user: &UserId, peeked: &Peeked, latest: StoredCart, generation: Generation) -> Option<Rebuild> {
        let head = Head::parse(str::from_utf8(&peeked.head).ok()?)?;
        let stamp = head.stamp.filter(|&stamp| stamp > 0)?;
        if stamp < latest.stamp || head.generation.number < latest.generation {
            return None;
        }
        let Some(text) = &peeked.text else {
            // That MySQL knows nothing of so old a cart may mean that its tombstone has expired.
            let may_be_erased = latest.stamp == 0 && stamp < clock::now().minus(TOMBSTONE_LIFE).micros();
            return (!may_be_erased).then(|| Rebuild::join(&Head::new(generation, stamp)));
        };

        // It is of an earlier layout.
        let shard = Shard::of(user);
        let seal = self.unsealed.iter().find(|unsealed| unsealed.0 == shard).and_then(|(_, seal)| seal.earlier.clone());
        if seal.unwrap_or_default().voids(peeked.mark.unwrap_or(stamp as f64), self.before.format_2_swept) {
            return None;
        }
        let Ok(CachedCart { mut cart, .. }) = CachedCart::from_text(user, text) else {
            return Some(Rebuild::join(&Head::new(generation, stamp)));
        };
        // Layout 1 did not count the opening of checkouts.
        cart.markers.decisions = cart.markers.decisions.max(latest.decisions);
        Some(Rebuild::put(&CachedCart::in_generation(cart, generation)))
    }

    /// If the lease is lost, this changes nothing, and the seal fails.
    async fn put_back(
        &self,
        carts: Vec<CachedCart>,
        lease: &RecoveryLease,
        generation: Generation,
    ) -> Result<(), Unavailable> {
        let carts: Vec<_> =
            carts.into_iter().map(|cached| CachedCart::in_generation(cached.cart, generation)).collect();
        let puts: Vec<_> = carts.iter().map(|cached| (&cached.cart.user_id, Rebuild::put(cached))).collect();
        self.cache.scripts.rebuild(lease, &puts, self.even_when_full).await?;
        let lost = carts.iter().filter(|cached| cached.is_lost());
        let lost: Vec<_> = lost.map(|cached| (cached.cart.user_id.clone(), CachedCart::WHY_LOST.to_owned())).collect();
        self.cache.scripts.report(&lost).await
    }
}
