//! Deleting the events of a user, or of a guest who was merged in.

use super::EVENTS_PER_DELETE;
use super::read::{of_user, time_of};
use super::write::{self, THIS_BATCH, begin_batch};
use crate::cart::{Actor, Cart, Details, Event, EventCause, EventType, Stamp, UserId};
use crate::outage::Unavailable;
use crate::store::sql::{self, Literal, Statement};
use crate::store::{Store, StoreError, stored};

/// Deletes each user's events up to a stamp, but no more than a transaction has time for.
pub(super) fn delete_some(users: &[(&UserId, Stamp)]) -> Statement {
    // The optimizer takes far longer over a range for each user than over one list.
    let limit_of = |&(user, stamp): &(&UserId, Stamp)| format!("WHEN {} THEN {} ", Literal(user), time_of(stamp));
    let conditions = format!(
        "user_id IN ({}) AND happened_at <= CASE user_id {}END",
        sql::list(users.iter().map(|&(user, _)| user)),
        users.iter().map(limit_of).collect::<String>(),
    );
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

    /// The guest's stamp at its last merge before that one into a cart which is none of `into`.
    pub async fn last_merge_elsewhere(
        &self,
        guest: &UserId,
        before: Stamp,
        into: &[&UserId],
    ) -> Result<Option<Stamp>, Unavailable> {
        let select = format!(
            "SELECT MAX(guest_stamp) FROM cartback_event_merges FORCE INDEX (by_guest) \
             WHERE guest_id = {} AND guest_stamp < {before} AND user_id NOT IN ({})",
            Literal(guest),
            sql::list(into.iter().copied()),
        );
        Ok(self.read(vec![sql::query("last_merge_elsewhere", select)]).await?.next_row()?.flatten())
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

    /// Deletes the guest's events up to the one that emptied its cart, and leaves a `cart.erased`. That goes to the end
    /// of the feed, unless the guest has later events: then it has to stay before them, in the emptying event's place.
    pub async fn mark_guest_erased(
        &self,
        guest: &UserId,
        merged_away: Stamp,
        actor: Option<&Actor>,
    ) -> Result<(), StoreError> {
        let since = format!(
            "SELECT batch_id, place, cause = 'merge' {} AND happened_at >= {} ORDER BY batch_id, place LIMIT 2",
            of_user(guest),
            time_of(merged_away),
        );
        let queries = vec![stored::select_rows("lock_guest", &[guest], "FOR UPDATE"), sql::query("since_merge", since)];
        let mut session = self.session().await?;
        let mut results = session.begin(queries).await?;
        drop(results.next_columns()?);
        let since: Vec<(u64, u32, bool)> = results.next()?;

        let erased_cart = Cart { version: 0, ..Cart::new(guest.clone(), merged_away, Vec::new()) };
        let erased = Event::new(&erased_cart, EventType::CartErased, EventCause::Erase, actor, &Details::default());
        let mut statements = Vec::new();
        // Otherwise another erasure was quicker.
        if let [(batch, place, true), later @ ..] = &since[..] {
            statements.push(delete(&format!("{} AND batch_id = {batch} AND place = {place}", of_user(guest))));
            statements.push(delete_some(&[(guest, merged_away - 1)]));
            let values = if later.is_empty() {
                statements.push(begin_batch(1, erased.details.len()));
                write::values(THIS_BATCH, 0, guest, &erased)
            } else {
                write::values(batch, *place as usize, guest, &erased)
            };
            statements.extend(write::insert(&[values]));
        }
        session.commit(statements).await.map(drop)
    }
}

fn merges_into(user: &UserId, through: Stamp) -> String {
    format!("FROM cartback_event_merges FORCE INDEX (PRIMARY) WHERE user_id = {} AND stamp <= {through}", Literal(user))
}
