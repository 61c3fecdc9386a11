//! What is left of a cart that was erased or purged. Its history goes on, so that no old state can pass for a new one.

use std::time::Duration;

use super::{Cart, Decision, Markers, Stamp, Timestamp};

/// How long MySQL remembers a cart that it has deleted.
pub const TOMBSTONE_LIFE: Duration = Duration::from_secs(30 * 86_400);

impl Cart {
    /// It has a history, and looks like a cart never seen. MySQL holds it as a tombstone, and not as a row.
    pub fn is_erased(&self) -> bool {
        self.version == 0 && self.stamp > 0
    }

    /// Its latest decision names a guest, who may be erased later. So it is dropped once it is stored.
    pub fn names_guest(&self) -> bool {
        matches!(self.markers.decision.as_deref(), Some(Decision::Adopt { .. }))
    }

    /// The merges stay, so that a guest which is still frozen cannot be absorbed a second time.
    pub(super) fn erased(&self, stamp: Stamp, decision: Decision) -> Self {
        let mut markers = Markers {
            forgotten_keys: self.markers.key_count(),
            merges: self.markers.merges.clone(),
            decisions: self.markers.decisions,
            ..Markers::default()
        };
        markers.count_decision(Some(decision));
        Self { version: 0, markers, ..Self::new(self.user_id.clone(), stamp, Vec::new()) }
    }

    /// Whether a merge that began at this stamp is too late for the cart: the cart has been erased since, or may have
    /// been, and have forgotten the merge with its tombstone.
    pub(super) fn outlived_merge(&self, began: Option<Stamp>, now: Timestamp) -> bool {
        // Formats 1 and 2 recorded no beginning, and kept no trace of an erased cart.
        let Some(began) = began else { return self.version == 0 };
        let erased_at = match self.markers.decision.as_deref() {
            Some(Decision::Erase { stamp } | Decision::Purge { stamp }) => *stamp,
            _ => 0,
        };
        began < erased_at.max(now.minus(TOMBSTONE_LIFE).micros())
    }
}

#[cfg(test)]
mod tests {
    use crate::cart::examples::{apply, cart, metadata, spell};
    use crate::cart::{Command, Effect, Guest, Strategy, Timestamp};

    use super::*;

    fn next(cart: &Cart, command: Command) -> Cart {
        apply(cart, command).unwrap().1.unwrap()
    }

    fn absorb(began: Stamp) -> Command {
        let guest = Guest::of(&cart("tea=1"), Strategy::Sum);
        Command::Absorb { merge_id: "00000000000000c3".into(), began: Some(began), guest, decision: None }
    }

    #[test]
    fn an_erased_cart_is_at_version_0_until_its_next_change_and_its_stamp_goes_on() {
        let before = cart("a=1");
        let erased = next(&before, Command::Erase { even_if_frozen: false });
        assert!(erased.is_erased() && erased.stamp > before.stamp);
        let coupon = Command::Replace { items: Vec::new(), metadata: Some(metadata(r#"{"coupon":"X"}"#)) };
        assert!(next(&erased, coupon).version > erased.stamp);
    }

    #[test]
    fn an_erased_cart_declines_only_the_merges_that_began_before() {
        let before = cart("a=1");
        let erased = next(&before, Command::Erase { even_if_frozen: false });
        let (effect, declined) = apply(&erased, absorb(before.stamp)).unwrap();
        assert_eq!(effect, Effect::Declined);
        assert!(declined.unwrap().is_erased());
        assert_eq!(spell(&next(&erased, absorb(erased.stamp)).lines), "tea=1");
    }

    #[test]
    fn a_merge_that_is_older_than_any_tombstone_is_too_late() {
        let life = TOMBSTONE_LIFE.as_micros() as u64;
        assert!(!cart("").outlived_merge(Some(500), Timestamp::from_micros(life + 500)));
        assert!(cart("").outlived_merge(Some(500), Timestamp::from_micros(life + 501)));
    }

    #[test]
    fn a_merge_of_an_earlier_format_goes_only_into_a_cart_that_is_still_there() {
        let now = Timestamp::from_micros(u64::MAX >> 11);
        assert!(!cart("").outlived_merge(None, now));
        assert!(Cart::new(cart("").user_id, 0, Vec::new()).outlived_merge(None, now));
    }
}
