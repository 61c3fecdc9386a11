//! What a flush does to one cart: `take.lua`, then `clean.lua` or `postpone.lua`; and `evict.lua`.

use std::time::Duration;

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{Call, EVEN_WHEN_FULL, Nothing, Replies, Scripts, script};
use crate::cache::layout::{CachedCart, Head, Key, StoredNote};
use crate::cart::UserId;
use crate::fence::{Fence, Shard};
use crate::outage::Unavailable;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Taken {
    /// The cart is the caller's local one.
    Same,
    /// The whole hash.
    Cart(ByteBuf),
    /// Redis has no such cart in this generation.
    Absent,
    /// This batch has no room left for the hash.
    NoRoom,
    Unsealed,
}

impl Scripts {
    /// Each user comes with the head of the caller's local cart, if there is one.
    pub(in crate::cache) async fn take(&self, fence: &Fence, users: &[(&UserId, Option<&Head>)]) -> Replies<Taken> {
        let mut calls = Vec::with_capacity(users.len());
        for &(user, head) in users {
            let generation = fence.generation(Shard::of(user)).as_str();
            calls.push(Call::on_cart(user, (generation, head.map_or("", Head::as_str))));
        }
        self.run(script!("take", EVEN_WHEN_FULL, [Key::Cart, Key::Dirty]), Nothing {}, &calls).await
    }

    /// Each cart comes with how long it is to stay in Redis.
    pub(in crate::cache) async fn clean(&self, stored: &[(&CachedCart, Duration)]) -> Replies<bool> {
        let mut calls = Vec::with_capacity(stored.len());
        for (CachedCart { cart, head, .. }, ttl) in stored {
            calls.push(Call::on_cart(&cart.user_id, (head.as_str(), StoredNote::of(cart), ttl.as_millis() as u64)));
        }
        self.run(script!("clean", EVEN_WHEN_FULL, [Key::Cart, Key::Dirty, Key::Failures]), Nothing {}, &calls).await
    }

    /// Has `status` show why these carts cannot be stored or read, and flushers leave them alone for a while.
    pub async fn report(&self, failures: &[(UserId, String)]) -> Result<(), Unavailable> {
        let one_line = |reason: &str| reason.replace(char::is_control, " ");
        let calls: Vec<_> = failures.iter().map(|(user, reason)| Call::on_cart(user, one_line(reason))).collect();
        let script = script!("postpone", EVEN_WHEN_FULL, [Key::Cart, Key::Failures]);
        let attempts: Vec<u32> = self.run(script, Nothing {}, &calls).await.into_iter().collect::<Result<_, _>>()?;
        if let Some(((user, _), _)) = failures.iter().zip(attempts).find(|&(_, attempts)| attempts == 1) {
            // MySQL's message may quote the cart, so it goes to `status` and not to the log.
            tracing::warn!(%user, carts = failures.len(), "a cart cannot be stored: `cartback status` says why");
        }
        Ok(())
    }

    /// Says for each cart whether it is gone.
    pub(in crate::cache) async fn evict(&self, users: &[UserId], even_if_dirty: bool) -> Replies<bool> {
        let calls: Vec<_> = users.iter().map(|user| Call::on_cart(user, even_if_dirty)).collect();
        self.run(script!("evict", EVEN_WHEN_FULL, [Key::Cart, Key::Dirty]), Nothing {}, &calls).await
    }
}
