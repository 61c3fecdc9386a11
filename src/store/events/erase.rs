//! Deleting the events of a user, or of a guest who was merged in.

use super::read::{of_user, time_of};
use super::write::{self, THIS_BATCH, begin_batch};
use super::{COLUMNS, EVENTS_PER_DELETE};
use crate::cart::{Actor, Cart, Details, Event, EventCause, EventType, Stamp, UserId};
use crate::outage::Unavailable;
use crate::store::errors::unreadable;
use crate::store::sql::{self, Literal, Statement};
use crate::store::{Store, StoreError, stored};

/// Deletes each user's events up to a stamp, but no more than a transaction has time for.
pub(super) fn delete_some(users: &[(&UserId, Stamp)]) -> Statement {
    let of_one = |&(user, stamp): &(&UserId, Stamp)| {
        format!("user_id = {} AND happened_at <= {}", Literal(user), time_of(stamp))
    };
    let conditions: Vec<_> = users.iter().map(of_one).collect();
    let conditions = conditions.join(" OR ");
    delete(&format!("FROM cartback_events FORCE INDEX (by_user) WHERE {conditions} LIMIT {EVENTS_PER_DELETE}"))
}

/// A plain `DELETE` cannot name its index, and a scan would wait for other carts' locks.
fn delete(from: &str) -> Statement {
    let delete = format!(
        "DELETE deleted FROM (SELECT DISTINCT batch_id, place {from}) AS chosen \
         STRAIGHT_JOIN cartback_events AS deleted FORCE INDEX (PRIMARY) \
         ON deleted.batch_id = chosen.batch_id AND deleted.place = chosen.place"
    );
    sql::change("delete_events", delete)
}

impl Store {
    /// Deletes each user's events up to a stamp, however many they are.
    pub async fn delete_events(&self, users: &[(&UserId, Stamp)]) -> Result<(), StoreError> {
        while !users.is_empty() && self.write(delete_some(users)).await? == EVENTS_PER_DELETE as u64 {}
        Ok(())
    }

    /// The guests who were merged into the user's cart up to a stamp, each with its own stamp at its last such merge.
    pub async fn merged_guests(&self, user: &UserId, through: Stamp) -> Result<Vec<(UserId, Stamp)>, Unavailable> {
        let select = format!("SELECT guest_id, MAX(guest_stamp) {} GROUP BY guest_id", merges_into(user, through));
        let guests: Vec<(String, Stamp)> = self.read(vec![sql::query("merged_guests", select)]).await?.next()?;
        Ok(guests.into_iter().map(|(guest, stamp)| (UserId::stored(guest), stamp)).collect())
    }

    pub async fn forget_merges(&self, user: &UserId, through: Stamp) -> Result<(), StoreError> {
        let delete = format!("DELETE cartback_event_merges {}", merges_into(user, through));
        self.write(sql::change("forget_merges", delete)).await.map(drop)
    }

    /// The stamp of the event that emptied a guest's cart after it was frozen at this one. `None` if it is gone.
    pub async fn merged_away_at(&self, guest: &UserId, frozen: Stamp) -> Result<Option<Stamp>, Unavailable> {
        let select = format!(
            "SELECT IF(cause = 'merge', {}, NULL) {} AND happened_at > {} ORDER BY batch_id, place LIMIT 1",
            sql::micros("happened_at"),
            of_user(guest),
            time_of(frozen),
        );
        Ok(self.read(vec![sql::query("merged_away_at", select)]).await?.next_row::<Option<Stamp>>()?.flatten())
    }

    /// Puts `cart.erased` in the place of the guest's events up to the one that emptied its cart. A consumer then
    /// forgets all about the guest, so any later events, which are not erased, move behind it in the feed.
    pub async fn mark_guest_erased(
        &self,
        guest: &UserId,
        merged_away: Stamp,
        actor: Option<&Actor>,
    ) -> Result<(), StoreError> {
        let merged_away_at = time_of(merged_away);
        let later = format!("{} AND happened_at > {merged_away_at}", of_user(guest));
        let is_due = format!("SELECT 1 {} AND happened_at = {merged_away_at} AND cause = 'merge'", of_user(guest));
        let queries = vec![
            stored::select_rows("lock_guest", &[guest], "FOR UPDATE"),
            sql::query("is_merged_away", is_due),
            sql::query("later_events", format!("SELECT COUNT(*), COALESCE(SUM(LENGTH(details)), 0) {later}")),
        ];
        let mut session = self.session().await?;
        let mut results = session.begin(queries).await?;
        drop(results.next_columns()?);
        if results.next_row::<u8>()?.is_none() {
            return session.commit(Vec::new()).await.map(drop);
        }
        let (later_count, later_bytes): (usize, usize) = results.next_row()?.ok_or_else(unreadable)?;

        let erased_cart = Cart { version: 0, ..Cart::new(guest.clone(), merged_away, Vec::new()) };
        let erased = Event::new(&erased_cart, EventType::CartErased, EventCause::Erase, actor, &Details::default());
        let copy_later = format!(
            "INSERT INTO cartback_events (batch_id, place, {COLUMNS}) \
             SELECT {THIS_BATCH}, ROW_NUMBER() OVER (ORDER BY batch_id, place), {COLUMNS} {later}"
        );
        let mut statements = vec![begin_batch(1 + later_count, later_bytes), sql::change("copy_events", copy_later)];
        statements.extend(write::insert(&[write::values(0, guest, &erased)]));
        let replaced = format!("{} AND happened_at >= {merged_away_at} AND batch_id < {THIS_BATCH}", of_user(guest));
        statements.extend([delete(&replaced), delete_some(&[(guest, merged_away - 1)])]);
        session.commit(statements).await.map(drop)
    }
}

fn merges_into(user: &UserId, through: Stamp) -> String {
    format!("FROM cartback_event_merges FORCE INDEX (PRIMARY) WHERE user_id = {} AND stamp <= {through}", Literal(user))
}
