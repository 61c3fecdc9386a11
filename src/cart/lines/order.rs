//! Takes an order's lines out of the cart.

use super::Lines;
use crate::cart::line::place_of;
use crate::cart::{Home, Line};

impl Lines<'_> {
    pub fn subtract(&mut self, ordered: &[Line]) {
        for bought in ordered {
            if let Some(place) = self.find_bought(bought, ordered) {
                self.set_quantity(place, self.lines[place].quantity.saturating_sub(bought.quantity));
            }
        }
    }

    /// By its name and its parent's, because an id does not survive a merge.
    pub(super) fn find_bought(&self, bought: &Line, ordered: &[Line]) -> Option<usize> {
        let mut home = Home::default();
        if let Some(parent) = bought.parent_id() {
            let parent = &ordered[place_of(ordered, parent)?];
            home = self.home_under(self.find_name(&parent.name(), &home)?);
        }
        self.find_name(&bought.name(), &home)
    }
}

#[cfg(test)]
mod tests {
    use crate::cart::examples::{apply, cart, order, spell_cart};

    fn after_order(before: &str, ordered: &str) -> String {
        spell_cart(&apply(&cart(before), order(0, ordered)).unwrap().1.unwrap())
    }

    #[test]
    fn an_order_takes_only_the_add_ons_of_its_own_lines_and_nothing_from_a_list() {
        let before = "wrap=1 b=1 b/wrap=1 a=2 a/wrap=2 saved:a=1";
        assert_eq!(after_order(before, "a=1 a/wrap=1"), "wrap=1 b=1 b/wrap=1 a=1 a/wrap=1 saved:a=1");
    }

    #[test]
    fn an_add_on_that_was_not_bought_goes_with_the_last_of_its_parent() {
        assert_eq!(after_order("a=1 a/wrap=1 b=1", "a=1"), "b=1");
    }
}
