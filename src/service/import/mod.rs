//! Copies carts from a shop's old table.
//!
//! Each cart is one ordinary write, which a cart that has ever been written declines. So an import is safe beside
//! live traffic, a cart arrives whole or not at all, and a second run skips it.

mod batches;
mod draft;
mod row;

use std::ops::AddAssign;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{TryStreamExt, stream};

use self::batches::{Batch, Batches, OldCart};
use super::{Carts, Error};
use crate::cart::{Command, Effect, Limits};
use crate::store::{MySqlUrl, OldTable};

const BATCHES_IN_FLIGHT: usize = 3;
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Imported {
    pub carts: u64,
    pub rows: u64,
    /// Users who already had a cart.
    pub skipped_carts: u64,
    pub bad_rows: u64,
    /// Because of their bad rows.
    pub left_out_carts: u64,
    /// In Redis, but refused by MySQL.
    pub unstored_carts: u64,
    /// What was wrong with the bad rows since the last report.
    pub complaints: Vec<String>,
}

impl AddAssign for Imported {
    fn add_assign(&mut self, batch: Self) {
        self.carts += batch.carts;
        self.rows += batch.rows;
        self.skipped_carts += batch.skipped_carts;
        self.bad_rows += batch.bad_rows;
        self.left_out_carts += batch.left_out_carts;
        self.complaints.extend(batch.complaints);
    }
}

impl Imported {
    /// Reports what an import would do, and writes nothing. It takes no `Carts`, because connecting those migrates
    /// and recovers.
    pub async fn dry_run(
        table: OldTable,
        limits: Limits,
        mysql: &MySqlUrl,
        progress: impl Fn(&Self),
    ) -> anyhow::Result<Self> {
        let rehearse = |Batch { carts, mut report, .. }: Batch| async move {
            let users: Vec<_> = carts.iter().map(|old| &old.cart.user_id).collect();
            if !users.is_empty() {
                let known = mysql.users_with_a_cart(&users).await?;
                carts.iter().for_each(|old| report.count(old.rows, !known.contains(&old.cart.user_id)));
            }
            Ok(report)
        };
        for_each_batch(Batches::new(table, limits), rehearse, progress).await
    }

    fn count(&mut self, rows: u64, is_new: bool) {
        if is_new {
            self.carts += 1;
            self.rows += rows;
        } else {
            self.skipped_carts += 1;
        }
    }

    fn complain(&mut self, rows: u64, complaint: String) {
        self.bad_rows += rows;
        self.complaints.push(complaint);
    }
}

impl Carts {
    pub async fn import(&self, table: OldTable, progress: impl Fn(&Imported)) -> anyhow::Result<Imported> {
        let batches = Batches::new(table, self.cache.limits());
        let mut total = for_each_batch(batches, |batch| self.import_batch(batch), progress).await?;
        // A run that was stopped may have left carts in Redis alone, and this one has skipped them.
        total.unstored_carts = self.flusher.drain(|_| {}).await?.failed_carts;
        Ok(total)
    }

    async fn import_batch(&self, Batch { carts, mut report, .. }: Batch) -> anyhow::Result<Imported> {
        let users: Vec<_> = carts.iter().map(|old| old.cart.user_id.clone()).collect();
        let writes = try_join_all(carts.into_iter().map(|old| self.import_cart(old)));
        let written = tokio::time::timeout(BATCH_TIMEOUT, writes).await.context("a cart's row stayed locked")??;
        written.into_iter().for_each(|cart| report += cart);
        // Most of these carts are old, and should not crowd the live ones out of Redis.
        self.cache.evict(&users).await?;
        Ok(report)
    }

    async fn import_cart(&self, OldCart { cart, rows }: OldCart) -> Result<Imported, Error> {
        let user = cart.user_id.clone();
        let written = self.apply(&user, Command::Import(Box::new(cart)).into()).await?;
        let is_new = written.effect == Effect::Applied;
        if is_new {
            self.committer.commit(&written.seen).await?;
        }
        let mut report = Imported::default();
        report.count(rows, is_new);
        Ok(report)
    }
}

async fn for_each_batch<Work: Future<Output = anyhow::Result<Imported>>>(
    batches: Batches,
    work: impl Fn(Batch) -> Work,
    progress: impl Fn(&Imported),
) -> anyhow::Result<Imported> {
    let batches = stream::try_unfold(batches, |mut batches| async {
        anyhow::Ok(batches.next().await?.map(|batch| (batch, batches)))
    });
    let mut reports = pin!(batches.map_ok(work).try_buffer_unordered(BATCHES_IN_FLIGHT));
    let mut total = Imported::default();
    while let Some(report) = reports.try_next().await? {
        total += report;
        progress(&total);
        total.complaints.clear();
    }
    Ok(total)
}
