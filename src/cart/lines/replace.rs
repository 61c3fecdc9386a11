//! Replaces the lines in the cart. Those that stay keep their ids and places.

use std::collections::{HashMap, HashSet};

use super::Lines;
use crate::cart::{Home, Item, Line, LineId, Refusal};

/// The cart's lines that a request's items stand for.
struct Matches {
    /// For each item.
    places: Vec<Option<usize>>,
    taken: HashSet<usize>,
}

/// The index of an item, and that of its parent if it is an add-on.
type Link = (usize, Option<usize>);

impl Lines<'_> {
    pub fn replace(&mut self, items: &[Item]) -> Result<(), Refusal> {
        let mut matches = Matches { places: vec![None; items.len()], taken: HashSet::new() };
        let mut links: Vec<Link> =
            (0..items.len()).filter(|&index| items[index].parent.is_none()).map(|index| (index, None)).collect();
        self.match_lines(items, &links, &mut matches);
        if links.len() < items.len() {
            let add_ons = self.link_add_ons(items, &matches)?;
            self.match_lines(items, &add_ons, &mut matches);
            links.extend(add_ons);
            // The request's order, but that no add-on comes before its parent.
            links.sort_by_key(|&(index, parent)| (parent.map_or(index, |parent| parent.max(index)), parent));
        }

        let Matches { mut places, taken } = matches;
        for (place, line) in self.lines.iter_mut().enumerate() {
            if !taken.contains(&place) {
                line.quantity = 0;
            }
        }
        for (index, parent) in links {
            let item = &items[index];
            let home = self.home_of_item(parent, &places).expect("a parent comes before its add-ons");
            let place = places[index].unwrap_or_else(|| self.push_unindexed(item.name.clone(), &home));
            places[index] = Some(place);
            let quantity = self.check_quantity(self.lines[place].quantity, item.quantity, index)?;
            let line = &mut self.lines[place];
            let metadata = item.metadata.as_ref().unwrap_or(&line.metadata).clone();
            *line = Line::new(item.name.clone(), quantity, line.added_at, metadata).under(home.parent);
        }
        Ok(())
    }

    /// Names come first, so that an id cannot take a line which another item names.
    fn match_lines(&self, items: &[Item], links: &[Link], matches: &mut Matches) {
        let by_name = |item: &Item, home: &Home| self.find_name(&item.name, home);
        let by_id = |item: &Item, home: &Home| self.find_id(item.line_id?).filter(|&place| self.home(place) == *home);
        for find in [&by_name as &dyn Fn(&Item, &Home) -> Option<usize>, &by_id] {
            for &(index, parent) in links {
                if matches.places[index].is_none()
                    && let Some(home) = self.home_of_item(parent, &matches.places)
                    && let Some(place) = find(&items[index], &home)
                    && matches.taken.insert(place)
                {
                    matches.places[index] = Some(place);
                }
            }
        }
    }

    /// `None` while the parent has no line.
    fn home_of_item(&self, parent: Option<usize>, places: &[Option<usize>]) -> Option<Home> {
        match parent {
            Some(parent) => Some(self.home_under(places[parent]?)),
            None => Some(Home::default()),
        }
    }

    /// Leaves out the add-ons whose parent the request removes.
    fn link_add_ons(&self, items: &[Item], matches: &Matches) -> Result<Vec<Link>, Refusal> {
        let id_of = |index: usize| items[index].line_id.or(matches.places[index].map(|place| self.lines[place].id()));
        let with_id = |index| Some((id_of(index).filter(|id| id.is_well_formed())?, index));
        // If items repeat an id, it stands for the first.
        let indexes: HashMap<LineId, usize> = (0..items.len()).rev().filter_map(with_id).collect();

        let mut links = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let Some(id) = item.parent else { continue };
            match indexes.get(&id) {
                Some(&parent) if items[parent].parent.is_some() => return Err(Refusal::NestedAddOn { index }),
                Some(&parent) if items[parent].quantity > 0 => links.push((index, Some(parent))),
                Some(_) => {}
                None if self.find_id(id).is_some_and(|place| !matches.taken.contains(&place)) => {}
                None => return Err(Refusal::NoSuchParent { index }),
            }
        }
        Ok(links)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{apply, cart, name, spell_cart};
    use crate::cart::{Cart, Command};

    fn items_of(cart: &Cart) -> Vec<Item> {
        let item = |line: &Line| Item {
            name: line.name(),
            line_id: Some(line.id()),
            parent: line.parent_id(),
            quantity: line.quantity,
            metadata: None,
        };
        cart.lines.iter().map(item).collect()
    }

    fn replaced(before: &Cart, items: Vec<Item>) -> Result<Cart, Refusal> {
        Ok(apply(before, Command::Replace { items, metadata: None })?.1.unwrap_or_else(|| before.clone()))
    }

    #[test]
    fn a_cart_takes_back_its_own_lines_in_any_order() {
        let before = cart("a=1 a/wrap=1 b=1 b/wrap=2 saved:c=1");
        let backwards = items_of(&before).into_iter().rev().collect();
        assert_eq!(replaced(&before, backwards).unwrap(), before);
    }

    #[test]
    fn another_cart_links_the_copies_and_puts_parents_first() {
        let mut items = items_of(&cart("a=1 a/wrap=1 b=1 b/wrap=2"));
        assert_eq!(spell_cart(&replaced(&cart("c=1"), items.clone()).unwrap()), "a=1 a/wrap=1 b=1 b/wrap=2");
        items.reverse();
        assert_eq!(spell_cart(&replaced(&cart(""), items).unwrap()), "b=1 b/wrap=2 a=1 a/wrap=1");
    }

    #[test]
    fn an_add_on_follows_a_parent_that_is_renamed_and_goes_with_one_that_is_removed() {
        let before = cart("a=1 a/wrap=1 b=1");
        let edited = |edit: fn(&mut Vec<Item>)| {
            let mut items = items_of(&before);
            edit(&mut items);
            spell_cart(&replaced(&before, items).unwrap())
        };
        assert_eq!(edited(|items| items[0].name = name("c")), "c=1 c/wrap=1 b=1");
        assert_eq!(edited(|items| items[0].line_id = None), "a=1 a/wrap=1 b=1");
        assert_eq!(edited(|items| items[1].parent = items[2].line_id), "a=1 b=1 b/wrap=1");
        assert_eq!(edited(|items| items[0].quantity = 0), "b=1");
        assert_eq!(edited(|items| drop(items.remove(0))), "b=1");
    }

    #[test]
    fn a_parent_must_be_known_and_no_add_on() {
        let mut items = items_of(&cart("a=1 a/wrap=1"));
        assert_eq!(replaced(&cart(""), items[1..].to_vec()), Err(Refusal::NoSuchParent { index: 0 }));
        items[0].parent = items[1].line_id;
        assert_eq!(replaced(&cart(""), items), Err(Refusal::NestedAddOn { index: 0 }));
    }
}
