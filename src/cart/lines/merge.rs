//! Takes in a guest's lines, each on the list that it was on and under the parent that it had.

use std::collections::HashMap;

use super::Lines;
use crate::cart::{Guest, Home, Refusal};

impl Lines<'_> {
    pub fn absorb(&mut self, guest: &Guest) -> Result<(), Refusal> {
        let mut new_ids = HashMap::new();
        for (list, brought) in guest.lists.among(&guest.lines) {
            let parent = brought.parent_id().and_then(|parent| new_ids.get(&parent).copied());
            let home = Home { list: list.cloned(), parent };
            let place = self.find_name(&brought.name(), &home).unwrap_or_else(|| self.push(brought.name(), &home));
            let line = &mut self.lines[place];
            new_ids.insert(brought.id(), line.id());
            if line.quantity == 0 {
                line.quantity = brought.quantity;
                line.metadata = brought.metadata.clone();
            } else {
                line.quantity = guest.strategy.quantity(line.quantity, brought.quantity, self.max_quantity);
                line.metadata = guest.strategy.metadata(&line.metadata, &brought.metadata);
                self.check_metadata(place, None)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::cart::examples::{apply, cart, spell_cart};
    use crate::cart::{Command, Guest, Strategy};

    #[test]
    fn each_strategy_settles_add_ons_and_listed_lines_as_it_does_others() {
        let user = cart("a=2 a/wrap=1 saved:a=3");
        let guest = cart("saved:a=1 saved:a/wrap=1 a=1 a/wrap=2 wrap=1");
        for (strategy, expected) in [
            (Strategy::Max, "a=2 a/wrap=2 saved:a=3"),
            (Strategy::Sum, "a=3 a/wrap=3 saved:a=4"),
            (Strategy::Keep, "a=2 a/wrap=1 saved:a=3"),
            (Strategy::Overwrite, "a=1 a/wrap=2 saved:a=1"),
        ] {
            let guest = Guest::of(&guest, strategy);
            let absorb = Command::Absorb { merge_id: "00000000000000c3".into(), began: None, guest, decision: None };
            let merged = apply(&user, absorb).unwrap().1.unwrap();
            assert_eq!(spell_cart(&merged), format!("{expected} saved:a/wrap=1 wrap=1"));
        }
    }
}
