//! Copies carts from a shop's old table, or from a file.
//!
//! Each cart is one ordinary write, which a cart that has ever been written declines. So an import is safe beside
//! live traffic, a cart arrives whole or not at all, and a second run skips it. Under `refresh`, a cart that is
//! still as an import left it takes the write too.

mod batch;
mod draft;
mod file;
mod json_cart;
mod recent_users;
mod row;
mod table;

use std::ops::AddAssign;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{TryStreamExt, stream};

pub use self::batch::Source;
use self::batch::{Batch, Batches, OldCart};
use super::{Carts, Error};
use crate::cart::{Command, Effect, Limits};
use crate::store::MySqlUrl;

const BATCHES_IN_FLIGHT: usize = 3;
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Imported {
    pub carts: u64,
    pub rows: u64,
    /// Users who already had a cart.
    pub skipped_carts: u64,
    /// Carts that a refresh found up to date.
    pub current_carts: u64,
    /// Or bad lines of a file.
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
        self.current_carts += batch.current_carts;
        self.bad_rows += batch.bad_rows;
        self.left_out_carts += batch.left_out_carts;
        self.complaints.extend(batch.complaints);
    }
}

impl Imported {
    /// Reports what an import would do, and writes nothing. It takes no `Carts`, because connecting those migrates
    /// and recovers.
    pub async fn dry_run(
        source: Source,
        refresh: bool,
        limits: Limits,
        mysql: &MySqlUrl,
        progress: impl Fn(&Self),
    ) -> anyhow::Result<Self> {
        let rehearse = |Batch { carts, mut report, .. }: Batch| async move {
            let users: Vec<_> = carts.iter().map(|old| &old.cart.user_id).collect();
            if users.is_empty() {
                return Ok(report);
            }
            let known = mysql.users_with_a_cart(&users).await?;
            for OldCart { cart, rows } in &carts {
                match known.get(&cart.user_id) {
                    None if cart.is_empty() => {}
                    None => report.count_taken(*rows),
                    Some(known) if refresh && known.is_as_imported => report.count_taken(*rows),
                    Some(_) => report.skipped_carts += 1,
                }
            }
            Ok(report)
        };
        for_each_batch(Batches::new(source, limits), refresh, rehearse, progress).await
    }

    fn count_taken(&mut self, rows: u64) {
        self.carts += 1;
        self.rows += rows;
    }

    fn complain(&mut self, rows: u64, complaint: String) {
        self.bad_rows += rows;
        self.complaints.push(complaint);
    }
}

impl Carts {
    pub async fn import(
        &self,
        source: Source,
        refresh: bool,
        progress: impl Fn(&Imported),
    ) -> anyhow::Result<Imported> {
        let batches = Batches::new(source, self.cache.limits());
        let mut total = for_each_batch(batches, refresh, |batch| self.import_batch(batch, refresh), progress).await?;
        // A run that was stopped may have left carts in Redis alone, and this one has skipped them.
        total.unstored_carts = self.flusher.drain(|_| {}).await?.failed_carts;
        Ok(total)
    }

    async fn import_batch(&self, Batch { carts, mut report, .. }: Batch, refresh: bool) -> anyhow::Result<Imported> {
        let users: Vec<_> = carts.iter().map(|old| old.cart.user_id.clone()).collect();
        let writes = try_join_all(carts.into_iter().map(|old| self.import_cart(old, refresh)));
        let written = tokio::time::timeout(BATCH_TIMEOUT, writes).await.context("a cart's row stayed locked")??;
        written.into_iter().for_each(|cart| report += cart);
        // Most of these carts are old, and should not crowd the live ones out of Redis.
        self.cache.evict(&users).await?;
        Ok(report)
    }

    async fn import_cart(&self, OldCart { cart, rows }: OldCart, refresh: bool) -> Result<Imported, Error> {
        let user = cart.user_id.clone();
        let written = self.apply(&user, Command::Import { cart: Box::new(cart), refresh }.into()).await?;
        let cart = written.seen.cart();
        let mut report = Imported::default();
        if written.effect == Effect::Applied {
            self.committer.commit(&written.seen).await?;
            report.count_taken(rows);
        } else if refresh && cart.is_as_imported() {
            report.current_carts += 1;
        } else if cart.stamp > 0 {
            report.skipped_carts += 1;
        }
        Ok(report)
    }
}

async fn for_each_batch<Work: Future<Output = anyhow::Result<Imported>>>(
    batches: Batches,
    refresh: bool,
    work: impl Fn(Batch) -> Work,
    progress: impl Fn(&Imported),
) -> anyhow::Result<Imported> {
    let batches = stream::try_unfold(batches, |mut batches| async {
        anyhow::Ok(batches.next().await?.map(|batch| (batch, batches)))
    });
    let work = |mut batch: Batch| {
        // An empty cart matters only where it takes the place of another.
        batch.carts.retain(|old| refresh || !old.cart.is_empty());
        work(batch)
    };
    let mut reports = pin!(batches.map_ok(work).try_buffer_unordered(BATCHES_IN_FLIGHT));
    let mut total = Imported::default();
    while let Some(report) = reports.try_next().await? {
        total += report;
        progress(&total);
        total.complaints.clear();
    }
    Ok(total)
}
