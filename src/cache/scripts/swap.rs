//! `swap.lua`: every read and write of a cart.

use std::ops::Not;
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Call, READS_AND_WRITES, Replies, Scripts, script};
use crate::cache::layout::{Key, StoredNote, new_token};
use crate::cart::UserId;

const LEASE: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
pub struct Swap<'a> {
    /// The head or lease that the rest was worked out from. With no local cart to start from, only the generation.
    pub expected: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub set: Vec<CompactString>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<CompactString>,
    /// For a clean cart that is installed or renewed. With `set` and without this, the cart becomes dirty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// What the tables have if the cart is clean. `None` for a read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<StoredNote>,
    /// If the head differs again, other writers wait for this one.
    #[serde(skip_serializing_if = "Not::not")]
    pub claims_turn: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub ignores_turn: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Swapped {
    /// The head was as expected. After a write, the cart is clean too.
    Same,
    /// The head was as expected, and the cart is dirty.
    Dirty(StoredNote),
    /// The head differs. This is the whole hash.
    Cart(ByteBuf),
    /// The head differs, and this batch has no room left for the hash.
    NoRoom,
    /// The cart is not cached, and may be loaded under this lease.
    Lease(String),
    /// The shard is not sealed in the expected generation.
    Unsealed,
    /// It is another writer's turn.
    Wait,
}

#[derive(Serialize)]
struct Settings<'a> {
    writer: &'a str,
    token: String,
    lease_ms: u64,
}

impl Scripts {
    pub(in crate::cache) async fn swap(&self, swaps: Vec<(&UserId, Swap<'_>)>) -> Replies<Swapped> {
        let settings = Settings { writer: &self.holder, token: new_token(), lease_ms: LEASE.as_millis() as u64 };
        let calls: Vec<_> = swaps.into_iter().map(|(user, swap)| Call::on_cart(user, swap)).collect();
        self.run(script!("swap", READS_AND_WRITES, [Key::Cart, Key::Dirty]), settings, &calls).await
    }
}
