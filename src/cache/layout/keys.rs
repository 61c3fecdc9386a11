//! Every Redis key. A shard's keys share a hash tag, so one layout serves every topology.

use std::sync::Arc;

use crate::cart::UserId;
use crate::fence::Shard;

#[derive(Clone, Copy)]
pub enum Key {
    /// A hash for each user. See `hash.rs`.
    Cart,
    /// A mark for each user whose cart the tables do not have yet, scored by its time; and last, the seal.
    Dirty,
    /// Who is flushing or recovering the shard, for a few seconds.
    Claim,
    /// Users whose carts could not be stored or read, with how often, when and why.
    Failures,
    /// The database that the shard's primary serves, for a few seconds.
    Database,
    /// Written only to be waited for: see `replicas.rs`.
    Replicated,
    Layout,
}

#[derive(Clone)]
pub struct KeyNames {
    prefix: Arc<str>,
    shards: Arc<[String]>,
}

impl KeyNames {
    pub fn new(prefix: &str) -> Self {
        let shards = Shard::all().map(|shard| format!("{prefix}:{{{}}}:", shard.index())).collect();
        Self { prefix: prefix.into(), shards }
    }

    /// Writes a key's name over `name`.
    pub fn name(&self, key: Key, shard: Shard, user: Option<&UserId>, name: &mut String) {
        name.clone_from(&self.shards[shard.index()]);
        match key {
            Key::Cart => name.extend(["cart:", user.map_or("", UserId::as_ref)]),
            Key::Dirty => name.push_str("dirty"),
            Key::Claim => name.push_str("claims"),
            Key::Failures => name.push_str("failures"),
            Key::Database => name.push_str("database"),
            Key::Replicated => name.push_str("replicated"),
            Key::Layout => name.push_str("layout"),
        }
    }

    pub fn every_cart(&self) -> String {
        format!("{}:{{*}}:cart:*", self.prefix)
    }

    pub fn user_of(cart_key: &str) -> Option<UserId> {
        cart_key.split_once("}:")?.1.strip_prefix("cart:").map(UserId::stored)
    }
}
