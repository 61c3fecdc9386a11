//! The one field that says which state of a cart Redis holds, and the lease that stands in for it during a load.
//!
//! | | Text |
//! |---|---|
//! | A lease | `<generation>:<token>` |
//! | A head | `<generation>:<token>:<base>:<stamp>`, in hex: short enough for Redis to keep the hash compact |
//! | A head in layout 1 | `<replication id> <token in hex> <base> <stamp>` |

use std::fmt::Write;

use arrayvec::ArrayString;

use crate::cart::Stamp;
use crate::fence::Generation;
use crate::fence::Load;

/// The right to put one reading of MySQL into Redis. Its token becomes that load's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub generation: Generation,
    pub token: u64,
}

impl Lease {
    /// 48 random bits.
    pub fn new_token() -> String {
        format!("{:012x}", rand::random::<u64>() >> 16)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (generation, token) = text.split_once(':')?;
        Some(Self { generation: generation.try_into().ok()?, token: hex(token)? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub generation: Generation,
    pub load: Load,
    /// `None` for a cart that has been read from MySQL, while Redis still holds its lease.
    pub stamp: Option<Stamp>,
    text: ArrayString<80>,
}

impl Head {
    pub fn leased(Lease { generation, token }: Lease, base: Stamp) -> Self {
        let mut text = ArrayString::new();
        write!(text, "{generation}:{token:012x}").expect("it fits");
        Self { generation, load: Load { token, base }, stamp: None, text }
    }

    /// The head of the same load, at this stamp.
    pub fn at(&self, stamp: Stamp) -> Self {
        let mut text = ArrayString::new();
        write!(text, "{}:{:x}:{stamp:x}", self.lease_text(), self.load.base).expect("it fits");
        Self { stamp: Some(stamp), text, ..*self }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let is_layout_1 = text.contains(' ');
        let number = |word: &str| if is_layout_1 { word.parse().ok() } else { hex(word) };
        let mut words = text.split([':', ' ']);
        let generation = words.next()?.try_into().ok()?;
        let load = Load { token: hex(words.next()?)?, base: number(words.next()?)? };
        let stamp = number(words.next()?).filter(|&stamp| stamp < 1 << 53)?;
        Some(Self { generation, load, stamp: Some(stamp), text: text.try_into().ok()? })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What every head of this load starts with.
    pub fn lease_text(&self) -> &str {
        let token_end = self.text.match_indices([':', ' ']).nth(1).map_or(self.text.len(), |(end, _)| end);
        &self.text[..token_end]
    }
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_head_reads_back_and_keeps_the_hash_compact() {
        let lease = format!("0123456789ab-01234567:{}", Lease::new_token());
        let largest = (1 << 53) - 1;
        let head = Head::leased(Lease::parse(&lease).unwrap(), largest).at(7).at(largest);
        assert_eq!(Head::parse(head.as_str()), Some(head));
        assert_eq!(head.lease_text(), lease);
        assert!(head.as_str().len() <= 64);
    }

    #[test]
    fn a_head_of_layout_1_is_read() {
        let head = Head::parse("0000000000e1 ff0000000000000a 0000000000000012 1767358809000000").unwrap();
        assert_eq!(head.load, Load { token: 0xff00_0000_0000_000a, base: 12 });
        assert_eq!(head.stamp, Some(1_767_358_809_000_000));
        assert_eq!(head.lease_text(), "0000000000e1 ff0000000000000a");
    }
}
