//! The rows that a round trip returned.

use std::collections::VecDeque;

use mysql_async::prelude::{FromRow, FromValue};
use mysql_async::{Row, Value};

use super::errors::unreadable;
use crate::outage::Unavailable;

/// The rows of each query, in order.
#[derive(Default)]
pub struct Results(pub(super) VecDeque<Vec<Row>>);

impl Results {
    pub fn next<T: FromRow>(&mut self) -> Result<Vec<T>, Unavailable> {
        let rows = self.0.pop_front().ok_or_else(unreadable)?;
        rows.into_iter().map(T::from_row_opt).collect::<Result<_, _>>().map_err(|_| unreadable())
    }

    /// For a query that finds one row at most.
    pub fn next_row<T: FromRow>(&mut self) -> Result<Option<T>, Unavailable> {
        Ok(self.next()?.pop())
    }

    /// For rows that are judged one by one, so that a damaged one fails no other.
    pub fn next_columns(&mut self) -> Result<impl Iterator<Item = Columns> + use<>, Unavailable> {
        Ok(self.next()?.into_iter().map(Columns::of))
    }
}

/// One row's values, from left to right.
pub struct Columns(std::vec::IntoIter<Value>);

impl Columns {
    pub fn of(row: Row) -> Self {
        Self(row.unwrap().into_iter())
    }

    /// `None` if the value is not of that type.
    pub fn take<T: FromValue>(&mut self) -> Option<T> {
        T::from_value_opt(self.0.next()?).ok()
    }

    /// For a column that MySQL's own types keep readable.
    pub fn require<T: FromValue>(&mut self) -> Result<T, Unavailable> {
        self.take().ok_or_else(unreadable)
    }

    pub fn pass_over(&mut self, count: usize) {
        self.0.by_ref().take(count).for_each(drop);
    }

    /// As where an outer join found nothing.
    pub fn rest_is_null(&self) -> bool {
        self.0.as_slice().iter().all(|value| *value == Value::NULL)
    }
}
