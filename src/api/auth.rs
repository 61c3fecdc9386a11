//! Bearer keys and their roles.

use actix_web::http::header::{AUTHORIZATION, HeaderMap};
use sha2::{Digest, Sha256};
use subtle::{ConditionallySelectable, ConstantTimeEq};

use super::problem::{Code, Problem};

/// Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Storefront = 1,
    Checkout = 2,
    Admin = 3,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Storefront => "storefront",
            Self::Checkout => "checkout",
            Self::Admin => "admin",
        }
    }
}

/// Keys are compared as digests, so the time taken shows neither their content nor their length.
pub struct Keys(Vec<([u64; 4], Role)>);

impl Keys {
    pub fn new(keys: impl IntoIterator<Item = (String, Role)>) -> Self {
        let mut keys: Vec<_> = keys.into_iter().map(|(key, role)| (digest(key.as_bytes()), role)).collect();
        // The last match wins, so a key listed twice has its higher role.
        keys.sort_by_key(|&(_, role)| role as u8);
        Self(keys)
    }

    pub fn check(&self, headers: &HeaderMap, needed: Role) -> Result<(), Problem> {
        let header = headers.get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        let Some((_, key)) = header.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
        else {
            return Err(Problem::new(Code::Unauthenticated, "Authorization: must be `Bearer KEY`"));
        };
        let offered = digest(key.trim_ascii());
        let mut granted = 0;
        for (known, role) in &self.0 {
            granted = u8::conditional_select(&granted, &(*role as u8), known.ct_eq(&offered));
        }
        match granted {
            0 => Err(Problem::new(Code::Unauthenticated, "Authorization: this key is not known")),
            _ if granted < needed as u8 => Err(Problem::new(
                Code::Forbidden,
                format!("Authorization: this route needs the {} role", needed.name()),
            )),
            _ => Ok(()),
        }
    }
}

fn digest(key: &[u8]) -> [u64; 4] {
    let digest = Sha256::digest(key);
    std::array::from_fn(|word| u64::from_le_bytes(digest.as_chunks().0[word]))
}
