//! Deleting the events that are older than the history. Redis has no part in it.

use std::time::Duration;

use super::EVENTS_PER_DELETE;
use super::feed::{BY_POSITION, lock_feed};
use crate::clock;
use crate::runs::runs_of;
use crate::store::sql::{self, Literal};
use crate::store::{Store, StoreError};

const BATCHES_PER_DELETE: usize = 1000;
/// What deleting an event costs besides its bytes.
const EVENT_BYTES: usize = 1000;

impl Store {
    /// A batch's age counts from when it got its position, so this also places those that no reader has asked for.
    pub async fn expire_events(&self, history: Duration) -> Result<(), StoreError> {
        while self.place_batches().await? {}
        while self.expire_oldest_batches(history).await? {}

        // A guest's events can be stored later than its merge, which has to outlast them.
        let before = Literal(clock::now().minus(2 * history));
        let delete = format!(
            "DELETE FROM cartback_event_merges WHERE stored_at < {before} ORDER BY stored_at LIMIT {EVENTS_PER_DELETE}"
        );
        while self.write(sql::change("expire_event_merges", &delete)).await? == EVENTS_PER_DELETE as u64 {}
        Ok(())
    }

    /// Says whether it deleted any. It leaves them to another instance that is at it.
    async fn expire_oldest_batches(&self, history: Duration) -> Result<bool, StoreError> {
        let oldest = format!(
            "SELECT batch_id, position, bytes + event_count * {EVENT_BYTES} {BY_POSITION} WHERE position < {} \
             ORDER BY position LIMIT {BATCHES_PER_DELETE}",
            clock::now().minus(history).micros(),
        );
        let oldest = sql::query("oldest_batches", oldest);
        if self.read(vec![oldest.clone()]).await?.next_columns()?.next().is_none() {
            return Ok(false);
        }
        let mut session = self.session().await?;
        let mut results = session.begin(vec![lock_feed("SKIP LOCKED"), oldest]).await?;
        let has_lock = results.next_row::<u64>()?.is_some();
        let batches: Vec<(u64, u64, usize)> = results.next()?;
        let step = runs_of(&batches, EVENTS_PER_DELETE * EVENT_BYTES, |batch| batch.2).next().filter(|_| has_lock);
        let Some(step @ [.., (_, last_position, _)]) = step else {
            return session.commit(Vec::new()).await.map(|_| false);
        };

        let ids = sql::numbers(&step.iter().map(|batch| batch.0).collect::<Vec<_>>());
        let delete_from = |table| sql::delete_rows("expire_events", table, "batch_id", &ids);
        let advance = sql::change("advance_expiry", format!("UPDATE cartback_feed SET last_expired = {last_position}"));
        session.commit(vec![delete_from("cartback_events"), delete_from("cartback_event_batches"), advance]).await?;
        Ok(true)
    }
}
