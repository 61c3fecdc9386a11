//! The fence's row: reading it, changing it, and the check that lets a transaction commit only while it stands.

use std::fmt::Display;
use std::time::Instant;

use serde::Serialize;
use utoipa::ToSchema;

use super::errors::unreadable;
use super::server::{IS_READ_ONLY, THIS_SERVER};
use super::sql::{self, Check, Literal, Statement};
use super::{Store, StoreError};
use crate::cart::Timestamp;
use crate::clock;
use crate::fence::{Fence, Generation};
use crate::outage::Unavailable;

#[derive(Serialize, ToSchema)]
pub struct LastRecovery {
    /// `empty`, `restarted`, `evicted`, `deposed`, `interrupted` or `resync`.
    #[schema(example = "restarted")]
    pub cause: String,
    pub seconds: f64,
    pub at: Timestamp,
}

/// The fence's row, locked against change until the commit, if it is at this revision on a server that is still
/// the primary.
pub fn row_at(revision: impl Display) -> String {
    format!(
        "FROM cartback_fence WHERE id = 1 AND revision = {revision} AND server = {THIS_SERVER} AND NOT {IS_READ_ONLY} \
         LOCK IN SHARE MODE"
    )
}

/// Goes just before `COMMIT`, in the same round trip, so that a stalled process never holds the fence's lock.
pub fn check(revision: u64) -> Statement {
    Check::Fence.fail_if("COUNT(*) = 0", &row_at(revision))
}

/// No generation counts any more, so every shard is recovered, with all of its cached carts. The revision follows the
/// clock, so that a restored database does not count through old ones again.
fn start_resync() -> String {
    let revision = format!("GREATEST(revision + 1, {})", clock::now().micros());
    // A new database has had no server yet, and has nothing to catch up on.
    format!("generations = '', revision = {revision}, resync_due = IF(server = '', NULL, revision)")
}

impl Store {
    /// If another server has taken the last one's place, it may lack commits, and this starts a resync.
    pub async fn fence(&self) -> Result<Fence, Unavailable> {
        let (fence, is_same_server) = self.fence_as_it_is().await?;
        if is_same_server {
            return Ok(fence);
        }
        let take_over = format!("{}, server = {THIS_SERVER} WHERE server <> {THIS_SERVER}", start_resync());
        self.update_fence("take_over", &take_over).await?;
        Ok(self.fence_as_it_is().await?.0)
    }

    /// The fence, and whether it names the server that answered. The answer also sets the clock.
    pub async fn fence_as_it_is(&self) -> Result<(Fence, bool), Unavailable> {
        let select = format!(
            "SELECT shop_id, CONCAT({THIS_SERVER}, ' ', HEX(DATABASE())), revision, resync_due, format_2_swept, \
             generations, server = {THIS_SERVER}, {} FROM cartback_fence",
            sql::micros("UTC_TIMESTAMP(6)")
        );
        let asked = Instant::now();
        let row = self.read(vec![sql::query("read_fence", select)]).await?.next_row()?;
        let (shop_id, database, revision, resync_due, format_2_swept, names, is_same_server, now) =
            row.ok_or_else(unreadable)?;
        let names: String = names;
        clock::follow(Timestamp::from_micros(now), asked);

        let mut fence = Fence { shop_id, database, revision, resync_due, format_2_swept, ..Fence::unknown() };
        for (generation, name) in fence.generations.iter_mut().zip(names.split_whitespace()) {
            *generation = Generation::parse(name).unwrap_or_else(Generation::none);
        }
        Ok((fence, is_same_server))
    }

    /// Stores the `next` fence, unless the fence has left this revision. Says whether it did.
    pub async fn replace_fence(&self, revision: u64, next: &Fence) -> Result<bool, Unavailable> {
        let assignments = format!(
            "generations = {}, revision = {}, resync_due = {} WHERE revision = {revision} AND server = {THIS_SERVER}",
            Literal(&next.generations.each_ref().map(Generation::as_str).join(" ")),
            next.revision,
            next.resync_due.map_or("NULL".to_owned(), |due| due.to_string()),
        );
        Ok(self.update_fence("begin_generation", &assignments).await? == 1)
    }

    /// Succeeds if the fence is at this revision.
    pub async fn pass_fence(&self, revision: u64) -> Result<(), StoreError> {
        self.session().await?.finish(&[check(revision)]).await.map(drop)
    }

    pub async fn begin_resync(&self) -> Result<(), Unavailable> {
        // This gives a new database its server.
        self.fence().await?;
        self.update_fence("begin_resync", &start_resync()).await.map(drop)
    }

    pub async fn finish_resync(&self, due: u64) -> Result<(), Unavailable> {
        self.update_fence("finish_resync", &format!("resync_due = NULL WHERE resync_due = {due}")).await.map(drop)
    }

    pub async fn record_recovery(&self, LastRecovery { cause, seconds, at }: &LastRecovery) -> Result<(), Unavailable> {
        let cause = Literal(cause);
        let at = Literal(*at);
        let assignments = format!("recovery_cause = {cause}, recovery_seconds = {seconds:.3}, recovered_at = {at}");
        self.update_fence("record_recovery", &assignments).await.map(drop)
    }

    pub async fn last_recovery(&self) -> Result<Option<LastRecovery>, Unavailable> {
        let select = format!(
            "SELECT recovery_cause, recovery_seconds, {} FROM cartback_fence WHERE recovered_at IS NOT NULL",
            sql::micros("recovered_at")
        );
        let row = self.read(vec![sql::query("last_recovery", select)]).await?.next_row()?;
        Ok(row.map(|(cause, seconds, at)| LastRecovery { cause, seconds, at: Timestamp::from_micros(at) }))
    }

    async fn update_fence(&self, name: &str, assignments: &str) -> Result<u64, Unavailable> {
        Ok(self.write(sql::change(name, format!("UPDATE cartback_fence SET {assignments}"))).await?)
    }
}
