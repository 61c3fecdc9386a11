//! The table of events.
//!
//! | Part | Job |
//! |---|---|
//! | `write` | The events of one transaction, which are a batch |
//! | `read` | One user's events |
//! | `feed` | Gives committed batches their positions, and reads them in that order |
//! | `expire` | Deletes the oldest batches |
//! | `erase` | Deletes the events of a user, or of a guest who was merged in |

mod erase;
mod expire;
mod feed;
mod read;
mod write;

pub use self::feed::{FeedCursor, FeedPage};
pub use self::read::{Direction, EventId, EventsJson, UserEvents};
pub use self::write::EventBatch;

/// A page takes no more events once they are this large.
const PAGE_BYTES: usize = 1 << 20;
/// As many events as one transaction deletes quickly.
const EVENTS_PER_DELETE: usize = 5000;
