//! The rules for lines and their quantities.

use std::collections::{HashMap, HashSet};

use super::{Change, Edit, Guest, Item, Line, LineId, LineName, LineRef, Metadata, Op, Refusal, Stamp, Timestamp};

/// Up to this many lines are quicker to search for than to index.
const FEW_SEARCHES: usize = 8;

/// A cart's lines, while a command works on them. A removed line stays, at quantity 0, until `finish`.
pub struct Lines {
    lines: Vec<Line>,
    places: Option<HashMap<LineName, usize>>,
    /// Each new line takes the next µs as its time, so those times are unique and in order.
    next_micros: u64,
    max_quantity: u32,
}

impl Lines {
    /// `searches` is how many lines the command names.
    pub fn new(lines: &[Line], searches: usize, next_stamp: Stamp, max_quantity: u32) -> Self {
        let places = (searches > FEW_SEARCHES).then(|| lines.iter().map(Line::name).zip(0..).collect());
        Self { lines: lines.to_vec(), places, next_micros: next_stamp, max_quantity }
    }

    pub fn finish(mut self) -> Vec<Line> {
        self.lines.retain(|line| line.quantity > 0);
        self.lines
    }

    /// `index` is the change's place in its request.
    pub fn change(&mut self, change: &Change, index: usize) -> Result<(), Refusal> {
        let only_shrinks = matches!(change.op, Op::Set(0) | Op::Subtract(_));
        let mut place = match (self.find(&change.line), change.line.name(), &change.op) {
            (Some(place), ..) => place,
            _ if only_shrinks => return Ok(()),
            (None, Some(name), Op::Set(_) | Op::Add(_)) => self.push(name.clone(), 0, Metadata::default()),
            _ => return Err(Refusal::NoSuchLine { index }),
        };
        let before = self.lines[place].quantity;
        let after = self.quantity_after(&change.op, before, index)?;
        self.check_growth(change, before, after, index)?;
        self.lines[place].quantity = after;

        if let Op::Edit(edit) = &change.op
            && after > 0
        {
            place = self.edit_name(place, edit, change, index)?;
        }
        let line = &mut self.lines[place];
        line.metadata = line.metadata.patched(&change.metadata);
        check_metadata(line, Some(index))
    }

    pub fn replace(&mut self, items: &[Item]) -> Result<(), Refusal> {
        // Names first, so that an id cannot take a line which another item names.
        let by_name: Vec<_> = items.iter().map(|item| self.find_name(&item.name)).collect();
        let mut kept: HashSet<usize> = by_name.iter().flatten().copied().collect();
        for (index, (item, by_name)) in items.iter().zip(by_name).enumerate() {
            let by_id = || self.find_id(item.line_id?).filter(|place| !kept.contains(place));
            let place = match by_name.or_else(by_id) {
                Some(place) => place,
                None => self.push(item.name.clone(), 0, Metadata::default()),
            };
            kept.insert(place);
            let quantity = self.quantity_after(&Op::Set(item.quantity), self.lines[place].quantity, index)?;
            let line = &mut self.lines[place];
            let metadata = item.metadata.as_ref().unwrap_or(&line.metadata).clone();
            *line = Line::new(item.name.clone(), quantity, line.added_at, metadata);
        }
        for (place, line) in self.lines.iter_mut().enumerate() {
            if !kept.contains(&place) {
                line.quantity = 0;
            }
        }
        Ok(())
    }

    pub fn absorb(&mut self, guest: &Guest) -> Result<(), Refusal> {
        for brought in &guest.lines {
            let Some(place) = self.find_name(&brought.name()) else {
                self.push(brought.name(), brought.quantity, brought.metadata.clone());
                continue;
            };
            let line = &mut self.lines[place];
            line.quantity = guest.strategy.quantity(line.quantity, brought.quantity, self.max_quantity);
            line.metadata = guest.strategy.metadata(&line.metadata, &brought.metadata);
            check_metadata(line, None)?;
        }
        Ok(())
    }

    /// By name, because an id does not survive a merge.
    pub fn subtract(&mut self, ordered: &[Line]) {
        for bought in ordered {
            if let Some(place) = self.find_name(&bought.name()) {
                let line = &mut self.lines[place];
                line.quantity = line.quantity.saturating_sub(bought.quantity);
            }
        }
    }

    /// A quantity over the limit is refused only if it is growth, so that lowering the limit never stops a cart
    /// from shrinking.
    fn quantity_after(&self, op: &Op, before: u32, index: usize) -> Result<u32, Refusal> {
        let limit = self.max_quantity;
        let too_large = Refusal::QuantityTooLarge { index, limit };
        match *op {
            Op::Set(quantity) | Op::Edit(Edit { quantity: Some(quantity), .. }) => {
                if quantity > limit.max(before) {
                    Err(too_large)
                } else {
                    Ok(quantity)
                }
            }
            Op::Edit(_) => Ok(before),
            Op::Add(amount) if amount > limit => Err(too_large),
            Op::Add(amount) => Ok(before.saturating_add(amount)),
            Op::Subtract(amount) => Ok(before.saturating_sub(amount)),
        }
    }

    fn check_growth(&self, change: &Change, before: u32, after: u32, index: usize) -> Result<(), Refusal> {
        let limit = change.max_quantity.map_or(self.max_quantity, |limit| limit.min(self.max_quantity));
        if after > before && after > limit { Err(Refusal::QuantityLimit { index, limit }) } else { Ok(()) }
    }

