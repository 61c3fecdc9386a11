//! The one field that says which state of a cart Redis holds, and the lease that stands in for it during a load.
//!
//! | | Text |
//! |---|---|
//! | A head | `<generation>:<stamp in hex>` |
//! | A lease | `<generation>-<token>` |

use std::fmt::Write;

use arrayvec::ArrayString;

use super::earlier;
use crate::cart::Stamp;
use crate::fence::Generation;

/// 48 random bits.
pub fn new_token() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}

/// The right to put one reading of MySQL into Redis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease(pub Head);

impl Lease {
    pub fn parse(text: &str) -> Option<Self> {
        let generation = Generation::parse(text.split_once('-')?.0)?;
        Some(Self(Head { generation, stamp: None, text: text.try_into().ok()? }))
    }
}

/// Within a generation a cart has one line of history, so equal heads are equal carts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub generation: Generation,
    /// `None` for a cart that has been read from MySQL, while Redis still holds its lease.
    pub stamp: Option<Stamp>,
    text: ArrayString<44>,
}

impl Head {
    pub fn new(generation: Generation, stamp: Stamp) -> Self {
        let mut text = ArrayString::new();
        write!(text, "{}:{stamp:x}", generation.as_str()).expect("it fits");
        Self { generation, stamp: Some(stamp), text }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let parse_current = || {
            let (generation, stamp) = text.split_once(':')?;
            let stamp = u64::from_str_radix(stamp, 16).ok().filter(|&stamp| stamp < 1 << 53)?;
            Some(Self { generation: Generation::parse(generation)?, stamp: Some(stamp), text: text.try_into().ok()? })
        };
        parse_current().or_else(|| earlier::parse_head(text))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_head_and_its_lease_read_back() {
        let largest = (1 << 53) - 1;
        let generation = Generation::new("0123456789abcdef", largest);
        let head = Head::new(generation, largest);
        assert_eq!(Head::parse(head.as_str()), Some(head));
        let lease = Lease::parse(&format!("{}-{}", generation.as_str(), new_token())).unwrap();
        assert_eq!(lease.0.generation, generation);
    }
}
