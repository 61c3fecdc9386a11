//! Bearer keys and their roles.

use std::sync::{Arc, RwLock};

use actix_web::http::header::{AUTHORIZATION, HeaderMap};
use sha2::{Digest, Sha256};
use subtle::{ConditionallySelectable, ConstantTimeEq};

use super::problem::{Code, Problem};

/// Admin includes checkout, and checkout includes storefront. Read may call every GET, and nothing else.
/// Each is one bit, so that a key can have several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Storefront = 1,
    Checkout = 2,
    Admin = 4,
    Read = 8,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Storefront => "storefront",
            Self::Checkout => "checkout",
            Self::Admin => "admin",
            Self::Read => "read",
        }
    }

    fn and_those_that_include_it(self) -> u8 {
        match self {
            Self::Storefront => Self::Storefront as u8 | Self::Checkout.and_those_that_include_it(),
            Self::Checkout => Self::Checkout as u8 | Self::Admin as u8,
            Self::Admin | Self::Read => self as u8,
        }
    }
}

type KeyDigest = [u64; 4];

/// Keys are compared as digests, so the time taken shows neither their content nor their length.
/// Clones share their keys.
#[derive(Clone, Default)]
pub struct ApiKeys(Arc<RwLock<Vec<(KeyDigest, Role)>>>);

impl ApiKeys {
    pub fn new(keys: &[(String, Role)]) -> Self {
        let new = Self::default();
        new.replace(keys);
        new
    }

    /// Says whether that changed them.
    pub fn replace(&self, keys: &[(String, Role)]) -> bool {
        let digests: Vec<_> = keys.iter().map(|(key, role)| (digest(key.as_bytes()), *role)).collect();
        let mut current = self.0.write().unwrap();
        let changed = *current != digests;
        *current = digests;
        changed
    }

    /// One bit for each role; 0 for a key that is not known.
    fn roles_of(&self, key: &[u8]) -> u8 {
        let offered = digest(key);
        let mut roles = 0;
        for (known, role) in self.0.read().unwrap().iter() {
            roles |= u8::conditional_select(&0, &(*role as u8), known.ct_eq(&offered));
        }
        roles
    }
}

/// Who may call a route.
pub struct Access {
    keys: ApiKeys,
    needed: Role,
    allowed_roles: u8,
}

impl Access {
    pub fn new(keys: ApiKeys, needed: Role, only_reads: bool) -> Self {
        let readers = if only_reads { Role::Read as u8 } else { 0 };
        Self { keys, needed, allowed_roles: needed.and_those_that_include_it() | readers }
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let header = headers.get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        let Some((_, key)) = header.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
        else {
            return Err(Problem::new(Code::Unauthenticated, "Authorization: must be `Bearer KEY`"));
        };
        match self.keys.roles_of(key.trim_ascii()) {
            0 => Err(Problem::new(Code::Unauthenticated, "Authorization: this key is not known")),
            roles if roles & self.allowed_roles == 0 => Err(Problem::new(
                Code::Forbidden,
                format!("Authorization: this route needs the {} role", self.needed.name()),
            )),
            _ => Ok(()),
        }
    }
}

fn digest(key: &[u8]) -> KeyDigest {
    let digest = Sha256::digest(key);
    std::array::from_fn(|word| u64::from_le_bytes(digest.as_chunks().0[word]))
}
