//! What a write does to a cart: its conditions, then its command, then the limits.

use super::checkout::MAX_HOLDS;
use super::lines::{Lines, Reach};
use super::{
    BeingPaid, Cart, Command, Decision, Effect, Guest, Line, Lists, Metadata, Ordered, Refusal, Replacements, Stamp,
    Timestamp, Write, total_quantity,
};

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

    /// Refuses only growth, so that a cart which is over a limit can still shrink. Listed lines count.
    pub fn check(&self, before: &Cart, after: &Cart) -> Result<(), Refusal> {
        let line_count = |cart: &Cart| cart.lines.len() + cart.lists.line_count();
        if line_count(after) > line_count(before).max(self.max_lines as usize) {
            return Err(Refusal::TooManyLines(self.max_lines));
        }
        if after.metadata.bytes() > Metadata::MAX_CART_BYTES {
            return Err(Refusal::MetadataTooLarge { index: None, limit: Metadata::MAX_CART_BYTES });
        }
        // More than a line's JSON takes besides its text, even if its whole product id needs escapes.
        let most_bytes = 300 * (line_count(after) + 1) + after.text_bytes() + after.lists.text_bytes();
        if most_bytes > Self::CART_BYTES {
            let bytes = json_bytes(after);
            if bytes > Self::CART_BYTES && bytes > json_bytes(before) {
                return Err(Refusal::CartTooLarge);
            }
        }
        Ok(())
    }
}

