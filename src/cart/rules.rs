//! What a write does to a cart: its conditions, its changes, and the marker of its step.

use super::{Cart, Limits, Line, Markers, Record, Refusal, Step, Version, Write, lines};

/// How a cart took a write that it did not refuse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Applied,
    /// The write's idempotency key had been seen, so nothing changed.
    Replayed,
    /// The write was to absorb a move, and the cart declined it.
    Declined,
    /// The cart is frozen by a move, which has to be finished first.
    Frozen,
}

/// The effect, and the cart's next version if the write changed anything.
type Decision = Result<(Effect, Option<Record>), Refusal>;

/// A cart that is about to take a write.
pub struct Rules<'a> {
    /// With at least the lines that the write names.
    pub record: &'a Record,
    /// How many lines the cart has besides.
    pub unseen_lines: usize,
    pub limits: Limits,
    /// Redis's clock, in µs.
    pub now: u64,
}

impl Rules<'_> {
    pub fn apply(&self, write: &Write) -> Decision {
        match &write.step {
            Some(Step::Absorb(move_id)) => Ok(self.absorb(write, move_id)),
            Some(Step::Settle { move_id, absorbed }) => Ok((Effect::Applied, self.settle(move_id, *absorbed))),
            _ => self.change(write),
        }
    }

    fn change(&self, write: &Write) -> Decision {
        let Record { cart, markers } = self.record;
        if let Some(key) = &write.conditions.key
            && markers.has_seen(key)?
        {
            return Ok((Effect::Replayed, None));
        } else if markers.moving.is_some() {
            return Ok((Effect::Frozen, None));
        } else if matches!(write.step, Some(Step::Complete { orders, .. }) if orders != markers.orders) {
            return Ok((Effect::Applied, None));
        } else if !write.conditions.precondition.allows(cart.version) {
            return Err(Refusal::VersionMismatch(cart.version));
        }

        let lines = lines::changed(&cart.lines, &write.changes, write.replace, self.limits, self.next_version())?;
        if lines.len() > cart.lines.len() && lines.len() + self.unseen_lines > self.limits.max_lines as usize {
            return Err(Refusal::TooManyLines(self.limits.max_lines));
        }
        let mut next = markers.clone();
        match &write.step {
            Some(Step::Rehearse) => return Ok((Effect::Applied, None)),
            Some(Step::Offer(offer)) => next.moving = Some(Box::new(offer.clone())),
            Some(Step::Complete { winner, .. }) => next.count_order(winner),
            Some(Step::Erase) => next.erase(),
            _ => {}
        }
        if let Some(key) = &write.conditions.key {
            next.remember_key(key);
        }
        let changed = lines != cart.lines || next != *markers;
        Ok((Effect::Applied, changed.then(|| self.next(lines, next))))
    }

    /// The target of a move decides once, and gives everyone who asks later the same answer.
    /// A cart that is itself moving declines, so two opposite merges cannot wait for each other.
    fn absorb(&self, write: &Write, move_id: &str) -> (Effect, Option<Record>) {
        let effect = |absorbed| if absorbed { Effect::Applied } else { Effect::Declined };
        if let Some(absorbed) = self.record.markers.absorbed(move_id) {
            return (effect(absorbed), None);
        }
        let (absorbed, changed) = match self.change(write) {
            Ok((Effect::Applied, changed)) => (true, changed),
            _ => (false, None),
        };
        let mut next =
            changed.unwrap_or_else(|| self.next(self.record.cart.lines.clone(), self.record.markers.clone()));
        next.markers.remember_move(move_id, absorbed);
        (effect(absorbed), Some(next))
    }

    fn settle(&self, move_id: &str, absorbed: bool) -> Option<Record> {
        let Record { cart, markers } = self.record;
        markers.moving.as_ref().filter(|offer| offer.id == move_id)?;
        let lines = if absorbed { Vec::new() } else { cart.lines.clone() };
        Some(
            self.next(lines, Markers { moving: None, orders: markers.orders + u64::from(absorbed), ..markers.clone() }),
        )
    }

    fn next_version(&self) -> Version {
        self.now.max(self.record.cart.version + 1)
    }

    /// The version passes the time of every line, so that no later line can take the same.
    fn next(&self, lines: Vec<Line>, markers: Markers) -> Record {
        let version = self.next_version().max(lines.last().map_or(0, |line| line.added_at.micros()));
        Record { cart: Cart::new(self.record.cart.user_id.clone(), version, lines), markers }
    }
}
