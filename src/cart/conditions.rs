//! What makes a write safe to race and safe to repeat.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Actor, Version};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub precondition: Precondition,
    pub key: Option<KeyedRequest>,
    /// For the write's events. It is kept here so that it also reaches whoever finishes a merge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actor: Option<Actor>,
}

impl Conditions {
    /// None at all, for a further step of the same request.
    pub fn only_actor(&self) -> Self {
        Self { actor: self.actor.clone(), ..Self::default() }
    }
}

/// The versions at which a request may go ahead.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Precondition {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Version>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub none_of: Option<Vec<Version>>,
}

impl Precondition {
    pub fn allows(&self, version: Version) -> bool {
        self.one_of.as_ref().is_none_or(|allowed| allowed.contains(&version))
            && self.none_of.as_ref().is_none_or(|barred| !barred.contains(&version))
    }

    /// Narrows this to `version` alone, if it allowed it.
    pub fn require(&mut self, version: Version) {
        self.one_of.get_or_insert_with(|| vec![version]).retain(|&allowed| allowed == version);
    }
}

/// The first 64 bits of an `Idempotency-Key`'s SHA-256. The key itself is never kept.
#[derive(Clone, Copy, Debug)]
pub struct IdempotencyKey(u64);

impl IdempotencyKey {
    pub fn new(key: &[u8]) -> Self {
        Self(digest(key))
    }

    /// Binds the key to what the request means, however its JSON was spelled.
    pub fn bind(self, meaning: &impl Serialize) -> KeyedRequest {
        let meaning = serde_json::to_vec(meaning).expect("requests are plain data");
        KeyedRequest(format!("{:016x}{:08x}", self.0, digest(&meaning) >> 32))
    }
}

pub(super) fn digest(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(*Sha256::digest(bytes).first_chunk().expect("a digest has 32 bytes"))
}

/// 16 hex digits for the key, then 8 for the request. Carts store these, so the form is fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyedRequest(String);

impl KeyedRequest {
    /// The part that stands for the key alone.
    pub fn key_digits(&self) -> &str {
        &self.0[..16]
    }
}

impl AsRef<str> for KeyedRequest {
    fn as_ref(&self) -> &str {
        &self.0
    }
}
