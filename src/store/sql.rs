//! Builds statements as text, so that a whole transaction needs two round trips.
//!
//! Values enter SQL only through [`Literal`], which the driver escapes.

use std::fmt::{self, Display, Write};

use mysql_async::{ServerError, Value};

use crate::cart::Timestamp;

/// Well below `max_allowed_packet`, and below the size at which the optimizer gives up on ranges.
pub const STATEMENT_BYTES: usize = 1 << 20;
const STATEMENT_ROWS: usize = 2000;

/// It starts with its name, for whoever reads a slow log or the process list.
#[derive(Clone)]
pub struct Statement {
    pub text: String,
    pub has_rows: bool,
}

/// A statement whose rows are read.
pub fn query(name: &str, text: impl Display) -> Statement {
    Statement { has_rows: true, ..change(name, text) }
}

pub fn change(name: &str, text: impl Display) -> Statement {
    Statement { text: format!("/* cartback:{name} */ {text}"), has_rows: false }
}

/// How many rows the statement before it changed.
pub fn changed_rows() -> Statement {
    query("changed_rows", "SELECT ROW_COUNT()")
}

/// A statement that stops its round trip, and so the `COMMIT` behind it.
#[derive(Clone, Copy)]
pub enum Check {
    Fence,
    Tombstones,
}

impl Check {
    /// Plain SQL has no statement that raises an error, so this overflows an integer.
    pub fn fail_if(self, condition: &str, from: &str) -> Statement {
        let (name, integer) = self.name_and_integer();
        change(name, format!("SELECT {integer} + 2 * ({condition}) {from}"))
    }

    /// MySQL's message quotes the integer.
    pub fn raised(self, error: &ServerError) -> bool {
        error.code == 1690 && error.message.contains(self.name_and_integer().1)
    }

    fn name_and_integer(self) -> (&'static str, &'static str) {
        match self {
            Self::Fence => ("check_fence", "18446744073709551615"),
            Self::Tombstones => ("check_tombstones", "18446744073709551614"),
        }
    }
}

/// A text or a time, quoted for SQL.
pub struct Literal<T>(pub T);

impl<T: AsRef<str> + ?Sized> Display for Literal<&T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Value::from(self.0.as_ref()).as_sql(false))
    }
}

impl Display for Literal<Timestamp> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = humantime::format_rfc3339_micros(self.0.into()).to_string();
        write!(f, "'{}'", time.trim_end_matches('Z'))
    }
}

/// A literal, or `NULL`.
pub struct Nullable<T>(pub Option<T>);

impl<T: Copy> Display for Nullable<T>
where
    Literal<T>: Display,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(value) => Literal(value).fmt(f),
            None => f.write_str("NULL"),
        }
    }
}

/// The inside of `IN (...)`, which matches nothing if there are no ids.
pub fn list<'a, T: AsRef<str> + 'a>(ids: impl IntoIterator<Item = &'a T>) -> String {
    let literals: Vec<_> = ids.into_iter().map(|id| Literal(id).to_string()).collect();
    if literals.is_empty() { "NULL".into() } else { literals.join(",") }
}

pub fn starts_with(column: &str, prefix: &str) -> String {
    let pattern = prefix.replace('!', "!!").replace('%', "!%").replace('_', "!_") + "%";
    format!("{column} LIKE {} ESCAPE '!'", Literal(&pattern))
}

pub fn numbers(numbers: &[u64]) -> String {
    numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(",")
}

/// The end of an upsert of these columns. `VALUES(column)` is the one spelling that MySQL and MariaDB share.
pub fn update_on_duplicate(columns: &str) -> String {
    let assignments: Vec<_> = columns.split(", ").map(|column| format!("{column} = VALUES({column})")).collect();
    format!("ON DUPLICATE KEY UPDATE {}", assignments.join(", "))
}

/// `FROM table WHERE key IN (ids)`. While its statistics say that a table is small, the optimizer would
/// rather scan it, which is slow once it has grown, and waits for other carts' locks.
pub fn rows_of(table: &str, key: &str, ids: &str) -> String {
    format!("FROM {table} FORCE INDEX (PRIMARY) WHERE {key} IN ({ids})")
}

/// `DELETE FROM table WHERE`, by the primary key for the reason that `rows_of` gives. MySQL needs a hint for that: it
/// overrules `FORCE INDEX` where a statement reads only the key. MariaDB alone runs the comments that start with `M!`.
pub fn delete_from(table: &str) -> String {
    format!("DELETE /*+ INDEX({table} PRIMARY) */ /*M! {table} */ FROM {table} /*M! FORCE INDEX (PRIMARY) */ WHERE")
}

/// Deletes the rows that `rows_of` would find.
pub fn delete_rows(name: &str, table: &str, key: &str, ids: &str) -> Statement {
    change(name, format!("{} {key} IN ({ids})", delete_from(table)))
}

/// Reads a time column as µs, whatever the session's time zone.
pub fn micros(column: &str) -> String {
    format!("TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {column})")
}

/// `head row separator row ... tail`, as one statement if it fits and none if there are no rows.
pub fn multi_row(
    name: &str,
    head: &str,
    separator: &str,
    tail: &str,
    rows: impl IntoIterator<Item = impl Display>,
) -> Vec<Statement> {
    let mut rows = rows.into_iter().peekable();
    let mut statements = Vec::new();
    while rows.peek().is_some() {
        let mut statement = head.to_owned();
        for (index, row) in rows.by_ref().take(STATEMENT_ROWS).enumerate() {
            let separator = if index == 0 { " " } else { separator };
            write!(statement, "{separator}{row}").expect("writing to a string cannot fail");
            if statement.len() > STATEMENT_BYTES {
                break;
            }
        }
        statements.push(change(name, format!("{statement} {tail}")));
    }
    statements
}
