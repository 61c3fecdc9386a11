//! The fence's row: reading it, changing it, and the checks that let a transaction commit only while it stands.

use mysql_async::ServerError;
use serde::Serialize;
use utoipa::ToSchema;

use super::session::unreadable;
use super::sql::{self, Literal};
use super::{IS_READ_ONLY, Store, StoreError};
use crate::cart::Timestamp;
use crate::fence::{Fence, Generation, Shard};
use crate::outage::Unavailable;

/// Tells this server from any that takes its place. MariaDB has no `server_uuid`, and skips that comment.
const THIS_SERVER: &str = "CONCAT_WS(' ', @@server_id, @@hostname, @@port /*!80000 , @@server_uuid */)";
const LARGEST_INTEGER: &str = "18446744073709551615";

type FenceRow = (String, u64, u64, Option<u64>, String, String, bool);

#[derive(Serialize, ToSchema)]
pub struct LastRecovery {
    /// `empty`, `restarted`, `evicted`, `deposed` or `interrupted`.
    #[schema(example = "restarted")]
    pub cause: String,
    pub seconds: f64,
    pub at: Timestamp,
}

/// The fence's row, locked against change until the commit, if it meets `condition` on a server that is still
/// the primary.
pub fn row_if(condition: &str) -> String {
    format!(
        "FROM cartback_fence WHERE id = 1 AND {condition} AND server = {THIS_SERVER} AND NOT ({IS_READ_ONLY}) \
         LOCK IN SHARE MODE"
    )
}

/// Goes just before `COMMIT`, in the same round trip, so that a stalled process never holds the fence's lock.
pub fn check_revision(revision: u64) -> String {
    fail_unless(&format!("revision = {revision}"))
}

/// Like `check_revision`, for a transaction that only a recovery or a failover of MySQL need stop.
pub fn check_generations(fence: &Fence) -> String {
    fail_unless(&format!("generations = {} AND server = {}", Literal(&generations_text(fence)), Literal(&fence.server)))
}

/// Fails like a check of the fence, if the statement before it changed no row.
pub fn check_row_changed() -> String {
    format!("SELECT {LARGEST_INTEGER} + (ROW_COUNT() = 0)")
}

/// Plain SQL has no statement that raises an error, so this overflows an integer when there is no such row.
fn fail_unless(condition: &str) -> String {
    format!("SELECT {LARGEST_INTEGER} + (COUNT(*) = 0) {}", row_if(condition))
}

pub fn is_fence_error(error: &ServerError) -> bool {
    error.code == 1690 && error.message.contains(LARGEST_INTEGER)
}

/// It follows the clock, so that a restored database does not count through old revisions again.
fn next_revision() -> String {
    format!("GREATEST(revision + 1, {})", crate::clock::now().micros())
}

fn generations_text(fence: &Fence) -> String {
    fence.generations.each_ref().map(Generation::as_str).join(" ")
}

impl Store {
    /// If another server has taken the last one's place, this records that first.
    pub async fn fence(&self) -> Result<Fence, Unavailable> {
        let select = format!(
            "SELECT shop_id, revision, swept, resync_due, generations, server, server = {THIS_SERVER} FROM cartback_fence"
        );
        let mut row: Option<FenceRow> = self.read(vec![select.clone()]).await?.next_row()?;
        if let Some((.., false)) = row {
            let take_over = format!(
                "UPDATE cartback_fence SET revision = {}, resync_due = IF(server = '', NULL, revision), \
                 server = {THIS_SERVER} WHERE server <> {THIS_SERVER}",
                next_revision()
            );
            row = self.session().await?.finish(&[take_over, select]).await?.next_row()?;
        }
        let (shop_id, revision, swept, resync_due, names, server, _) = row.ok_or_else(unreadable)?;
        let mut fence = Fence { shop_id, server, revision, swept, resync_due, ..Fence::unknown() };
        for (generation, name) in fence.generations.iter_mut().zip(names.split_whitespace()) {
            *generation = name.try_into().map_err(|_| unreadable())?;
        }
        Ok(fence)
    }

    pub async fn shop_id(&self) -> Result<String, Unavailable> {
        self.read(vec!["SELECT shop_id FROM cartback_fence".into()]).await?.next_row()?.ok_or_else(unreadable)
    }

    /// Gives these shards new generations, unless the fence has changed since it was read. Says whether it did.
    /// `went_back` makes a resync due.
    pub async fn begin_generations(
        &self,
        fence: &Fence,
        new: &[(Shard, Generation)],
        went_back: bool,
    ) -> Result<bool, Unavailable> {
        let mut next = fence.clone();
        for &(shard, generation) in new {
            next.generations[shard.index()] = generation;
        }
        let update = format!(
            "UPDATE cartback_fence SET generations = {}, revision = {}, \
             resync_due = IF({went_back}, revision, resync_due) WHERE revision = {}",
            Literal(&generations_text(&next)),
            next_revision(),
            fence.revision,
        );
        let mut results = self.session().await?.finish(&[update, "SELECT ROW_COUNT()".into()]).await?;
        Ok(results.next_row()? == Some(1))
    }

    /// Makes every commit under way read its carts again.
    pub async fn raise_revision(&self) -> Result<(), Unavailable> {
        self.update_fence(&format!("revision = {}", next_revision())).await
    }

    /// Succeeds if the fence is at this revision.
    pub async fn pass_fence(&self, revision: u64) -> Result<(), StoreError> {
        self.session().await?.finish(&[check_revision(revision)]).await.map(drop)
    }

    pub async fn finish_resync(&self, due: u64) -> Result<(), Unavailable> {
        self.update_fence(&format!("resync_due = NULL WHERE resync_due = {due}")).await
    }

    pub async fn record_recovery(&self, LastRecovery { cause, seconds, at }: &LastRecovery) -> Result<(), Unavailable> {
        let cause = Literal(cause);
        let at = Literal(*at);
        self.update_fence(&format!("recovery_cause = {cause}, recovery_seconds = {seconds:.3}, recovered_at = {at}"))
            .await
    }

    pub async fn last_recovery(&self) -> Result<Option<LastRecovery>, Unavailable> {
        let select = format!(
            "SELECT recovery_cause, recovery_seconds, {} FROM cartback_fence WHERE recovered_at IS NOT NULL",
            sql::micros("recovered_at")
        );
        let row = self.read(vec![select]).await?.next_row()?;
        Ok(row.map(|(cause, seconds, at)| LastRecovery { cause, seconds, at: Timestamp::from_micros(at) }))
    }

    async fn update_fence(&self, assignments: &str) -> Result<(), Unavailable> {
        self.session().await?.finish(&[format!("UPDATE cartback_fence SET {assignments}")]).await?;
        Ok(())
    }
}
