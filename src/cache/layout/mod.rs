//! Layout 3: the names of the keys, and what a cart's hash holds.

mod earlier;
mod hash;
mod head;
mod keys;
mod note;

pub use self::earlier::EarlierSeal;
pub use self::hash::{CachedCart, Damaged, HashEdit};
pub use self::head::{Head, Lease, new_token};
pub use self::keys::{Key, KeyNames};
pub use self::note::StoredNote;

pub const LAYOUT: u32 = 3;
