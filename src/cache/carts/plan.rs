//! What the waiting requests for one cart would do to it, if Redis still holds the state that they start from.

use std::sync::Arc;

use super::Request;
use crate::cache::CachedCart;
use crate::cache::layout::HashEdit;
use crate::cart::{CarriedEvents, Effect, Limits, Refusal, Rules, Write};
use crate::clock;

/// Each write is answered with a cart of its own, so a plan takes no more once those are this large.
const PLAN_BYTES: usize = 1 << 20;

/// The cart as a request leaves it, and the effect if that is a write.
type Step = Result<(Arc<CachedCart>, Option<Effect>), Untaken>;

/// Why the cart does not take a write.
pub enum Untaken {
    Refused(Refusal),
    FullOfEvents,
}

pub struct Plan {
    pub before: Arc<CachedCart>,
    pub after: Arc<CachedCart>,
    /// For the leading requests. The others wait for the next round.
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn new<'a>(
        before: Arc<CachedCart>,
        requests: impl Iterator<Item = &'a Request>,
        limits: Limits,
        keeps_history: bool,
    ) -> Self {
        let installed = || Arc::new(CachedCart::in_generation(before.cart.clone(), before.head.generation));
        let after = if before.is_installed() { before.clone() } else { installed() };
        let mut plan = Self { before, after, steps: Vec::new() };
        let mut planned_bytes = 0;
        for request in requests {
            if planned_bytes > PLAN_BYTES {
                break;
            }
            let effect = request.write.as_ref().map(|write| plan.apply(write, limits, keeps_history)).transpose();
            if request.write.is_some() {
                planned_bytes += plan.after.cart.bytes();
            }
            plan.steps.push(effect.map(|effect| (plan.after.clone(), effect)));
        }
        plan
    }

    fn apply(&mut self, write: &Write, limits: Limits, keeps_history: bool) -> Result<Effect, Untaken> {
        if keeps_history && write.command.needs_room_for_events() && self.after.is_full_of_events() {
            return Err(Untaken::FullOfEvents);
        }
        let rules = Rules { cart: &self.after.cart, limits, now: clock::now() };
        let (effect, next) = rules.apply(write).map_err(Untaken::Refused)?;
        if let Some(mut next) = next {
            let stored = self.after.stored_through();
            next.events = CarriedEvents::after_write([rules.cart, &next], write, effect, stored, keeps_history);
            self.after = Arc::new(CachedCart::in_generation(next, self.before.head.generation));
            self.after.note_stored(stored);
        }
        Ok(effect)
    }

    pub fn changes_cart(&self) -> bool {
        self.after.cart.stamp != self.before.cart.stamp
    }

    pub fn edit(&self) -> HashEdit {
        if !self.before.is_installed() {
            HashEdit::creating(&self.after)
        } else if self.changes_cart() {
            HashEdit::from_cart(&self.before.cart, &self.after)
        } else {
            HashEdit::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Lease;
    use crate::cart::examples::{cart, name, spell};
    use crate::cart::{Change, Command, LineRef, Op, UserId};

    fn add(amount: u32) -> Request {
        let add = Command::changes(vec![Change::new(LineRef::Name(name("a")), Op::Add(amount))]);
        Request { user: UserId::stored("ada"), write: Some(Arc::new(add.into())), known: None, ignores_turn: false }
    }

    #[test]
    fn each_write_sees_those_before_it_and_one_edit_installs_them_all() {
        let loaded =
            Arc::new(CachedCart::leased(cart("a=1 b=1"), Lease::parse("0123456789ab00000000000001-1").unwrap()));
        let limits = Limits { max_lines: 9, max_quantity: 9 };

        let plan = Plan::new(loaded, [add(2), add(9), add(4)].iter(), limits, false);

        let seen: Vec<_> = plan.steps.iter().map(|step| Some(spell(&step.as_ref().ok()?.0.cart.lines))).collect();
        assert_eq!(seen, [Some("a=3 b=1".into()), None, Some("a=7 b=1".into())]);
        assert_eq!(plan.edit().set[2..], [":a", "7 1", ":b", "1 2"]);
    }
}
