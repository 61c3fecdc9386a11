//! The name that each step of the protocol carries on the wire, for a proxy to hold it.
//!
//! Each includes what follows the name, so that `load` is not found in `load_tombstones`.

/// A statement starts with its name, in a comment.
macro_rules! statement {
    ($name:literal) => {
        concat!("/* cartback:", $name, " */")
    };
}

/// A script has its name as its last argument.
macro_rules! script {
    ($name:literal) => {
        concat!("cartback:", $name, "\r\n")
    };
}

pub const LOAD: &str = statement!("load");
/// Of a flush.
pub const LOCK_ROWS: &str = statement!("lock_rows");
/// Of a decision.
pub const LOCK_CART: &str = statement!("lock_cart");
pub const INSERT_CARTS: &str = statement!("insert_carts");
pub const COMMIT: &str = statement!("commit");
pub const APPEND: &str = statement!("append");
pub const READ_FENCE: &str = statement!("read_fence");
pub const BEGIN_GENERATION: &str = statement!("begin_generation");
pub const LIST_JOURNAL: &str = statement!("list_journal");
pub const READ_JOURNAL: &str = statement!("read_journal");
pub const STAMPS: &str = statement!("stamps");
pub const TRIM: &str = statement!("trim");
pub const RECORD_RECOVERY: &str = statement!("record_recovery");

pub const LIST_MARKS: &str = script!("list_marks");
pub const TAKE_RECOVERY_LEASE: &str = script!("begin_recovery");
pub const REBUILD: &str = script!("rebuild");
pub const SEAL: &str = script!("seal");
