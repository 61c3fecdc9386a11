//! Turns the differences between carts and their rows into statements, for one table of lines.

use crate::cart::{Difference, Line, UserId};
use crate::store::sql::{self, Literal, Statement};

#[derive(Default)]
pub struct TableEdit {
    written: Vec<String>,
    /// Conditions, each for one line or for all of a user's.
    removed: Vec<String>,
    pub count: usize,
}

impl TableEdit {
    pub fn add<L: AsRef<Line>>(
        &mut self,
        user: &UserId,
        lines: &Difference<'_, L>,
        leaves_none: bool,
        values: impl Fn(&L) -> String,
    ) {
        let user = Literal(user);
        self.written.extend(lines.written.iter().map(|line| values(line)));
        self.count += lines.written.len() + lines.removed.len();
        if leaves_none && !lines.removed.is_empty() {
            self.removed.push(format!("user_id = {user}"));
        } else {
            let matching = |line: &&L| format!("(user_id = {user} AND added_at = {})", Literal(line.as_ref().added_at));
            self.removed.extend(lines.removed.iter().map(matching));
        }
    }

    /// `columns` follow the user id.
    pub fn statements(&self, name: &str, table: &str, columns: &str) -> Vec<Statement> {
        let insert = format!("INSERT INTO {table} (user_id, {columns}) VALUES");
        let update = sql::update_on_duplicate(columns);
        let mut statements = sql::multi_row(&format!("upsert_{name}"), &insert, ",", &update, &self.written);
        statements.extend(sql::multi_row(
            &format!("delete_{name}"),
            &sql::delete_from(table),
            " OR ",
            "",
            &self.removed,
        ));
        statements
    }
}
