//! Every Redis key. A shard's keys share a hash tag, so one layout serves every topology.

use std::sync::Arc;

use crate::cart::UserId;

/// The version of the key names and of the hash's fields.
pub const LAYOUT: &str = "1";
pub const SHARDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard(usize);

impl Shard {
    pub const FIRST: Self = Self(0);

    pub fn of(user: &UserId) -> Self {
        Self(usize::from(crc(user.as_ref())) % SHARDS)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..SHARDS).map(Self)
    }

    pub fn index(self) -> usize {
        self.0
    }

    /// The Cluster slot of this shard's hash tag.
    pub fn slot(self) -> u16 {
        crc(&self.0.to_string()) % 16384
    }
}

fn crc(text: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(text.as_bytes())
}

#[derive(Clone, Copy)]
pub enum Key {
    /// A hash for each user. See `hash.rs`.
    Cart,
    /// A cart, and the one instance that may write it next, having lost a race for it.
    Turn,
    /// Users whose carts MySQL does not have yet, scored by since when.
    Dirty,
    /// Dirty users that flushers leave alone, scored by until when.
    Claims,
    /// Dirty users that could not be stored, with how often and why.
    Failures,
    Layout,
}

#[derive(Clone)]
pub struct Keys {
    prefix: Arc<str>,
    shards: Arc<[String]>,
}

impl Keys {
    pub fn new(prefix: &str) -> Self {
        let shards = (0..SHARDS).map(|shard| format!("{prefix}:{{{shard}}}:")).collect();
        Self { prefix: prefix.into(), shards }
    }

    /// Writes a key's name over `name`.
    pub fn name(&self, key: Key, shard: Shard, user: Option<&UserId>, name: &mut String) {
        name.clone_from(&self.shards[shard.0]);
        match key {
            Key::Cart => name.extend(["cart:", user.map_or("", UserId::as_ref)]),
            Key::Turn => name.push_str("turn"),
            Key::Dirty => name.push_str("dirty"),
            Key::Claims => name.push_str("claims"),
            Key::Failures => name.push_str("failures"),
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
