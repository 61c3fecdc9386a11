//! Takes an imported cart's lines in place of those that an earlier import left, if there was one.

use std::collections::{HashMap, HashSet};

use super::Lines;
use crate::cart::{Cart, Home};

impl Lines<'_> {
    /// A line that stays keeps its id. A new one keeps its date, unless that could be the id of an earlier line.
    pub fn import(&mut self, imported: &Cart) {
        self.next_micros = self.cart.stamp + 1;
        let mut new_ids = HashMap::new();
        let mut staying = HashSet::new();
        for (list, brought) in imported.all_lines() {
            let parent = brought.parent_id().and_then(|parent| new_ids.get(&parent).copied());
            let home = Home { list: list.cloned(), parent };
            self.next_micros = self.next_micros.max(brought.added_at.micros());
            let place = self.find_name(&brought.name(), &home).unwrap_or_else(|| self.push(brought.name(), &home));
            let line = &mut self.lines[place];
            line.quantity = brought.quantity;
            line.metadata = brought.metadata.clone();
            new_ids.insert(brought.id(), line.id());
            staying.insert(place);
        }
        for (place, line) in self.lines.iter_mut().enumerate() {
            if !staying.contains(&place) {
                line.quantity = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::cart::examples::{add, apply, cart, changed, id_of, order, spell_cart};
    use crate::cart::{Cart, Command, Effect, UserId};

    fn import(into: &Cart, spelled: &str, refresh: bool) -> Option<Cart> {
        let (effect, next) = apply(into, Command::Import { cart: Box::new(cart(spelled)), refresh }).unwrap();
        assert_eq!(effect == Effect::Applied, next.is_some());
        next
    }

    fn imported(spelled: &str) -> Cart {
        import(&Cart::new(UserId::stored("ada"), 0, Vec::new()), spelled, false).unwrap()
    }

    #[test]
    fn a_refresh_keeps_the_ids_of_lines_that_stay_and_reuses_none() {
        let first = imported("a=1 a/wrap=1 b=1");
        let second = import(&first, "a=2 a/wrap=1", true).unwrap();
        let third = import(&second, "a=2 a/wrap=1 c=1 saved:a=1", true).unwrap();
        assert_eq!(spell_cart(&third), "a=2 a/wrap=1 c=1 saved:a=1");
        assert_eq!(id_of(&third, "a/wrap"), id_of(&first, "a/wrap"));
        assert!(id_of(&third, "c") > id_of(&first, "b"));
    }

    #[test]
    fn only_a_cart_that_is_as_it_was_imported_is_refreshed() {
        let first = imported("a=1");
        assert_eq!(import(&first, "a=2", false), None);
        assert_eq!(import(&first, "a=1", true), None);
        let after = |command| apply(&first, command).unwrap().1.unwrap();
        let erased = after(Command::Erase { even_if_frozen: false });
        for touched in [changed(&first, [add("b", 1)]).unwrap(), after(order(0, "")), erased, cart("a=1")] {
            assert_eq!(import(&touched, "a=2", true), None);
            assert_eq!(touched.markers.imported, 0);
        }
    }
}