    /// Gives a line its new product or attributes, and returns where it is then. If that makes it another line's
    /// twin, the two add up in the earlier one.
    fn edit_name(&mut self, place: usize, edit: &Edit, change: &Change, index: usize) -> Result<usize, Refusal> {
        let edited = self.lines[place].clone();
        let name = LineName {
            product_id: edit.product_id.clone().unwrap_or_else(|| edited.product_id.clone()),
            attributes: edit.attributes.clone().unwrap_or_else(|| edited.attributes.clone()),
        };
        if edited.has_name(&name) {
            return Ok(place);
        }
        let twin = self.find_name(&name);
        let twin_quantity = twin.map_or(0, |twin| self.lines[twin].quantity);
        let quantity = edited.quantity.saturating_add(twin_quantity);
        // Under its old name, the line may have been over a limit that has since been lowered.
        if twin.is_some() || change.max_quantity.is_some() {
            self.check_growth(change, twin_quantity, quantity, index)?;
        }

        let earlier = twin.map_or(place, |twin| twin.min(place));
        let later = twin.map_or(place, |twin| twin.max(place));
        let metadata = self.lines[earlier].metadata.over(&self.lines[later].metadata);
        self.lines[later].quantity = 0;
        self.remember_place(&name, earlier);
        self.lines[earlier] = Line::new(name, quantity, self.lines[earlier].added_at, metadata);
        Ok(earlier)
    }

    fn push(&mut self, name: LineName, quantity: u32, metadata: Metadata) -> usize {
        let place = self.lines.len();
        self.remember_place(&name, place);
        self.lines.push(Line::new(name, quantity, Timestamp::from_micros(self.next_micros), metadata));
        self.next_micros += 1;
        place
    }

    fn remember_place(&mut self, name: &LineName, place: usize) {
        if let Some(places) = &mut self.places {
            places.insert(name.clone(), place);
        }
    }

    fn find(&self, line: &LineRef) -> Option<usize> {
        line.id().and_then(|id| self.find_id(id)).or_else(|| self.find_name(line.name()?))
    }

    fn find_id(&self, id: LineId) -> Option<usize> {
        let place = self.lines.binary_search_by_key(&id, |line| line.line_id).ok()?;
        (self.lines[place].quantity > 0).then_some(place)
    }

    fn find_name(&self, name: &LineName) -> Option<usize> {
        let is_it = |line: &Line| line.quantity > 0 && line.has_name(name);
        match &self.places {
            // The line in that place may have been removed or renamed since.
            Some(places) => places.get(name).copied().filter(|&place| is_it(&self.lines[place])),
            None => self.lines.iter().position(is_it),
        }
    }
}

fn check_metadata(line: &Line, index: Option<usize>) -> Result<(), Refusal> {
    let limit = Metadata::MAX_LINE_BYTES;
    if line.quantity > 0 && line.metadata.bytes() > limit {
        return Err(Refusal::MetadataTooLarge { index, limit });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::cart::ProductId;
    use crate::cart::examples::{cart, name, random_change, spell};

    fn changed(before: &[Line], changes: &[Change], searches: usize) -> Result<Vec<Line>, Refusal> {
        let mut lines = Lines::new(before, searches, 1000, 9);
        changes.iter().enumerate().try_for_each(|(index, change)| lines.change(change, index))?;
        Ok(lines.finish())
    }

    fn rename(line: &Line, product: &str) -> Change {
        let edit = Edit { product_id: Some(ProductId::stored(product)), ..Edit::default() };
        Change::new(LineRef::Id(line.line_id), Op::Edit(edit))
    }

    #[test]
    fn an_edit_keeps_the_id_and_the_place() {
        let before = cart("a=1 b=2").lines;
        let after = changed(&before, &[rename(&before[0], "c")], 1).unwrap();
        assert_eq!(spell(&after), "c=1 b=2");
        assert_eq!(after[0].line_id, before[0].line_id);
    }

    #[test]
    fn twins_add_up_in_the_earlier_line() {
        let before = cart("a=1 b=2 c=4").lines;
        for (change, expected) in [(rename(&before[0], "c"), "c=5 b=2"), (rename(&before[2], "a"), "a=5 b=2")] {
            let after = changed(&before, &[change], 1).unwrap();
            assert_eq!(spell(&after), expected);
            assert_eq!(after[0].line_id, before[0].line_id);
        }
        let limited = Change { max_quantity: Some(4), ..rename(&before[0], "c") };
        assert_eq!(changed(&before, &[limited], 1), Err(Refusal::QuantityLimit { index: 0, limit: 4 }));
    }

    #[test]
    fn a_purchase_limit_refuses_only_growth() {
        let before = cart("a=5").lines;
        let limited = |op| [Change { max_quantity: Some(2), ..Change::new(LineRef::Name(name("a")), op) }];
        assert_eq!(spell(&changed(&before, &limited(Op::Set(4)), 1).unwrap()), "a=4");
        assert_eq!(changed(&before, &limited(Op::Add(1)), 1), Err(Refusal::QuantityLimit { index: 0, limit: 2 }));
    }

    #[test]
    fn searching_and_indexing_agree() {
        let mut random = StdRng::seed_from_u64(3);
        let before = cart("a=1 b=2 c=1").lines;
        for _ in 0..2000 {
            let changes: Vec<_> = (0..5).map(|_| random_change(&mut random, &before)).collect();
            assert_eq!(changed(&before, &changes, 0), changed(&before, &changes, usize::MAX), "{changes:?}");
        }
    }
}
