//! Groups of carts that are all alike.

use serde_json::{Value, json};

/// The carts of users `<prefix>0000000` and up, with lines `product-0` and up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Carts {
    pub prefix: &'static str,
    pub users: usize,
    pub lines: usize,
    /// How many further lines are on the list `saved`. The baselines have no lists.
    pub saved_lines: usize,
    /// SQL for each line's attributes.
    pub attributes: Option<&'static str>,
}

impl Carts {
    pub const fn new(prefix: &'static str, users: usize, lines: usize) -> Self {
        Self { prefix, users, lines, saved_lines: 0, attributes: None }
    }

    pub fn user(&self, number: usize) -> String {
        format!("{}{number:07}", self.prefix)
    }

    /// SQL for the id of the user whose number is in the column `n`.
    pub fn user_in_sql(&self) -> String {
        format!("CONCAT('{}', LPAD(n, 7, '0'))", self.prefix)
    }

    /// SQL for their rows of a table.
    pub fn rows_in(&self, table: &str) -> String {
        format!("{table} WHERE user_id BETWEEN '{}' AND '{}'", self.user(0), self.user(self.users - 1))
    }
}

/// A body for `PUT` of a cart.
pub fn cart_of(lines: usize) -> Value {
    let item = |line| json!({"product_id": format!("product-{line}"), "quantity": 1});
    json!({"items": (0..lines).map(item).collect::<Value>()})
}

/// The changes that put this many lines on the list `saved`.
pub fn saving(lines: usize) -> Value {
    (0..lines).map(|line| json!({"op": "add", "product_id": format!("saved-{line}"), "list": "saved"})).collect()
}
