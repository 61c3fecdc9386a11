//! The feed: every stored event, in an order that never changes.
//!
//! Batches do not commit in the order of their ids, so a reader who followed the ids would skip some. Instead, those
//! that have committed are given rising positions, under the lock of one row. A position is at least the time in µs.
//! So it also says when a batch expires, and a database that was restored does not give out the same ones again.

use std::collections::HashMap;
use std::ops::Range;

use super::PAGE_BYTES;
use super::read::{self, EventsJson};
use crate::clock;
use crate::outage::Unavailable;
use crate::store::errors::unreadable;
use crate::store::sql::{self, Statement};
use crate::store::{Store, StoreError};

const BATCHES_PER_STEP: usize = 2000;
pub(super) const BY_POSITION: &str = "FROM cartback_event_batches FORCE INDEX (by_position)";

/// The first event that a reader has yet to see is here, or later.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FeedCursor {
    pub position: u64,
    pub place: u32,
}

pub enum FeedPage {
    /// It is empty only at the end of the feed.
    Events(EventsJson, FeedCursor),
    /// Events that the cursor had yet to reach have expired.
    Expired,
}

/// An id, a position, a count of events and their bytes.
type Batch = (u64, u64, u32, usize);

impl Store {
    /// Without a cursor, it starts at the oldest event.
    pub async fn feed(&self, cursor: Option<FeedCursor>, limit: usize) -> Result<FeedPage, Unavailable> {
        let mut next = cursor.unwrap_or(FeedCursor { position: 0, place: 0 });
        let mut events = EventsJson::default();
        loop {
            let has_more_to_place = self.place_batches().await?;
            let list = format!(
                "SELECT batch_id, position, event_count, bytes {BY_POSITION} WHERE position >= {} \
                 ORDER BY position LIMIT {limit}",
                next.position,
            );
            let mut results = self.read(vec![select_last_expired(), sql::query("list_batches", list)]).await?;
            let expired_before: u64 = results.next_row()?.ok_or_else(unreadable)?;
            let batches: Vec<Batch> = results.next()?;
            let (parts, after) = choose(&batches, next, limit);

            let mut results = self.read(vec![select_parts(&parts), select_last_expired()]).await?;
            let rows = results.next_columns()?;
            let last_expired: u64 = results.next_row()?.ok_or_else(unreadable)?;
            match cursor {
                Some(_) if next.position <= last_expired => return Ok(FeedPage::Expired),
                None if last_expired > expired_before => continue,
                _ => next = FeedCursor { position: after.position.max(last_expired + 1), ..after },
            }

            let mut by_batch: HashMap<u64, Vec<_>> = HashMap::new();
            for mut row in rows {
                by_batch.entry(row.require()?).or_default().push(row);
            }
            for row in parts.iter().filter_map(|(id, _)| by_batch.remove(id)).flatten() {
                events.push(row)?;
            }
            // Erasures leave gaps, and a reader would take an empty page for the end.
            if events.count > 0 || (parts.is_empty() && !has_more_to_place) {
                return Ok(FeedPage::Events(events, next));
            }
            next = self.past_gap(next).await?;
        }
    }

    /// Moves a cursor on to the next event that was not erased, or else to the end of the feed.
    async fn past_gap(&self, cursor: FeedCursor) -> Result<FeedCursor, Unavailable> {
        let FeedCursor { position, place } = cursor;
        let first = format!(
            "SELECT position, (SELECT place FROM cartback_events AS kept FORCE INDEX (PRIMARY) \
             WHERE kept.batch_id = cartback_event_batches.batch_id AND (position > {position} OR place >= {place}) \
             ORDER BY place LIMIT 1) AS first_place {BY_POSITION} WHERE position >= {position} \
             HAVING first_place IS NOT NULL ORDER BY position LIMIT 1"
        );
        let end = sql::query("end_of_feed", "SELECT last_position + 1 FROM cartback_feed");
        let mut results = self.read(vec![end, sql::query("past_gap", first), select_last_expired()]).await?;
        let end = results.next_row()?.ok_or_else(unreadable)?;
        let (next_position, place) = results.next_row()?.unwrap_or((end, 0));
        // Events that have just expired are no gap.
        let has_expired = results.next_row()? >= Some(position);
        Ok(if has_expired { cursor } else { FeedCursor { position: next_position, place } })
    }

