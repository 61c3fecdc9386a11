//! Copies carts from a shop's old table.
//!
//! Each cart is one ordinary write, on the condition that the cart has never been written. So
//! it is safe beside live traffic, a cart arrives whole or not at all, and a second run skips it.

mod batches;

use std::ops::AddAssign;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{TryStreamExt, stream};

use self::batches::{Batch, Batches};
use super::{Carts, Error, load};
use crate::cache::Detail;
use crate::cart::{Change, Conditions, Refusal, UserId, Write};
use crate::outage::Unavailable;
use crate::store::OldTable;

const BATCHES_IN_FLIGHT: usize = 3;
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Imported {
    pub carts: u64,
    pub rows: u64,
    /// Users who already had a cart.
    pub skipped_carts: u64,
    pub bad_rows: u64,
    /// What was wrong with the bad rows since the last report.
    pub complaints: Vec<String>,
}

impl AddAssign for Imported {
    fn add_assign(&mut self, batch: Self) {
        self.carts += batch.carts;
        self.rows += batch.rows;
        self.skipped_carts += batch.skipped_carts;
        self.bad_rows += batch.bad_rows;
        self.complaints.extend(batch.complaints);
    }
}

impl Imported {
    fn complain(&mut self, rows: usize, complaint: String) {
        self.bad_rows += rows as u64;
        self.complaints.push(complaint);
    }
}

impl Carts {
    pub async fn import(&self, table: OldTable, progress: impl Fn(&Imported)) -> anyhow::Result<Imported> {
        let batches = stream::try_unfold(Batches::new(table), |mut batches| async {
            anyhow::Ok(batches.next().await?.map(|batch| (batch, batches)))
        });
        let mut outcomes =
            pin!(batches.map_ok(|batch| self.import_batch(batch)).try_buffer_unordered(BATCHES_IN_FLIGHT));
        let mut total = Imported::default();
        while let Some(outcome) = outcomes.try_next().await? {
            total += outcome;
            progress(&total);
            total.complaints.clear();
        }
        // A run that was stopped may have left carts in Redis alone, and this one has skipped them.
        self.flusher.drain(|_| {}).await?;
        Ok(total)
    }

    async fn import_batch(&self, Batch { carts, mut outcome }: Batch) -> anyhow::Result<Imported> {
        let users: Vec<_> = carts.iter().map(|(user, _)| user.clone()).collect();
        // Only a head start: a cart that this leaves cold is loaded by its write.
        load::load(&self.cache, &self.store, &users).await;
        let writes = try_join_all(carts.into_iter().map(|(user, changes)| self.import_cart(user, changes)));
        let written = tokio::time::timeout(BATCH_TIMEOUT, writes).await.context("a cart's row stayed locked")??;
        written.into_iter().for_each(|cart| outcome += cart);
        // Most of these carts are old, and should not crowd the live ones out of Redis.
        self.cache.evict(&users).await?;
        Ok(outcome)
    }

    async fn import_cart(&self, user: UserId, changes: Vec<Change>) -> Result<Imported, Unavailable> {
        let mut write = Write { changes, conditions: Conditions::at_version(0), ..Write::default() };
        let mut outcome = Imported::default();
        while !write.changes.is_empty() {
            match self.apply(&user, &write, Detail::VersionOnly).await {
                Ok(written) => {
                    self.committer.commit(&written.cached, Some(&written.before)).await?;
                    (outcome.carts, outcome.rows) = (1, write.changes.len() as u64);
                }
                Err(Error::Refused(Refusal::VersionMismatch(_))) => outcome.skipped_carts = 1,
                Err(Error::Refused(
                    refusal @ (Refusal::QuantityTooLarge { change, .. } | Refusal::QuantityLimit { change, .. }),
                )) => {
                    let product = write.changes.remove(change).product_id;
                    outcome.complain(1, format!("user {:?}, product {:?}: {refusal}", user.as_ref(), product.as_ref()));
                    continue;
                }
                Err(Error::Refused(refusal)) => {
                    outcome.complain(write.changes.len(), format!("user {:?}, every row: {refusal}", user.as_ref()))
                }
                Err(Error::Unavailable(error)) => return Err(error),
            }
            break;
        }
        Ok(outcome)
    }
}
