//! Applies one change: a set, an add, a subtraction, an edit or a move.

use super::Lines;
use crate::cart::{Change, Edit, Home, LineId, LineName, LineRef, Move, Op, ProductId, Refusal};

impl Lines<'_> {
    /// `index` is the change's place in its request.
    pub fn change(&mut self, change: &Change, index: usize) -> Result<(), Refusal> {
        let Some(place) = self.line_for(change, index)? else { return Ok(()) };
        let place = self.apply(place, change, index)?;
        if let LineRef::IdOrName(id, _) = change.line
            && id.is_well_formed()
        {
            self.aliases.push((id, place));
        }
        if !change.add_ons.is_empty() && self.lines[place].is_add_on() {
            return Err(Refusal::NestedAddOn { index });
        }
        for (position, add_on) in change.add_ons.iter().enumerate() {
            let added = self.add_under(place, add_on, index);
            added.map_err(|refusal| Refusal::InAddOn { position, refusal: Box::new(refusal) })?;
        }
        Ok(())
    }

    /// Finds the change's line, or adds it. `None` if there is none, and the change would only have made it smaller.
    fn line_for(&mut self, change: &Change, index: usize) -> Result<Option<usize>, Refusal> {
        let only_shrinks = matches!(change.op, Op::Set(0) | Op::Subtract(_));
        if let Some(place) = change.sought_id().and_then(|id| self.find_id(id)) {
            let has_other_parent = change.home.parent.is_some_and(|id| self.lines[place].parent_id() != Some(id));
            if has_other_parent && change.line.name().is_none() {
                return Err(Refusal::OtherParent { index });
            }
            return Ok(Some(place));
        }
        let Some(name) = change.line.name() else {
            return if only_shrinks { Ok(None) } else { Err(Refusal::NoSuchLine { index }) };
        };
        let home = match self.home_named(&change.home, index) {
            Err(Refusal::NoSuchParent { .. }) if only_shrinks => return Ok(None),
            home => home?,
        };
        match (self.find_name(name, &home), &change.op) {
            (Some(place), _) => Ok(Some(place)),
            _ if only_shrinks => Ok(None),
            (None, Op::Set(_) | Op::Add(_)) => Ok(Some(self.push(name.clone(), &home))),
            _ => Err(Refusal::NoSuchLine { index }),
        }
    }

    /// An add-on is on its parent's list, so a request need not name that.
    fn home_named(&self, named: &Home, index: usize) -> Result<Home, Refusal> {
        let Some(id) = named.parent else { return Ok(named.clone()) };
        let is_on_the_list = |&parent: &usize| named.list.is_none() || self.list(parent) == named.list.as_ref();
        let parent = self.find_parent(id).filter(is_on_the_list).ok_or(Refusal::NoSuchParent { index })?;
        if self.lines[parent].is_add_on() {
            return Err(Refusal::NestedAddOn { index });
        }
        Ok(self.home_under(parent))
    }

    /// An alias comes first: the cart's own line with that id may have been edited into something else.
    fn find_parent(&self, id: LineId) -> Option<usize> {
        match self.aliases.iter().rfind(|(alias, _)| *alias == id) {
            Some(&(_, place)) => (self.lines[place].quantity > 0).then_some(place),
            None => self.find_id(id),
        }
    }

    fn add_under(&mut self, parent: usize, add_on: &Change, index: usize) -> Result<(), Refusal> {
        let name = add_on.line.name().ok_or(Refusal::NoSuchLine { index })?;
        let home = self.home_under(parent);
        let place = self.find_name(name, &home).unwrap_or_else(|| self.push(name.clone(), &home));
        self.apply(place, add_on, index).map(drop)
    }

    /// Returns where the line is afterwards.
    fn apply(&mut self, place: usize, change: &Change, index: usize) -> Result<usize, Refusal> {
        let Some(limit) = change.max_product_quantity else { return self.apply_op(place, change, index) };
        let product = match &change.op {
            Op::Edit(Edit { product_id: Some(product), .. }) => product.clone(),
            _ => self.lines[place].product_id.clone(),
        };
        let before = self.quantity_in_cart(&product);
        let place = self.apply_op(place, change, index)?;
        if self.quantity_in_cart(&product) > before.max(limit.into()) {
            return Err(Refusal::ProductLimit { index, limit });
        }
        Ok(place)
    }

    fn quantity_in_cart(&self, product: &ProductId) -> u64 {
        let counts = |&place: &usize| self.lines[place].product_id == *product && self.list(place).is_none();
        (0..self.lines.len()).filter(counts).map(|place| u64::from(self.lines[place].quantity)).sum()
    }

    fn apply_op(&mut self, mut place: usize, change: &Change, index: usize) -> Result<usize, Refusal> {
        let before = self.lines[place].quantity;
        let after = match change.op {
            Op::Set(wanted) | Op::Edit(Edit { quantity: Some(wanted), .. }) => {
                self.check_quantity(before, wanted, index)?
            }
            Op::Add(amount) => before.saturating_add(self.check_quantity(0, amount, index)?),
            Op::Subtract(amount) => before.saturating_sub(amount),
            Op::Edit(_) | Op::Move(_) => before,
        };
        self.check_growth(before, after, change.max_quantity, index)?;
        self.set_quantity(place, after);

        match &change.op {
            Op::Edit(edit) if after > 0 => place = self.rename(place, edit, change.max_quantity, index)?,
            Op::Move(movement) => place = self.move_line(place, movement, change.max_quantity, index)?,
            _ => {}
        }
        let line = &mut self.lines[place];
        line.metadata = line.metadata.patched(&change.metadata);
        self.check_metadata(place, Some(index))?;
        Ok(place)
    }

    fn rename(&mut self, place: usize, edit: &Edit, limit: Option<u32>, index: usize) -> Result<usize, Refusal> {
        let line = &self.lines[place];
        let name = LineName {
            product_id: edit.product_id.clone().unwrap_or_else(|| line.product_id.clone()),
            attributes: edit.attributes.clone().unwrap_or_else(|| line.attributes.clone()),
        };
        if line.has_name(&name) {
            return Ok(place);
        }
        self.resettle(place, name, &self.home(place), limit, index)
    }

    fn move_line(&mut self, place: usize, movement: &Move, limit: Option<u32>, index: usize) -> Result<usize, Refusal> {
        if self.list(place) == movement.to.as_ref() {
            return Ok(place);
        }
        if self.lines[place].is_add_on() {
            return Err(Refusal::AddOnMovedAlone { index });
        }
        let moving = match movement.quantity {
            Some(part) if part < self.lines[place].quantity => self.split_off(place, part),
            _ => place,
        };
        let home = Home { list: movement.to.clone(), parent: None };
        self.resettle(moving, self.lines[place].name(), &home, limit, index)
    }

    /// The new line is a twin of the old one, until its caller resettles it.
    fn split_off(&mut self, place: usize, quantity: u32) -> usize {
        let part = self.push_unindexed(self.lines[place].name(), &self.home(place));
        self.lines[place].quantity -= quantity;
        self.lines[part].quantity = quantity;
        self.lines[part].metadata = self.lines[place].metadata.clone();
        part
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::cart::Cart;
    use crate::cart::examples::{add, cart, changed, id_of, list, move_to, name, random_change, rename, spell_cart};
    use crate::cart::lines::Reach;

    fn after(before: &Cart, changes: impl Into<Vec<Change>>) -> String {
        spell_cart(&changed(before, changes).unwrap())
    }

    fn under(parent: LineId, change: Change) -> Change {
        Change { home: Home { list: None, parent: Some(parent) }, ..change }
    }

    #[test]
    fn an_edit_keeps_the_id_and_the_place() {
        let before = cart("a=1 b=2");
        let after = changed(&before, [rename(&before, "a", "c")]).unwrap();
        assert_eq!(spell_cart(&after), "c=1 b=2");
        assert_eq!(id_of(&after, "c"), id_of(&before, "a"));
    }

    #[test]
    fn a_purchase_limit_refuses_only_growth() {
        let before = cart("a=5");
        let limited = |op| [Change { max_quantity: Some(2), ..Change::new(LineRef::Name(name("a")), op) }];
        assert_eq!(after(&before, limited(Op::Set(4))), "a=4");
        assert_eq!(changed(&before, limited(Op::Add(1))), Err(Refusal::QuantityLimit { index: 0, limit: 2 }));
    }

    #[test]
    fn a_product_limit_sums_the_cart_and_not_the_lists() {
        let before = cart("a=1 b=1 b/a=1 saved:a=5");
        let limited = |change| [Change { max_product_quantity: Some(3), ..change }];
        let refused = Err(Refusal::ProductLimit { index: 0, limit: 3 });
        assert_eq!(after(&before, limited(add("a", 1))), "a=2 b=1 b/a=1 saved:a=5");
        assert_eq!(changed(&before, limited(add("a", 2))), refused);
        assert_eq!(changed(&before, limited(move_to(&before, "saved:a", None, Some(2)))), refused);

        let over = cart("a=5 b=1");
        assert_eq!(changed(&over, limited(rename(&over, "b", "a"))), refused);
        assert_eq!(after(&over, limited(move_to(&over, "a", Some("saved"), Some(1)))), "a=4 b=1 saved:a=1");
    }

    #[test]
    fn a_whole_line_moves_with_its_id_and_its_add_ons() {
        let before = cart("a=2 a/wrap=1 b=1");
        for quantity in [None, Some(2), Some(3)] {
            let saved = changed(&before, [move_to(&before, "a", Some("saved"), quantity)]).unwrap();
            assert_eq!(spell_cart(&saved), "saved:a=2 saved:a/wrap=1 b=1");
            assert_eq!(changed(&saved, [move_to(&saved, "saved:a", None, None)]).unwrap().lines, before.lines);
        }
    }

    #[test]
    fn a_part_moves_as_a_new_line_and_leaves_the_add_ons() {
        let before = cart("a=3 a/wrap=1");
        let one = move_to(&before, "a", Some("saved"), Some(1));
        assert_eq!(after(&before, [one.clone(), one]), "a=1 a/wrap=1 saved:a=2");
    }

    #[test]
    fn an_add_on_goes_with_its_parent_and_does_not_come_back_with_it() {
        let before = cart("a=1 a/wrap=1 wrap=1");
        let subtract = Change::new(LineRef::Name(name("a")), Op::Subtract(1));
        assert_eq!(after(&before, [subtract, add("a", 1)]), "wrap=1 a=1");
    }

    #[test]
    fn an_add_on_is_added_where_its_parent_is() {
        let before = cart("a=1 saved:b=1");
        let wrap = under(id_of(&before, "saved:b"), add("wrap", 1));
        assert_eq!(after(&before, [wrap.clone()]), "a=1 saved:b=1 saved:b/wrap=1");
        let elsewhere = Change { home: Home { list: Some(list("wishes")), ..wrap.home.clone() }, ..wrap };
        assert_eq!(changed(&before, [elsewhere]), Err(Refusal::NoSuchParent { index: 0 }));
    }

    #[test]
    fn an_add_on_has_no_add_ons_and_never_leaves_its_parent() {
        let before = cart("a=1 a/wrap=1 b=1");
        let bow = under(id_of(&before, "a/wrap"), add("bow", 1));
        assert_eq!(changed(&before, [bow]), Err(Refusal::NestedAddOn { index: 0 }));
        let alone = move_to(&before, "a/wrap", Some("saved"), None);
        assert_eq!(changed(&before, [alone]), Err(Refusal::AddOnMovedAlone { index: 0 }));
        let handed_over = under(id_of(&before, "b"), rename(&before, "a/wrap", "wrap"));
        assert_eq!(changed(&before, [handed_over]), Err(Refusal::OtherParent { index: 0 }));
    }

    #[test]
    fn adding_a_snapshot_buys_the_same_things_whatever_became_of_its_lines() {
        let snapshot = cart("shirt=1 shirt/wrap=1");
        let add_back = |line: &crate::cart::Line| Change {
            home: Home { list: None, parent: line.parent_id() },
            ..Change::new(LineRef::IdOrName(line.id(), line.name()), Op::Add(line.quantity))
        };
        let changes: Vec<_> = snapshot.lines.iter().map(add_back).collect();
        assert_eq!(after(&cart("coat=1 coat/wrap=1"), changes), "coat=1 coat/wrap=1 shirt=1 shirt/wrap=1");
    }

    #[test]
    fn searching_and_indexing_agree() {
        let mut random = StdRng::seed_from_u64(3);
        let before = cart("a=2 a/a=1 b=3 b/a=2 saved:a=1 saved:a/a=1");
        for _ in 0..4000 {
            let changes: Vec<_> = (0..4).map(|_| random_change(&mut random, &before)).collect();
            let changed = |searches| {
                let mut lines = Lines::new(&before, Reach { searches, lists: true }, 1000, 9);
                let applied = changes.iter().take_while(|change| lines.change(change, 0).is_ok()).count();
                (applied, lines.finish())
            };
            assert_eq!(changed(0), changed(usize::MAX), "{changes:?}");
        }
    }
}
