//! What a write does to a cart: its conditions, then its command, then the limits.

use super::lines::Lines;
use super::{Cart, Command, Decision, Effect, Guest, Line, Metadata, Refusal, Stamp, Timestamp, Write, total_quantity};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_lines: u32,
    pub max_quantity: u32,
}

impl Limits {
    /// The highest that `max_lines` can be set to.
    pub const LINES_CEILING: u32 = 10_000;
    /// The highest that `max_quantity` can be set to.
    pub const QUANTITY_CEILING: u32 = i32::MAX as u32;
    /// As JSON. It is below the limit on a body, so that PUT takes back whatever GET gave.
    pub const CART_BYTES: usize = 3 << 20;

    /// Refuses only growth, so that a cart which is over a limit can still shrink.
    pub fn check(&self, before: &Cart, after: &Cart) -> Result<(), Refusal> {
        if after.lines.len() > before.lines.len() && after.lines.len() > self.max_lines as usize {
            return Err(Refusal::TooManyLines(self.max_lines));
        }
        if after.metadata.bytes() > Metadata::MAX_CART_BYTES {
            return Err(Refusal::MetadataTooLarge { index: None, limit: Metadata::MAX_CART_BYTES });
        }
        // More than a line's JSON takes besides its text, even if its whole product id needs escapes.
        let most_bytes = 300 * (after.lines.len() + 1) + after.text_bytes();
        if most_bytes > Self::CART_BYTES {
            let bytes = after.to_json().len();
            if bytes > Self::CART_BYTES && bytes > before.to_json().len() {
                return Err(Refusal::CartTooLarge);
            }
        }
        Ok(())
    }
}

/// A cart that is about to take a write.
pub struct Rules<'a> {
    pub cart: &'a Cart,
    pub limits: Limits,
    pub now: Timestamp,
}

