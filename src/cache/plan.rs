//! What the waiting writes to one cart would do to it, as a call to `lua/write.lua`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use super::call::{Arguments, Call};
use super::copies::Seen;
use super::hash::{self, Cached, Edit};
use super::write::{Detail, Outcome, Request, WriteJob, Written};
use crate::cart::{Change, Effect, Limits, LineName, Rules, UserId};

/// Each write is answered with a cart of its own, so a plan takes no more once those are this large.
const PLAN_BYTES: usize = 8 << 20;
/// Up to this many lines are cheap to copy, and to ask Redis for by name.
const FEW_LINES: usize = 128;

pub struct Plan {
    pub user: UserId,
    /// How many were waiting.
    pub writes: usize,
    /// The cart before and after. Without a copy to start from, the call only fetches one.
    carts: Option<(Arc<Cached>, Arc<Cached>)>,
    /// For the leading writes. They stand if Redis still holds the cart that we started from.
    pub outcomes: Vec<Outcome>,
}

/// The script's `Options`.
#[derive(Default, PartialEq, Serialize)]
struct Options {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    remove: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<Vec<String>>,
    fetched: bool,
}

impl Plan {
    pub fn new(queue: &[WriteJob], copy: Option<Seen>, limits: Limits) -> Self {
        let mut plan =
            Self { user: queue[0].request.user.clone(), writes: queue.len(), carts: None, outcomes: Vec::new() };
        let Some(Seen { cached, clock }) = copy else { return plan };
        let queue = &queue[..queue.iter().take_while(|job| has_enough(&cached, &job.request)).count()];
        if queue.is_empty() {
            return plan;
        }
        let first = match (cached.record.cart.lines.len() > FEW_LINES).then(|| lines_needed(queue)).flatten() {
            Some(names) => Arc::new(cached.narrowed_to(|line| names.contains(&line.name()))),
            None => cached,
        };

        let (mut latest, now, mut bytes) = (first.clone(), clock.now(), 0);
        for job in queue {
            let rules = Rules { record: &latest.record, unseen_lines: first.unseen_lines, limits, now };
            plan.outcomes.push(match rules.apply(&job.request.write) {
                Err(refusal) => Outcome::Refused(refusal),
                Ok((Effect::Frozen, _)) => Outcome::Moving,
                Ok((effect, next)) => {
                    let before = latest.clone();
                    if let Some(record) = next {
                        latest = Arc::new(before.followed_by(record));
                        bytes += latest.record.size();
                    }
                    let (replayed, declined) = (effect == Effect::Replayed, effect == Effect::Declined);
                    Outcome::Written(Written { cached: latest.clone(), before, replayed, declined })
                }
            });
            if bytes > PLAN_BYTES {
                break;
            }
        }
        Self { carts: Some((first, latest)), ..plan }
    }

    pub fn changed_cart(&self) -> Option<&Arc<Cached>> {
        self.carts.as_ref().filter(|(before, after)| !Arc::ptr_eq(before, after)).map(|(_, after)| after)
    }

    pub fn call(&self, queue: &[WriteJob]) -> Call {
        let expected = self.carts.as_ref().map_or("", |(before, _)| &before.head);
        let edit = self.carts.as_ref().map(|(before, after)| Edit::between(before, after)).unwrap_or_default();
        let is_small = |(cart, _): &(Arc<Cached>, _)| cart.is_whole() && cart.record.cart.lines.len() <= FEW_LINES;
        let only = if self.carts.as_ref().is_some_and(is_small) { None } else { lines_needed(queue) };
        let options = Options {
            remove: edit.remove,
            only: only.map(hash::fields_for),
            fetched: queue[0].request.fetched.is_some(),
        };
        let options = if options == Options::default() { String::new() } else { hash::to_json(&options) };
        let mut arguments = Arguments::with_capacity(8);
        for argument in [expected, self.user.as_ref(), &options] {
            arguments.push(&[argument]);
        }
        arguments.push_counted(&edit.set);
        Call::on_cart(&self.user, arguments)
    }
}

/// Part of a cart cannot show that a line is absent, unless Redis was asked for that very line.
fn has_enough(copy: &Arc<Cached>, request: &Request) -> bool {
    let has_line = |change: &Change| copy.record.cart.lines.iter().any(|line| line.name() == change.name());
    copy.is_whole()
        || request.fetched.as_ref().is_some_and(|fetched| Arc::ptr_eq(&fetched.cached, copy))
        || (part_will_do(request) && request.write.changes.iter().all(has_line))
}

fn part_will_do(Request { detail, write, .. }: &Request) -> bool {
    *detail == Detail::VersionOnly && !write.removes_unnamed_lines() && write.changes.len() <= FEW_LINES
}

/// `None` if these writes need the whole cart.
fn lines_needed(queue: &[WriteJob]) -> Option<BTreeSet<LineName<'_>>> {
    let mut names = BTreeSet::new();
    for job in queue {
        names.extend(part_will_do(&job.request).then_some(&job.request.write.changes)?.iter().map(Change::name));
    }
    (names.len() <= FEW_LINES).then_some(names)
}
