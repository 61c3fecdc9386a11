//! Searches for one order of a history's calls that explains every answer.
//!
//! An answered call takes effect between its start and its end. An unanswered one may take effect at any time after its
//! start, or never.

use std::collections::HashSet;
use std::time::Duration;

use super::history::Call;
use super::model::{CallId, Model, steps_of};
use super::request::{Answer, Request};

/// Bounds the time and memory that one history can take.
const MOST_POSITIONS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Explained,
    /// Every order fails at this call, or before it.
    NoOrderExplains(CallId),
    TooManyOrders,
}

impl Verdict {
    pub fn is_fault(self) -> bool {
        matches!(self, Self::NoOrderExplains(_))
    }
}

/// Part of an order: how many steps each call has taken, and what they left.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Position {
    steps_taken: Vec<u8>,
    model: Model,
}

/// `calls` are in the order in which they ended. If Redis was struck, a read or a refusal may rest on unanswered writes
/// that were undone later.
pub fn check(calls: &[Call], was_struck: bool) -> Verdict {
    let search = Search { calls, was_struck };
    let mut open = vec![Position { steps_taken: vec![0; calls.len()], model: Model::default() }];
    let mut seen = HashSet::new();
    let mut furthest = 0;
    while let Some(position) = open.pop() {
        let Some(due) = search.first_due(&position) else { return Verdict::Explained };
        furthest = furthest.max(due);
        if seen.len() > MOST_POSITIONS {
            return Verdict::TooManyOrders;
        }
        open.extend(search.next_positions(&position, due).into_iter().filter(|next| seen.insert(next.clone())));
    }
    Verdict::NoOrderExplains(furthest)
}

struct Search<'a> {
    calls: &'a [Call],
    was_struck: bool,
}

impl Search<'_> {
    /// Of the answered calls that have steps left, the one that ended first.
    fn first_due(&self, position: &Position) -> Option<CallId> {
        (0..self.calls.len()).find(|&id| self.calls[id].answer != Answer::Unavailable && self.has_steps(position, id))
    }

    fn has_steps(&self, position: &Position, id: CallId) -> bool {
        usize::from(position.steps_taken[id]) < steps_of(self.calls[id].request)
    }

    /// The calls that may take the next step, if that comes before `deadline`.
    fn ready(&self, position: &Position, deadline: Duration) -> Vec<CallId> {
        let matters = |call: &Call| call.answer != Answer::Unavailable || !changes_nothing(call.request);
        let is_ready = |&id: &CallId| self.calls[id].started <= deadline && matters(&self.calls[id]);
        (0..self.calls.len()).filter(is_ready).filter(|&id| self.has_steps(position, id)).collect()
    }

    /// The likeliest comes last.
    fn next_positions(&self, position: &Position, due: CallId) -> Vec<Position> {
        let deadline = self.calls[due].ended;
        let mut ready = self.ready(position, deadline);
        ready.sort_by_key(|&id| (self.calls[id].answer != Answer::Unavailable, std::cmp::Reverse(id)));
        let mut positions = Vec::new();
        for id in ready {
            let Call { request, answer, .. } = &self.calls[id];
            let only_looks = matches!(request, Request::Read(_) | Request::SelectLines(_) | Request::Flush);
            if !only_looks && !matches!(answer, Answer::Refused(_)) {
                let fitting = self.step(position, id).into_iter().filter(|(_, fits)| *fits);
                positions.extend(fitting.map(|(next, _)| next));
            } else if self.can_see(position, id, deadline, &mut HashSet::new()) {
                // It changes nothing, so no order is lost by placing it at once.
                let mut next = position.clone();
                next.steps_taken[id] += 1;
                return vec![next];
            }
        }
        positions
    }

    /// Whether the call gets its answer here, or after some steps that a strike will undo.
    fn can_see(&self, position: &Position, id: CallId, deadline: Duration, seen: &mut HashSet<Position>) -> bool {
        if self.step(position, id).iter().any(|(_, fits)| *fits) {
            return true;
        }
        let can_be_undone = self.was_struck && !matches!(self.calls[id].request, Request::SelectLines(_));
        if !can_be_undone {
            return false;
        }
        let mut writes = self.ready(position, deadline);
        writes.retain(|&other| other != id && !changes_nothing(self.calls[other].request));
        let mut glimpses = writes.into_iter().flat_map(|write| self.step(position, write));
        glimpses.any(|(glimpse, _)| seen.insert(glimpse.clone()) && self.can_see(&glimpse, id, deadline, seen))
    }

    /// Where the call's next step can lead, and whether each of those ways agrees with its answer.
    fn step(&self, position: &Position, id: CallId) -> Vec<(Position, bool)> {
        let Call { request, answer: heard, .. } = &self.calls[id];
        let mut steps_taken = position.steps_taken.clone();
        steps_taken[id] += 1;
        let outcomes = position.model.step(id, *request, position.steps_taken[id].into(), heard).into_iter();
        let fits =
            |answer: Option<Answer>| *heard == Answer::Unavailable || answer.is_none_or(|answer| answer == *heard);
        outcomes.map(|(model, answer)| (Position { steps_taken: steps_taken.clone(), model }, fits(answer))).collect()
    }
}

fn changes_nothing(request: Request) -> bool {
    use Request::*;
    matches!(request, Read(_) | Sync(_) | Flush | SelectLines(_) | SelectCheckouts)
}

mod tests {
    use super::super::request::{Change, Lines};
    use super::*;

    const READ: Request = Request::Read("ada");
    const ADD: Request = Request::Write { cart: "ada", change: Change::Add("tea", 1), key: Some(1) };
    const ERASE: Request = Request::Erase("ada");

    fn tea(quantity: u64) -> Answer {
        Answer::Cart(Lines::from_iter((quantity > 0).then(|| ("tea".into(), quantity))))
    }

    fn one_after_another(calls: &[(Request, Answer)]) -> Vec<Call> {
        let call = |(place, (request, answer)): (u64, _)| {
            let started = Duration::from_secs(2 * place);
            Call { request, answer, caller: String::new(), started, ended: started + Duration::from_secs(1) }
        };
        (0_u64..).zip(calls.iter().cloned()).map(call).collect()
    }

    #[test]
    fn an_answered_write_counts_once_even_after_a_strike() {
        let lost = one_after_another(&[(ADD, tea(1)), (READ, tea(0))]);
        assert_eq!(check(&lost, true), Verdict::NoOrderExplains(1));
        let doubled = one_after_another(&[(ADD, Answer::Unavailable), (ADD, tea(2))]);
        assert_eq!(check(&doubled, true), Verdict::NoOrderExplains(1));
    }

    #[test]
    fn an_unanswered_write_may_land_late_but_only_a_strike_undoes_it() {
        let calls = one_after_another(&[(ADD, Answer::Unavailable), (READ, tea(0)), (READ, tea(1)), (READ, tea(0))]);
        assert_eq!(check(&calls[..3], false), Verdict::Explained);
        assert_eq!(check(&calls, false), Verdict::NoOrderExplains(3));
        assert_eq!(check(&calls, true), Verdict::Explained);
    }

    #[test]
    fn a_read_may_miss_an_erasure_only_if_it_overlaps_it() {
        let mut calls = one_after_another(&[(ADD, tea(1)), (ERASE, Answer::Done), (READ, tea(1))]);
        assert_eq!(check(&calls, false), Verdict::NoOrderExplains(2));
        calls[2].started = calls[1].started;
        assert_eq!(check(&calls, false), Verdict::Explained);
    }
}
