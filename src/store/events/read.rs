//! Reading events, and the pages of one user's.

use super::PAGE_BYTES;
use crate::cart::{Event, Stamp, Timestamp, UserId, from_name};
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::Store;
use crate::store::errors::unreadable;
use crate::store::results::Columns;
use crate::store::sql::{self, Literal, Statement};

/// A user's events are in this order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventId {
    pub batch: u64,
    pub place: u32,
}

/// Events as the API shows them, with commas between.
#[derive(Default)]
pub struct EventsJson {
    pub text: Vec<u8>,
    pub count: usize,
}

impl EventsJson {
    /// Takes a row of [`select`], after its batch id.
    pub(super) fn push(&mut self, mut row: Columns) -> Result<(), Unavailable> {
        let user: String = row.require()?;
        let kind = from_name(&row.require::<String>()?).ok_or_else(unreadable)?;
        let version = row.require()?;
        let stamp = row.require()?;
        let cause = from_name(&row.require::<String>()?).ok_or_else(unreadable)?;
        let actor: Option<String> = row.require()?;
        let details = row.require::<String>()?.into();
        self.text.extend((self.count > 0).then_some(b','));
        Event { stamp, kind, version, cause, actor: actor.as_deref(), details }.write_json(&user, &mut self.text);
        self.count += 1;
        Ok(())
    }
}

pub(super) fn select(condition: &str, order: &str) -> Statement {
    let select = format!(
        "SELECT batch_id, user_id, type, version, {}, cause, actor, details \
         FROM cartback_events FORCE INDEX (PRIMARY) WHERE {condition} ORDER BY {order}",
        sql::micros("happened_at"),
    );
    sql::query("read_events", select)
}

/// `FROM` and `WHERE` for a user's events.
pub(super) fn of_user(user: &UserId) -> String {
    format!("FROM cartback_events FORCE INDEX (by_user) WHERE user_id = {}", Literal(user))
}

pub(super) fn time_of(stamp: Stamp) -> Literal<Timestamp> {
    Literal(Timestamp::from_micros(stamp))
}

#[derive(Clone, Copy)]
pub enum Direction {
    OldestFirst,
    NewestFirst,
}

/// Which events to read, and how.
#[derive(Clone)]
pub struct UserEvents {
    pub user: UserId,
    pub direction: Direction,
    /// Leaves out those with an earlier stamp.
    pub since: Option<Stamp>,
    /// Leaves out those with a later stamp.
    pub through: Option<Stamp>,
    pub with_erasures: bool,
}

impl Store {
    /// The events that follow `past`, and the last of them if there are more. Large ones make a page shorter.
    pub async fn events(
        &self,
        wanted: &UserEvents,
        past: Option<EventId>,
        limit: usize,
    ) -> Result<(EventsJson, Option<EventId>), Unavailable> {
        let (beyond, order) = match wanted.direction {
            Direction::OldestFirst => ('>', "batch_id, place"),
            Direction::NewestFirst => ('<', "batch_id DESC, place DESC"),
        };
        let mut from = of_user(&wanted.user);
        if let Some(EventId { batch, place }) = past {
            from += &format!(" AND (batch_id {beyond} {batch} OR batch_id = {batch} AND place {beyond} {place})");
        }
        if let Some(stamp) = wanted.since {
            from += &format!(" AND happened_at >= {}", time_of(stamp));
        }
        if let Some(stamp) = wanted.through {
            from += &format!(" AND happened_at <= {}", time_of(stamp));
        }
        if !wanted.with_erasures {
            from += " AND type <> 'cart.erased'";
        }
        let list = format!("SELECT batch_id, place, LENGTH(details) {from} ORDER BY {order} LIMIT {}", limit + 1);
        let listed: Vec<(u64, u32, usize)> = self.read(vec![sql::query("list_events", list)]).await?.next()?;

        let mut events = EventsJson::default();
        let Some(page) = runs_of(&listed[..listed.len().min(limit)], PAGE_BYTES, |listed| listed.2).next() else {
            return Ok((events, None));
        };
        let ids: Vec<_> =
            page.iter().map(|(batch, place, _)| format!("batch_id = {batch} AND place = {place}")).collect();
        for mut row in self.read(vec![select(&ids.join(" OR "), order)]).await?.next_columns()? {
            row.pass_over(1);
            events.push(row)?;
        }
        let last = page.last().filter(|_| listed.len() > page.len());
        Ok((events, last.map(|&(batch, place, _)| EventId { batch, place })))
    }
}
