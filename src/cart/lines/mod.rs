//! A cart's lines while a command works on them: finding, adding and removing one. The rules are in the other files.

mod change;
mod import;
mod merge;
mod order;
mod products;
mod replace;
mod twins;

use std::collections::HashMap;

use super::line::place_of;
use super::{Cart, Home, Line, LineId, LineName, ListName, ListedLine, Lists, Metadata, Refusal, Stamp, Timestamp};

/// Up to this many lines are quicker to search for than to index.
const FEW_SEARCHES: usize = 8;

/// What a command needs of a cart's lines.
#[derive(Clone, Copy)]
pub struct Reach {
    /// How many lines it names.
    pub searches: usize,
    /// Without this, the lists are passed on unread.
    pub lists: bool,
}

/// A line's place is its index here, and never changes. A removed line stays, at quantity 0, until `finish`.
pub struct Lines<'a> {
    cart: &'a Cart,
    /// In the order of their ids.
    lines: Vec<Line>,
    /// The list that each line is on, if the command reaches the lists.
    lists: Option<Vec<Option<ListName>>>,
    places: Option<HashMap<(LineName, Home), usize>>,
    /// The lines that this command's changes have called by another id than their own, such as a snapshot's.
    aliases: Vec<(LineId, usize)>,
    may_have_add_ons: bool,
    /// Each new line takes the next µs as its time, so those times are unique and in order.
    next_micros: u64,
    max_quantity: u32,
}

impl<'a> Lines<'a> {
    pub fn new(cart: &'a Cart, reach: Reach, next_stamp: Stamp, max_quantity: u32) -> Self {
        let (lists, lines) = if reach.lists {
            let (lists, lines) = cart.all_lines().map(|(list, line)| (list.cloned(), line.clone())).unzip();
            (Some(lists), lines)
        } else {
            (None, cart.lines.clone())
        };
        let may_have_add_ons = lines.iter().any(Line::is_add_on);
        let aliases = Vec::new();
        let mut this =
            Self { cart, lines, lists, places: None, aliases, may_have_add_ons, next_micros: next_stamp, max_quantity };
        if reach.searches > FEW_SEARCHES {
            this.places = Some((0..this.lines.len()).map(|place| (this.key(place), place)).collect());
        }
        this
    }

    /// The lines in the cart, and the lists.
    pub fn finish(mut self) -> (Vec<Line>, Lists) {
        let Some(lists) = self.lists else {
            self.lines.retain(|line| line.quantity > 0);
            return (self.lines, self.cart.lists.clone());
        };
        let mut in_cart = Vec::new();
        let mut listed = Vec::new();
        for (line, list) in self.lines.into_iter().zip(lists).filter(|(line, _)| line.quantity > 0) {
            match list {
                Some(list) => listed.push(ListedLine { list, line }),
                None => in_cart.push(line),
            }
        }
        (in_cart, self.cart.lists.with_lines(listed))
    }

    fn list(&self, place: usize) -> Option<&ListName> {
        self.lists.as_ref()?[place].as_ref()
    }

    fn home(&self, place: usize) -> Home {
        Home { list: self.list(place).cloned(), parent: self.lines[place].parent_id() }
    }

    /// Where the add-ons of this line are.
    fn home_under(&self, parent: usize) -> Home {
        Home { list: self.list(parent).cloned(), parent: Some(self.lines[parent].id()) }
    }

    fn key(&self, place: usize) -> (LineName, Home) {
        (self.lines[place].name(), self.home(place))
    }

    fn find_id(&self, id: LineId) -> Option<usize> {
        place_of(&self.lines, id).filter(|&place| self.lines[place].quantity > 0)
    }

    fn find_name(&self, name: &LineName, home: &Home) -> Option<usize> {
        let is_it = |&place: &usize| {
            let line = &self.lines[place];
            let is_at_home = || line.parent_id() == home.parent && self.list(place) == home.list.as_ref();
            line.quantity > 0 && line.has_name(name) && is_at_home()
        };
        match &self.places {
            // The line in that place may have been removed, renamed or moved since.
            Some(places) => places.get(&(name.clone(), home.clone())).copied().filter(is_it),
            None => (0..self.lines.len()).find(is_it),
        }
    }

    fn add_ons_of(&self, parent: usize) -> Vec<usize> {
        if !self.may_have_add_ons {
            return Vec::new();
        }
        let id = Some(self.lines[parent].id());
        let is_add_on = |&place: &usize| self.lines[place].parent_id() == id && self.lines[place].quantity > 0;
        (parent + 1..self.lines.len()).filter(is_add_on).collect()
    }

    /// At 0 the line is removed, and its add-ons with it.
    fn set_quantity(&mut self, place: usize, quantity: u32) {
        self.lines[place].quantity = quantity;
        if quantity == 0 {
            for add_on in self.add_ons_of(place) {
                self.lines[add_on].quantity = 0;
            }
        }
    }

    /// A new line with no quantity yet.
    fn push(&mut self, name: LineName, home: &Home) -> usize {
        let place = self.push_unindexed(name, home);
        self.index(place);
        place
    }

    fn push_unindexed(&mut self, name: LineName, home: &Home) -> usize {
        let line = Line::new(name, 0, Timestamp::from_micros(self.next_micros), Metadata::default());
        self.next_micros += 1;
        self.may_have_add_ons |= home.parent.is_some();
        self.lines.push(line.under(home.parent));
        if let Some(lists) = &mut self.lists {
            lists.push(home.list.clone());
        }
        self.lines.len() - 1
    }

    fn index(&mut self, place: usize) {
        if self.places.is_some() {
            let key = self.key(place);
            self.places.get_or_insert_default().insert(key, place);
        }
    }

    /// A quantity over the limit is refused only if it is growth, so that lowering the limit never stops a cart
    /// from shrinking.
    fn check_quantity(&self, before: u32, wanted: u32, index: usize) -> Result<u32, Refusal> {
        let limit = self.max_quantity;
        if wanted > limit.max(before) { Err(Refusal::QuantityTooLarge { index, limit }) } else { Ok(wanted) }
    }

    /// `own_limit` is the request's.
    fn check_growth(&self, before: u32, after: u32, own_limit: Option<u32>, index: usize) -> Result<(), Refusal> {
        let limit = own_limit.map_or(self.max_quantity, |limit| limit.min(self.max_quantity));
        if after > before && after > limit { Err(Refusal::QuantityLimit { index, limit }) } else { Ok(()) }
    }

    fn check_metadata(&self, place: usize, index: Option<usize>) -> Result<(), Refusal> {
        let line = &self.lines[place];
        let limit = Metadata::MAX_LINE_BYTES;
        if line.quantity > 0 && line.metadata.bytes() > limit {
            return Err(Refusal::MetadataTooLarge { index, limit });
        }
        Ok(())
    }
}