    /// Gives positions to committed batches that have none, and says whether there may be more.
    pub(super) async fn place_batches(&self) -> Result<bool, StoreError> {
        let unplaced = |limit| {
            let select =
                format!("SELECT batch_id {BY_POSITION} WHERE position IS NULL ORDER BY batch_id LIMIT {limit}");
            sql::query("unplaced_batches", select)
        };
        if self.read(vec![unplaced(1)]).await?.next_row::<u64>()?.is_none() {
            return Ok(false);
        }
        let mut session = self.session().await?;
        let mut results = session.begin(vec![lock_feed(""), unplaced(BATCHES_PER_STEP)]).await?;
        let last_position: u64 = results.next_row()?.ok_or_else(unreadable)?;
        let ids: Vec<u64> = results.next()?;

        let mut statements = Vec::new();
        if let (Some(first), Some(last)) = (ids.first(), ids.last()) {
            let start = clock::now().micros().max(last_position + 1);
            let place = format!(
                "UPDATE cartback_event_batches FORCE INDEX (PRIMARY) SET position = {start} + (batch_id - {first}) \
                 WHERE batch_id IN ({})",
                sql::numbers(&ids),
            );
            let advance = format!("UPDATE cartback_feed SET last_position = {}", start + (last - first));
            statements = vec![sql::change("place_batches", place), sql::change("advance_feed", advance)];
        }
        session.commit(statements).await?;
        Ok(ids.len() == BATCHES_PER_STEP)
    }
}

/// It finds the last position.
pub(super) fn lock_feed(unless: &str) -> Statement {
    sql::query("lock_feed", format!("SELECT last_position FROM cartback_feed WHERE id = 1 FOR UPDATE {unless}"))
}

fn select_last_expired() -> Statement {
    sql::query("last_expired", "SELECT last_expired FROM cartback_feed")
}

fn select_parts(parts: &[(u64, Range<u32>)]) -> Statement {
    let part = |(id, places): &(u64, Range<u32>)| {
        format!("batch_id = {id} AND place >= {} AND place < {}", places.start, places.end)
    };
    let parts: Vec<_> = parts.iter().map(part).collect();
    read::select(&if parts.is_empty() { "FALSE".into() } else { parts.join(" OR ") }, "batch_id, place")
}

/// The batches and places that make up a page, and the cursor after them.
fn choose(batches: &[Batch], mut cursor: FeedCursor, limit: usize) -> (Vec<(u64, Range<u32>)>, FeedCursor) {
    let mut parts = Vec::new();
    let mut room = limit as u32;
    let mut bytes = 0;
    for &(id, position, event_count, batch_bytes) in batches {
        if room == 0 || bytes >= PAGE_BYTES {
            break;
        }
        let start = if position == cursor.position { cursor.place.min(event_count) } else { 0 };
        let end = event_count.min(start + room);
        parts.push((id, start..end));
        room -= end - start;
        bytes += batch_bytes;
        cursor = if end < event_count {
            FeedCursor { position, place: end }
        } else {
            FeedCursor { position: position + 1, place: 0 }
        };
    }
    (parts, cursor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_any_size_give_each_event_once_in_the_order_of_positions() {
        let batches: [Batch; 4] = [(7, 10, 3, 9), (5, 11, 1, PAGE_BYTES), (8, 20, 4, 9), (6, 21, 2, 9)];
        let all: Vec<_> =
            batches.iter().flat_map(|&(id, _, count, _)| (0..count).map(move |place| (id, place))).collect();
        for limit in 1..12 {
            let mut cursor = FeedCursor { position: 0, place: 0 };
            let mut read = Vec::new();
            while let Some(first) = batches.iter().position(|batch| batch.1 >= cursor.position) {
                let (parts, next) = choose(&batches[first..], cursor, limit);
                assert!(parts.iter().map(|(_, places)| places.len()).sum::<usize>() <= limit);
                read.extend(parts.into_iter().flat_map(|(id, places)| places.map(move |place| (id, place))));
                cursor = next;
            }
            assert_eq!(read, all, "{limit}");
        }
    }
}
