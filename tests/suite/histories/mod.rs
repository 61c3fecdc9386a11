//! Ways in which Redis and MySQL come to disagree about the past.

mod clock;
mod damage;
mod damaged_rows;
mod mysql;
mod redis;
