//! Lets the decisions on one cart take turns in this instance, before they take a connection.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::OwnedMutexGuard;

use crate::cart::UserId;

#[derive(Default)]
pub struct Queues(Mutex<HashMap<UserId, Weak<tokio::sync::Mutex<()>>>>);

impl Queues {
    /// The next in line goes on when the guard is dropped.
    pub async fn wait_in_line(&self, user: &UserId) -> OwnedMutexGuard<()> {
        self.queue_of(user).lock_owned().await
    }

    fn queue_of(&self, user: &UserId) -> Arc<tokio::sync::Mutex<()>> {
        let mut queues = self.0.lock().unwrap();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(user).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(user.clone(), Arc::downgrade(&queue));
        queue
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_same_cart_waits() {
        let queues = Queues::default();
        let wait = |user| queues.wait_in_line(&UserId::stored(user)).now_or_never();
        let first = wait("ada").unwrap();
        assert!(wait("ada").is_none());
        assert!(wait("bo").is_some());
        drop(first);
        assert!(wait("ada").is_some());
        assert_eq!(queues.0.lock().unwrap().len(), 1);
    }
}
