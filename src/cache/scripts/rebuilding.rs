//! What a recovery does to one cart: `peek.lua`, then `rebuild.lua`.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::json;

use super::{Call, EVEN_WHEN_FULL, Nothing, ONLY_READS, RecoveryLease, Scripts, WRITES, script};
use crate::cache::layout::{CachedCart, HashEdit, Head, Key};
use crate::cart::UserId;
use crate::outage::Unavailable;

#[derive(Deserialize)]
pub struct Peeked {
    /// Empty if Redis has no such cart.
    pub head: ByteBuf,
    /// Its time, if the cart is dirty.
    pub mark: Option<f64>,
    /// The whole hash, if it is of an earlier layout. It is empty if the batch had no room left for it.
    pub text: Option<ByteBuf>,
}

impl Peeked {
    pub fn found_no_room(&self) -> bool {
        self.text.as_ref().is_some_and(|text| text.is_empty())
    }
}

/// The default drops the cart.
#[derive(Default, Serialize)]
pub struct Rebuild {
    /// The head that this was worked out from, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    expected: Option<String>,
    keeps_fields: bool,
    set: Vec<CompactString>,
}

impl Rebuild {
    /// The cart that Redis holds gets this head.
    pub fn join(head: &Head) -> Self {
        Self { keeps_fields: true, ..Self::dirty(vec!["head".into(), head.as_str().into()]) }
    }

    /// This cart replaces whatever Redis holds.
    pub fn put(cached: &CachedCart) -> Self {
        Self::dirty(HashEdit::creating(cached).set)
    }

    /// A head that is not text takes no writes, and so cannot change.
    pub fn if_head_is(self, head: ByteBuf) -> Self {
        Self { expected: String::from_utf8(head.into_vec()).ok(), ..self }
    }

    pub fn keeps_cart(&self) -> bool {
        !self.set.is_empty()
    }

    fn dirty(mut set: Vec<CompactString>) -> Self {
        // Nothing is known of what the tables have.
        set.extend(["stored".into(), "".into()]);
        Self { set, ..Self::default() }
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rebuilt {
    Done,
    /// The head is not the expected one.
    Changed,
    LeaseLost,
}

impl Scripts {
    pub async fn peek(&self, users: &[&UserId]) -> Result<Vec<Peeked>, Unavailable> {
        let calls: Vec<_> = users.iter().map(|user| Call::on_cart(user, Nothing {})).collect();
        self.run(script!("peek", ONLY_READS, [Key::Cart, Key::Dirty]), Nothing {}, &calls).await.into_iter().collect()
    }

    /// A full Redis refuses this, unless it is to go past its limit.
    pub async fn rebuild(
        &self,
        lease: &RecoveryLease,
        carts: &[(&UserId, Rebuild)],
        even_when_full: bool,
    ) -> Result<Vec<Rebuilt>, Unavailable> {
        let script = match even_when_full {
            true => script!("rebuild", EVEN_WHEN_FULL, [Key::Cart, Key::Dirty]),
            false => script!("rebuild", WRITES, [Key::Cart, Key::Dirty]),
        };
        let calls: Vec<_> = carts.iter().map(|(user, rebuild)| Call::on_cart(user, rebuild)).collect();
        self.run(script, json!({"lease": lease.lease}), &calls).await.into_iter().collect()
    }
}
