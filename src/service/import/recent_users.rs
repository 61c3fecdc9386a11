//! The users of a file's latest lines, so that one who comes again is found in constant memory.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use crate::cart::UserId;

/// It knows them by their digests. Once the latest set is full, the earlier one is forgotten.
pub struct RecentUsers {
    set_size: usize,
    latest: HashSet<u64>,
    earlier: HashSet<u64>,
}

impl RecentUsers {
    /// It will know the last `count` users at least.
    pub fn new(count: usize) -> Self {
        Self { set_size: count, latest: HashSet::new(), earlier: HashSet::new() }
    }

    /// Says whether the user is new.
    pub fn insert(&mut self, user: &UserId) -> bool {
        if self.latest.len() == self.set_size {
            std::mem::swap(&mut self.latest, &mut self.earlier);
            self.latest.clear();
        }
        let digest = xxh3_64(user.as_ref().as_bytes());
        self.latest.insert(digest) && !self.earlier.contains(&digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_known_until_both_sets_have_filled() {
        let ada = UserId::stored("ada");
        let is_new_after = |others: usize| {
            let mut users = RecentUsers::new(10);
            assert!(users.insert(&ada));
            assert!((0..others).all(|number| users.insert(&UserId::stored(number.to_string()))));
            users.insert(&ada)
        };
        assert!(!is_new_after(1));
        assert!(!is_new_after(10));
        assert!(is_new_after(20));
    }
}
