//! Gives a line another name or home. If that makes it another line's twin, the two add up in the earlier one.

use super::Lines;
use crate::cart::{Home, Line, LineName, Refusal};

impl Lines<'_> {
    /// Returns where the line is afterwards. The add-ons of both twins follow, and may add up in their turn.
    pub(super) fn resettle(
        &mut self,
        place: usize,
        name: LineName,
        home: &Home,
        own_limit: Option<u32>,
        index: usize,
    ) -> Result<usize, Refusal> {
        let twin = self.find_name(&name, home);
        let twin_quantity = twin.map_or(0, |twin| self.lines[twin].quantity);
        let quantity = self.lines[place].quantity.saturating_add(twin_quantity);
        // The line may have been over a limit that has since been lowered.
        if twin.is_some() || own_limit.is_some() {
            self.check_growth(twin_quantity, quantity, own_limit, index)?;
        }
        let mut add_ons = self.add_ons_of(place);
        add_ons.extend(twin.into_iter().flat_map(|twin| self.add_ons_of(twin)));

        let earlier = twin.map_or(place, |twin| twin.min(place));
        let later = twin.map_or(place, |twin| twin.max(place));
        let metadata = self.lines[earlier].metadata.over(&self.lines[later].metadata);
        self.lines[later].quantity = 0;
        self.lines[earlier] = Line::new(name, quantity, self.lines[earlier].added_at, metadata).under(home.parent);
        if let Some(lists) = &mut self.lists {
            lists[earlier] = home.list.clone();
        }
        self.index(earlier);

        let under_it = self.home_under(earlier);
        for add_on in add_ons {
            if self.home(add_on) != under_it {
                let add_on = self.resettle(add_on, self.lines[add_on].name(), &under_it, None, index)?;
                self.check_metadata(add_on, Some(index))?;
            }
        }
        Ok(earlier)
    }
}

#[cfg(test)]
mod tests {
    use crate::cart::examples::{cart, changed, id_of, move_to, rename, spell_cart};
    use crate::cart::{Change, Refusal};

    #[test]
    fn twins_add_up_in_the_earlier_line() {
        let before = cart("a=1 b=2 c=4");
        for (change, expected) in [(rename(&before, "a", "c"), "c=5 b=2"), (rename(&before, "c", "a"), "a=5 b=2")] {
            let after = changed(&before, [change]).unwrap();
            assert_eq!(spell_cart(&after), expected);
            assert_eq!(after.lines[0].id(), id_of(&before, "a"));
        }
        let limited = Change { max_quantity: Some(4), ..rename(&before, "a", "c") };
        assert_eq!(changed(&before, [limited]), Err(Refusal::QuantityLimit { index: 0, limit: 4 }));
    }

    #[test]
    fn the_add_ons_of_twins_add_up_whichever_twin_moves() {
        let before = cart("a=1 a/wrap=1 saved:a=2 saved:a/wrap=2 saved:a/card=1");
        let saved = changed(&before, [move_to(&before, "a", Some("saved"), None)]).unwrap();
        assert_eq!(spell_cart(&saved), "saved:a=3 saved:a/wrap=3 saved:a/card=1");
        let taken_back = changed(&before, [move_to(&before, "saved:a", None, None)]).unwrap();
        assert_eq!(spell_cart(&taken_back), "a=3 a/wrap=3 a/card=1");
    }

    #[test]
    fn a_move_is_refused_sooner_than_lose_a_unit_of_an_add_on() {
        let before = cart("a=1 a/wrap=5 saved:a=1 saved:a/wrap=5");
        let refused = changed(&before, [move_to(&before, "saved:a", None, None)]);
        assert_eq!(refused, Err(Refusal::QuantityLimit { index: 0, limit: 9 }));
    }
}
