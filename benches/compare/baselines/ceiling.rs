//! actix with no store: what HTTP and JSON alone cost.

use super::{Design, Lines};

pub struct Ceiling;

impl Design for Ceiling {
    async fn get(&self, _: &str) -> Lines {
        (0..8).map(|line| (format!("product-{line}"), 1)).collect()
    }

    async fn set(&self, user: &str, _: &str, _: u32) -> Lines {
        self.get(user).await
    }
}
