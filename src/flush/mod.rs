//! Everything that moves carts from Redis to MySQL, and back after Redis is lost.
//!
//! | Part | Job |
//! |---|---|
//! | `committer` | Commits for requests that wait, to the journal or to the tables |
//! | `background`, `pass` | The flushes that no request waits for |
//! | `recovery` | Starts a new generation, and rebuilds Redis from the journal |
//! | `journal` | Appends entries, finds each cart's latest, and trims |
//! | `save` | Stores carts in the tables, so that one cart holds up no other |

mod background;
mod committer;
mod journal;
mod pass;
mod recovery;
mod save;

pub use self::committer::{Committer, Target};
pub use self::journal::fits_journal;
pub use self::pass::Tally;
pub use self::recovery::{Cause, Recovery, stranger_in};

use crate::cache::Cache;
use crate::store::Store;

#[derive(Clone)]
pub struct Flusher {
    pub cache: Cache,
    pub store: Store,
    pub recovery: Recovery,
}