impl Rules<'_> {
    /// The effect, and the cart's next state if the write changed anything.
    pub fn apply(&self, write: &Write) -> Result<(Effect, Option<Cart>), Refusal> {
        match &write.command {
            Command::Absorb { merge_id, .. } => Ok(self.absorb_once(write, merge_id)),
            _ => self.apply_under_conditions(write),
        }
    }

    fn apply_under_conditions(&self, Write { command, conditions }: &Write) -> Result<(Effect, Option<Cart>), Refusal> {
        let cart = self.cart;
        if let Some(key) = &conditions.key
            && cart.markers.has_seen(key)?
        {
            return Ok((Effect::Replayed, None));
        }
        let thaws = matches!(command, Command::Settle { .. } | Command::Erase { even_if_frozen: true });
        if cart.markers.pending_merge.is_some() && !thaws {
            return Ok((Effect::Frozen, None));
        }
        if self.declines(command) {
            return Ok((Effect::Declined, None));
        }
        if !conditions.precondition.allows(cart.version) {
            return Err(Refusal::VersionMismatch(cart.version));
        }

        let mut next = self.next(command)?;
        self.limits.check(cart, &next)?;
        if let Command::RehearseMerge(_) = command {
            return Ok((Effect::Applied, None));
        }
        if let Some(key) = &conditions.key {
            next.markers.remember_key(key);
        }
        let changed = next.lines != cart.lines || next.metadata != cart.metadata || next.markers != cart.markers;
        Ok((Effect::Applied, changed.then_some(next)))
    }

    /// The target of a merge absorbs or declines it once, and gives everyone who asks later the same answer.
    /// A cart that is itself frozen declines, so two opposite merges cannot wait for each other.
    fn absorb_once(&self, write: &Write, merge_id: &str) -> (Effect, Option<Cart>) {
        let effect = |absorbed| if absorbed { Effect::Applied } else { Effect::Declined };
        if let Some(absorbed) = self.cart.markers.absorbed(merge_id) {
            return (effect(absorbed), None);
        }
        let (absorbed, next) = match self.apply_under_conditions(write) {
            Ok((Effect::Applied, next)) => (true, next),
            _ => (false, None),
        };
        let mut next = next.unwrap_or_else(|| Cart { stamp: self.next_stamp(), ..self.cart.clone() });
        next.markers.remember_merge(merge_id, absorbed);
        (effect(absorbed), Some(next))
    }

    /// Whether the cart has moved on from the state that the command was worked out for.
    fn declines(&self, command: &Command) -> bool {
        let Cart { stamp: current_stamp, markers, .. } = self.cart;
        match command {
            Command::Import(_) => *current_stamp > 0,
            Command::Freeze { stamp, .. } | Command::Purge { stamp } => stamp != current_stamp,
            Command::Absorb { began: Some(began), .. } if self.cart.outlived_merge(*began, self.now) => true,
            Command::Decide { decisions, .. } | Command::Absorb { decision: Some((decisions, _)), .. } => {
                *decisions != markers.decisions
            }
            Command::Settle { merge_id, .. } => {
                markers.pending_merge.as_ref().is_none_or(|pending| pending.id != *merge_id)
            }
            _ => false,
        }
    }

    fn next(&self, command: &Command) -> Result<Cart, Refusal> {
        let cart = self.cart;
        match command {
            Command::Change { changes, metadata } => {
                let mut lines = self.lines(changes.len());
                for (index, change) in changes.iter().enumerate() {
                    lines.change(change, index)?;
                }
                Ok(self.with(lines.finish(), cart.metadata.patched(metadata)))
            }
            Command::Replace { items, metadata } => {
                let mut lines = self.lines(items.len());
                lines.replace(items)?;
                Ok(self.with(lines.finish(), metadata.as_ref().unwrap_or(&cart.metadata).clone()))
            }
            Command::Empty => Ok(self.emptied()),
            Command::Import(imported) => {
                let next = self.with(imported.lines.clone(), imported.metadata.clone());
                Ok(Cart { active_at: imported.active_at, ..next })
            }
            Command::RehearseMerge(guest) => self.with_guest(guest),
            Command::Freeze { merge, .. } => {
                let mut next = self.unchanged();
                next.markers.pending_merge = Some(Box::new(merge.clone()));
                Ok(next)
            }
            Command::Absorb { guest, decision, .. } => {
                let mut next = self.with_guest(guest)?;
                if let Some((_, decision)) = decision {
                    next.markers.count_decision(Some(decision.clone()));
                }
                Ok(next)
            }
            Command::Settle { absorbed, .. } => Ok(self.settled(*absorbed)),
            Command::Decide { decision, ordered, .. } => Ok(self.decided(decision.clone(), ordered)),
            Command::Erase { .. } => Ok(self.erased(|stamp| Decision::Erase { stamp })),
            Command::Purge { .. } => Ok(self.erased(|stamp| Decision::Purge { stamp })),
        }
    }

    fn with_guest(&self, guest: &Guest) -> Result<Cart, Refusal> {
        let mut lines = self.lines(guest.lines.len());
        lines.absorb(guest)?;
        Ok(self.with(lines.finish(), guest.strategy.metadata(&self.cart.metadata, &guest.metadata)))
    }

    fn settled(&self, absorbed: bool) -> Cart {
        let mut next = if absorbed { self.emptied() } else { self.unchanged() };
        next.markers.pending_merge = None;
        if absorbed {
            next.markers.count_decision(Some(Decision::MergedAway));
        }
        next
    }

    fn decided(&self, decision: Option<Decision>, ordered: &[Line]) -> Cart {
        let mut lines = self.lines(ordered.len());
        lines.subtract(ordered);
        let lines = lines.finish();
        let took_last_line = lines.is_empty() && !self.cart.lines.is_empty();
        let mut next = if took_last_line { self.emptied() } else { self.with(lines, self.cart.metadata.clone()) };
        if ordered.is_empty() {
            // Opening or cancelling a checkout must not make the shopper's other tabs out of date.
            next.version = self.cart.version;
        }
        next.markers.count_decision(decision);
        next
    }

    fn erased(&self, decision: fn(Stamp) -> Decision) -> Cart {
        let stamp = self.next_stamp();
        self.cart.erased(stamp, decision(stamp))
    }

    fn lines(&self, searches: usize) -> Lines {
        Lines::new(&self.cart.lines, searches, self.next_stamp(), self.limits.max_quantity)
    }

    fn next_stamp(&self) -> Stamp {
        self.now.micros().max(self.cart.stamp + 1)
    }

    fn unchanged(&self) -> Cart {
        self.with(self.cart.lines.clone(), self.cart.metadata.clone())
    }

    fn emptied(&self) -> Cart {
        self.with(Vec::new(), Metadata::default())
    }

    /// The stamp passes the time of every line, so that no later line can take the same.
    fn with(&self, lines: Vec<Line>, metadata: Metadata) -> Cart {
        let stamp = self.next_stamp().max(lines.last().map_or(0, |line| line.added_at.micros()));
        Cart {
            user_id: self.cart.user_id.clone(),
            version: stamp,
            total_quantity: total_quantity(&lines),
            metadata,
            lines,
            stamp,
            active_at: Timestamp::from_micros(stamp),
            markers: self.cart.markers.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::cart::examples::{apply, cart, metadata, random_history, spell};
    use crate::cart::{Conditions, PendingMerge, Strategy, UserId};

    const MERGE: &str = "00000000000000c3";

    fn next(cart: &Cart, command: Command) -> Cart {
        apply(cart, command).unwrap().1.unwrap()
    }

    fn order(decisions: u64, ordered: &str) -> Command {
        Command::Decide { decisions, decision: None, ordered: cart(ordered).lines }
    }

    #[test]
    fn stamps_rise_names_differ_and_no_line_id_comes_back_though_the_clock_stands_still() {
        let mut gone = HashSet::new();
        for pair in random_history(2, 2000).windows(2) {
            let ids = |cart: &Cart| cart.lines.iter().map(|line| line.line_id).collect::<HashSet<_>>();
            let names: HashSet<_> = pair[1].lines.iter().map(Line::name).collect();
            assert!(pair[0].stamp < pair[1].stamp);
            assert!(pair[1].lines.is_sorted_by(|a, b| a.line_id < b.line_id));
            assert_eq!(names.len(), pair[1].lines.len());
            assert!(gone.is_disjoint(&ids(&pair[1])));
            gone.extend(&ids(&pair[0]) - &ids(&pair[1]));
        }
    }

    #[test]
    fn a_decision_counts_once_and_only_an_order_shows_in_the_version() {
        let before = cart("a=2");
        let opened = next(&before, order(0, ""));
        assert_eq!(opened.version, before.version);
        assert!(opened.stamp > before.stamp);
        assert_eq!(apply(&opened, order(0, "a=1")), Ok((Effect::Declined, None)));

        let ordered = next(&opened, order(1, "a=1"));
        assert_eq!(spell(&ordered.lines), "a=1");
        assert!(ordered.version > opened.stamp);
    }

    #[test]
    fn metadata_goes_with_the_last_line_of_an_order() {
        let before = Cart { metadata: metadata(r#"{"coupon":"X"}"#), ..cart("a=2") };
        assert_eq!(next(&before, order(0, "a=1")).metadata, before.metadata);
        assert!(next(&before, order(0, "a=2")).metadata.is_empty());
    }

    #[test]
    fn a_merge_is_absorbed_once() {
        let guest = Guest::of(&cart("a=2 b=1"), Strategy::Sum);
        let absorb = Command::Absorb { merge_id: MERGE.into(), began: None, guest, decision: None };
        let merged = next(&cart("a=1"), absorb.clone());
        assert_eq!(spell(&merged.lines), "a=3 b=1");
        assert_eq!(apply(&merged, absorb), Ok((Effect::Applied, None)));
    }

    #[test]
    fn a_frozen_cart_takes_only_its_own_settlement() {
        let guest = cart("a=1");
        let merge = PendingMerge {
            id: MERGE.into(),
            into: UserId::stored("bo"),
            began: None,
            strategy: Strategy::Max,
            conditions: Conditions::default(),
        };
        let frozen = next(&guest, Command::Freeze { stamp: guest.stamp, merge });
        let settle = |merge_id: &str| Command::Settle { merge_id: merge_id.into(), absorbed: true };
        assert_eq!(apply(&frozen, Command::Empty), Ok((Effect::Frozen, None)));
        assert_eq!(apply(&frozen, settle("another")), Ok((Effect::Declined, None)));
        assert_eq!(next(&frozen, settle(MERGE)).lines, []);
    }
}
