//! Puts one user's rows together as a cart.

use std::collections::HashMap;

use super::row::Row;
use crate::cart::{
    Cart, Limits, Line, LineId, LineName, ListName, ListedLine, Lists, Metadata, Refusal, Timestamp, UserId,
};

pub struct Draft {
    user: UserId,
    limits: Limits,
    metadata: Metadata,
    /// One for each line, in the order they first came. A row's index here is its place.
    rows: Vec<Row>,
    /// By name, list and parent.
    places: HashMap<(LineName, Option<ListName>, Option<usize>), usize>,
    /// The latest date of any row.
    latest: Option<Timestamp>,
    bytes: usize,
}

impl Draft {
    pub fn new(user: UserId, limits: Limits) -> Self {
        let metadata = Metadata::default();
        Self { user, limits, metadata, rows: Vec::new(), places: HashMap::new(), latest: None, bytes: 0 }
    }

    pub fn user(&self) -> &UserId {
        &self.user
    }

    /// The cart's own. The keys that came first win.
    pub fn add_metadata(&mut self, metadata: &Metadata) -> Result<(), String> {
        let metadata = self.metadata.over(metadata);
        if metadata.bytes() > Metadata::MAX_CART_BYTES {
            return Err(format!("must be at most {} bytes for a cart", Metadata::MAX_CART_BYTES));
        }
        self.metadata = metadata;
        Ok(())
    }

    pub fn add_activity(&mut self, time: Option<Timestamp>) {
        self.latest = self.latest.max(time);
    }

    /// Rows for the same line add up. The line keeps their earliest date, and the first row's metadata keys win.
    /// Returns its place, if it has one.
    pub fn add(&mut self, row: Row) -> Result<Option<usize>, String> {
        if row.quantity == 0 {
            return Ok(None);
        }
        self.add_activity(row.added_at.max(row.updated_at));
        let key = (row.name.clone(), row.list.clone(), row.parent);
        let place = match self.places.get(&key) {
            Some(&place) => {
                add_up(&mut self.rows[place], row);
                place
            }
            // One past a limit is enough to have the cart refused.
            None if self.rows.len() > self.limits.max_lines as usize || self.bytes > Limits::CART_BYTES => {
                return Ok(None);
            }
            None => {
                self.places.insert(key, self.rows.len());
                self.push(row)
            }
        };
        let line = &self.rows[place];
        if line.metadata.bytes() > Metadata::MAX_LINE_BYTES {
            return Err(format!("metadata: must be at most {} bytes for a line", Metadata::MAX_LINE_BYTES));
        }
        if line.quantity > self.limits.max_quantity {
            return Err(format!("quantity: must be at most {} for a line", self.limits.max_quantity));
        }
        Ok(Some(place))
    }

    /// The cart is as old as its latest date, and a line without a date is as old as its cart.
    pub fn finish(self, now: Timestamp) -> Result<Cart, Refusal> {
        let age = self.latest.unwrap_or(now);
        let times = self.times(age, now);
        let mut lines = Vec::with_capacity(self.rows.len());
        let mut listed = Vec::new();
        for (row, &time) in self.rows.into_iter().zip(&times) {
            let parent = row.parent.map(|parent| LineId::of(times[parent]));
            let line = Line::new(row.name, row.quantity, time, row.metadata).under(parent);
            match row.list {
                Some(list) => listed.push(ListedLine { list, line }),
                None => lines.push(line),
            }
        }
        let stamp = times.into_iter().fold(age.min(now), Timestamp::max).micros();
        let empty = Cart::new(self.user.clone(), 0, Vec::new());
        let cart = Cart { metadata: self.metadata, lists: Lists::new(listed), ..Cart::new(self.user, stamp, lines) };
        self.limits.check(&empty, &cart)?;
        Ok(cart)
    }

    /// When each line was added. No two may have the same µs, and an add-on comes after its parent.
    fn times(&self, age: Timestamp, now: Timestamp) -> Vec<Timestamp> {
        let own_date = |place: usize| self.rows[place].added_at.or(self.rows[place].updated_at).unwrap_or(age);
        let date = |place: usize| self.rows[place].parent.map(own_date).into_iter().fold(own_date(place), Ord::max);
        let mut places: Vec<_> = (0..self.rows.len()).collect();
        places.sort_by_key(|&place| date(place));

        let mut times = vec![now; places.len()];
        let mut previous = 0;
        for place in places {
            previous = date(place).min(now).micros().max(previous + 1);
            times[place] = Timestamp::from_micros(previous);
        }
        times
    }

    fn push(&mut self, row: Row) -> usize {
        self.bytes += row.metadata.bytes() + row.name.attributes.as_ref().map_or(0, |json| json.as_json().len());
        self.rows.push(row);
        self.rows.len() - 1
    }
}

fn add_up(line: &mut Row, row: Row) {
    line.quantity = line.quantity.saturating_add(row.quantity);
    line.metadata = line.metadata.over(&row.metadata);
    line.added_at = line.added_at.into_iter().chain(row.added_at).min();
    line.updated_at = line.updated_at.into_iter().chain(row.updated_at).min();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{name, spell};

    const NOW: Timestamp = Timestamp::from_micros(1000);

    fn cart(rows: &[(&str, Option<u64>)]) -> Result<Cart, Refusal> {
        let mut draft = Draft::new(UserId::stored("ada"), Limits { max_lines: 4, max_quantity: 9 });
        for &(product, micros) in rows {
            let added_at = micros.map(Timestamp::from_micros);
            let row = Row {
                name: name(product),
                quantity: 1,
                metadata: Metadata::default(),
                added_at,
                updated_at: None,
                list: None,
                parent: None,
            };
            draft.add(row).unwrap();
        }
        draft.finish(NOW)
    }

    fn dates(cart: &Cart) -> Vec<u64> {
        cart.lines.iter().map(|line| line.added_at.micros()).collect()
    }

    #[test]
    fn lines_follow_their_dates_and_then_their_rows() {
        let cart = cart(&[("d", None), ("c", Some(20)), ("b", Some(20)), ("a", Some(50)), ("a", Some(10))]).unwrap();
        assert_eq!(spell(&cart.lines), "a=2 c=1 b=1 d=1");
        assert_eq!(dates(&cart), [10, 20, 21, 50]);
        assert_eq!(cart.stamp, 50);
    }

    #[test]
    fn dates_ahead_of_the_clock_become_now_and_keep_their_order() {
        let cart = cart(&[("b", Some(3000)), ("a", Some(2000))]).unwrap();
        assert_eq!(spell(&cart.lines), "a=1 b=1");
        assert_eq!(dates(&cart), [1000, 1001]);
        assert_eq!(cart.stamp, 1001);
    }

    #[test]
    fn a_cart_over_a_limit_is_refused() {
        let rows = ["a", "b", "c", "d", "e", "f"].map(|product| (product, None));
        assert_eq!(cart(&rows).unwrap_err(), Refusal::TooManyLines(4));
    }
}