/// A line takes as much on a list as in the cart, so that a full cart can still move it.
fn json_bytes(cart: &Cart) -> usize {
    let lines = cart.all_lines().map(|(_, line)| line.clone()).collect();
    Cart { lines, lists: Lists::default(), ..cart.clone() }.to_json().len()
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
        // An order may be paid for already, so no limit stands in its way.
        if !matches!(command, Command::Decide { .. }) {
            self.limits.check(cart, &next)?;
        }
        if let Command::RehearseMerge(_) = command {
            return Ok((Effect::Applied, None));
        }
        if let Some(key) = &conditions.key {
            next.markers.remember_key(key);
        }
        let changed = next.lines != cart.lines
            || next.lists != cart.lists
            || next.metadata != cart.metadata
            || next.markers != cart.markers;
        let is_import = matches!(command, Command::Import { .. });
        if is_import && !changed {
            return Ok((Effect::Declined, None));
        }
        next.markers.imported = if is_import { next.stamp } else { 0 };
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
            Command::Import { refresh, .. } => *current_stamp > 0 && !(*refresh && self.cart.is_as_imported()),
            Command::ReplaceProducts { being_paid, .. } => being_paid.decisions != markers.decisions,
            Command::Freeze { stamp, .. } | Command::Purge { stamp } => stamp != current_stamp,
            Command::Absorb { began, .. } if self.cart.outlived_merge(*began, self.now) => true,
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
                let mut lines =
                    self.lines(command.line_count(), changes.iter().any(|change| change.reaches_lists(cart)));
                for (index, change) in changes.iter().enumerate() {
                    lines.change(change, index)?;
                }
                Ok(self.with(lines.finish(), cart.metadata.patched(metadata)))
            }
            Command::Replace { items, metadata } => {
                let mut lines = self.lines(items.len(), false);
                lines.replace(items)?;
                Ok(self.with(lines.finish(), metadata.as_ref().unwrap_or(&cart.metadata).clone()))
            }
            Command::Empty => Ok(self.with((Vec::new(), cart.lists.clone()), Metadata::default())),
            Command::EmptyList(list) => {
                Ok(self.with((cart.lines.clone(), cart.lists.without(list)), cart.metadata.clone()))
            }
            Command::Import { cart: imported, .. } => Ok(self.with_import(imported)),
            Command::ReplaceProducts { replacements, being_paid } => self.with_products(replacements, being_paid),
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

    fn with_import(&self, imported: &Cart) -> Cart {
        let mut lines = self.lines(imported.lines.len() + imported.lists.line_count(), true);
        lines.import(imported);
        Cart { active_at: imported.active_at, ..self.with(lines.finish(), imported.metadata.clone()) }
    }

    fn with_products(&self, replacements: &Replacements, being_paid: &BeingPaid) -> Result<Cart, Refusal> {
        let cart = self.cart;
        let mut lines = self.lines(cart.lines.len() + cart.lists.line_count(), true);
        lines.replace_products(replacements, being_paid)?;
        let mut next = Cart { active_at: cart.active_at, ..self.with(lines.finish(), cart.metadata.clone()) };
        if next.lines != cart.lines || next.lists != cart.lists {
            next.markers.count_decision(None);
        }
        Ok(next)
    }

    fn with_guest(&self, guest: &Guest) -> Result<Cart, Refusal> {
        if guest.holds_in_all > MAX_HOLDS {
            return Err(Refusal::TooManyHolds(MAX_HOLDS));
        }
        let mut lines = self.lines(guest.lines.len() + guest.lists.line_count(), !guest.lists.is_empty());
        lines.absorb(guest)?;
        Ok(self.with(lines.finish(), guest.strategy.metadata(&self.cart.metadata, &guest.metadata)))
    }

    fn settled(&self, absorbed: bool) -> Cart {
        let mut next = if absorbed { self.with(Default::default(), Metadata::default()) } else { self.unchanged() };
        next.markers.pending_merge = None;
        if absorbed {
            next.markers.count_decision(Some(Decision::MergedAway));
        }
        next
    }

    fn decided(&self, decision: Option<Decision>, ordered: &Ordered) -> Cart {
        let mut lines = self.lines(ordered.lines.len(), false);
        lines.subtract(&ordered.lines);
        let (lines, lists) = lines.finish();
        let took_last_line = lines.is_empty() && !self.cart.lines.is_empty();
        let kept = if took_last_line { Metadata::default() } else { self.cart.metadata.clone() };
        let mut metadata = kept.patched(&ordered.cart_metadata);
        if metadata.bytes() > Metadata::MAX_CART_BYTES {
            metadata = kept.without_removed(&ordered.cart_metadata);
        }
        let mut next = self.with((lines, lists), metadata);
        if ordered.lines.is_empty() {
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

    fn lines(&self, searches: usize, lists: bool) -> Lines<'_> {
        Lines::new(self.cart, Reach { searches, lists }, self.next_stamp(), self.limits.max_quantity)
    }

    fn next_stamp(&self) -> Stamp {
        self.now.micros().max(self.cart.stamp + 1)
    }

    fn unchanged(&self) -> Cart {
        self.with((self.cart.lines.clone(), self.cart.lists.clone()), self.cart.metadata.clone())
    }

    /// The stamp passes the time of every line, so that no later line can take the same.
    fn with(&self, (lines, lists): (Vec<Line>, Lists), metadata: Metadata) -> Cart {
        let last_listed = if lists == self.cart.lists { None } else { lists.lines().last() };
        let last_lines = lines.last().into_iter().chain(last_listed.map(|listed| &listed.line));
        let stamp = last_lines.map(|line| line.added_at.micros()).fold(self.next_stamp(), Stamp::max);
        Cart {
            user_id: self.cart.user_id.clone(),
            version: stamp,
            total_quantity: total_quantity(&lines),
            metadata,
            lines,
            lists,
            stamp,
            active_at: Timestamp::from_micros(stamp),
            markers: self.cart.markers.clone(),
            events: self.cart.events.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::cart::examples::{add, apply, cart, changed, metadata, move_to, order, random_history, spell};
    use crate::cart::{Conditions, PendingMerge, Strategy, UserId};

    const MERGE: &str = "00000000000000c3";

    fn next(cart: &Cart, command: Command) -> Cart {
        apply(cart, command).unwrap().1.unwrap()
    }

    #[test]
    fn stamps_rise_no_twins_stay_and_no_line_id_comes_back_though_the_clock_stands_still() {
        let mut gone = HashSet::new();
        for pair in random_history(2, 4000).windows(2) {
            let ids = |cart: &Cart| cart.all_lines().map(|(_, line)| line.id()).collect::<HashSet<_>>();
            let names: HashSet<_> =
                pair[1].all_lines().map(|(list, line)| (list, line.parent_id(), line.name())).collect();
            assert!(pair[0].stamp < pair[1].stamp);
            assert!(pair[1].all_lines().is_sorted_by(|(_, a), (_, b)| a.id() < b.id()));
            assert_eq!(names.len(), pair[1].all_lines().count());
            assert!(gone.is_disjoint(&ids(&pair[1])));
            gone.extend(&ids(&pair[0]) - &ids(&pair[1]));
        }
    }

    #[test]
    fn every_add_on_comes_after_a_parent_on_its_own_list() {
        let mut add_ons = 0;
        for cart in random_history(9, 4000) {
            let mut parents = HashSet::new();
            for (list, line) in cart.all_lines() {
                match line.parent_id() {
                    Some(parent) => assert!(parents.contains(&(list, parent)), "{cart:?}"),
                    None => drop(parents.insert((list, line.id()))),
                }
                add_ons += usize::from(line.is_add_on());
            }
        }
        assert!(add_ons > 1000);
    }

    #[test]
    fn listed_lines_count_towards_the_limit_and_can_move_at_it() {
        let full = cart("a=2 b=1 c=1 saved:d=1 saved:e=1 saved:f=1");
        assert_eq!(changed(&full, [add("g", 1)]), Err(Refusal::TooManyLines(6)));
        assert_eq!(changed(&full, [move_to(&full, "a", Some("saved"), Some(1))]), Err(Refusal::TooManyLines(6)));
        assert!(changed(&full, [move_to(&full, "a", Some("saved"), None)]).is_ok());
    }

    #[test]
    fn an_order_patches_the_metadata_and_is_never_refused_for_its_size() {
        let note = "x".repeat(Metadata::MAX_CART_BYTES - 100);
        let before = Cart { metadata: metadata(&format!(r#"{{"coupon":"X","note":"{note}"}}"#)), ..cart("a=2") };
        let metadata_after = |lines, patch: &str| {
            let ordered = Ordered { lines: cart(lines).lines, cart_metadata: serde_json::from_str(patch).unwrap() };
            next(&before, Command::Decide { decisions: 0, decision: None, ordered }).metadata
        };
        assert_eq!(metadata_after("a=1", r#"{"note":null,"n":1}"#), metadata(r#"{"coupon":"X","n":1}"#));
        assert_eq!(metadata_after("a=2", r#"{"n":1}"#), metadata(r#"{"n":1}"#));
        let too_much = format!(r#"{{"coupon":null,"more":"{note}"}}"#);
        assert_eq!(metadata_after("a=1", &too_much), metadata(&format!(r#"{{"note":"{note}"}}"#)));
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
