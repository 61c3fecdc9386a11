//! What a statement asks of the server that runs it.

/// Tells this server from any that takes its place. MariaDB has no `server_uuid`, and skips that comment.
pub const THIS_SERVER: &str = "CONCAT_WS(' ', @@server_id, @@hostname, @@port /*!80000 , @@server_uuid */)";

pub const IS_READ_ONLY: &str = "(@@read_only OR @@innodb_read_only)";
