//! What the waiting writes to one cart would do to it, as a call to `lua/write.lua`.

use std::sync::Arc;

use serde::Serialize;

use super::call::{Arguments, Call};
use super::copies::Seen;
use super::hash::{self, Cached, Edit};
use super::write::{Detail, Outcome, WriteJob, Written};
use crate::cart::{Change, Effect, Limits, Rules, UserId};

/// Each write is answered with a cart of its own, so a plan takes no more once those are this large.
const PLAN_BYTES: usize = 8 << 20;
/// Writes that name more lines than this read the whole cart.
const FEW_LINES: usize = 256;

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
        let (user, mut outcomes) = (queue[0].request.user.clone(), Vec::new());
        let Some(Seen { cached: first, clock }) = copy else {
            return Self { user, writes: queue.len(), carts: None, outcomes };
        };
        let (mut latest, now, mut bytes) = (first.clone(), clock.now(), 0);
        // Part of a cart serves only the writes that it was fetched for.
        let was_fetched_for =
            |job: &WriteJob| job.request.fetched.as_ref().is_some_and(|seen| Arc::ptr_eq(&seen.cached, &first));
        for job in queue.iter().take_while(|job| first.is_whole() || was_fetched_for(job)) {
            let rules = Rules { record: &latest.record, unseen_lines: first.unseen_lines, limits, now };
            outcomes.push(match rules.apply(&job.request.write) {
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
        Self { user, writes: queue.len(), carts: Some((first, latest)), outcomes }
    }

    pub fn changed_cart(&self) -> Option<&Arc<Cached>> {
        self.carts.as_ref().filter(|(before, after)| !Arc::ptr_eq(before, after)).map(|(_, after)| after)
    }

    pub fn call(&self, queue: &[WriteJob]) -> Call {
        let expected = self.carts.as_ref().map_or("", |(before, _)| &before.head);
        let edit = self.carts.as_ref().map(|(before, after)| Edit::between(before, after)).unwrap_or_default();
        let options =
            Options { remove: edit.remove, only: fields_needed(queue), fetched: queue[0].request.fetched.is_some() };
        let options = if options == Options::default() { String::new() } else { hash::to_json(&options) };
        let mut arguments = Arguments::with_capacity(8);
        for argument in [expected, self.user.as_ref(), &options] {
            arguments.push(&[argument]);
        }
        arguments.push_counted(&edit.set);
        Call::on_cart(&self.user, arguments)
    }
}

/// `None` if these writes need the whole cart.
fn fields_needed(queue: &[WriteJob]) -> Option<Vec<String>> {
    let writes = || queue.iter().map(|job| &job.request.write);
    let part_will_do = queue.iter().all(|job| job.request.detail == Detail::VersionOnly)
        && !writes().any(|write| write.removes_unnamed_lines())
        && writes().map(|write| write.changes.len()).sum::<usize>() <= FEW_LINES;
    part_will_do.then(|| hash::fields_for(writes().flat_map(|write| &write.changes).map(Change::name)))
}
