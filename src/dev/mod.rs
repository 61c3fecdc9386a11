//! Starts private servers from PATH, on loopback, for `cartback dev`, the tests and the benchmark alike.

mod mysql;
mod process;
mod redis;

pub use self::mysql::MySqlServer;
pub use self::process::{Process, free_port};
pub use self::redis::{DURABLE, RedisServer};
