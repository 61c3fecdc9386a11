//! What layouts 1 and 2 left in Redis and in the journal. Only a recovery and a trim meet it.

use serde::Deserialize;

use super::Head;
use crate::cart::{Cart, Decision, Stamp};
use crate::fence::Generation;

/// Layout 2 deleted the rows of erased carts without a tombstone. Its seal says which marks are from before that.
/// Layout 1 had no seal.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct EarlierSeal {
    pub shop_id: String,
    void_before: f64,
    revision: u64,
}

impl EarlierSeal {
    /// Whether a cart that changed at this time was stored long ago, and may have been erased since.
    pub fn voids(&self, changed_at: f64, format_2_swept: u64) -> bool {
        self.revision < format_2_swept || changed_at < self.void_before
    }
}

/// | Layout 1 | `<replication id> <token> <base> <stamp>` |
/// |---|---|
/// | Layout 2 | `<generation>:<token>:<base>:<stamp in hex>` |
pub fn parse_head(text: &str) -> Option<Head> {
    let stamp: Stamp = match (text.split(' ').nth(3), text.split(':').nth(3)) {
        (Some(decimal), _) => decimal.parse().ok()?,
        (_, hex) => u64::from_str_radix(hex?, 16).ok()?,
    };
    (stamp < 1 << 53).then(|| Head::new(Generation::none(), stamp))
}

/// In layout 2 an erased cart kept a version until its row was deleted.
pub fn upgrade(cart: &mut Cart) {
    if let Some(Decision::Erase { stamp } | Decision::Purge { stamp }) = cart.markers.decision.as_deref()
        && *stamp == cart.stamp
    {
        cart.version = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heads_of_both_layouts_are_read() {
        let stamp = |text| parse_head(text).and_then(|head| head.stamp);
        assert_eq!(stamp("0000000000e1 ff0000000000000a 0000000000000012 1767358809000000"), Some(1767358809000000));
        assert_eq!(stamp("0123456789ab-01234567:00000000000a:12:ff"), Some(255));
        assert_eq!(stamp("0123456789ab-01234567:00000000000a"), None);
    }
}
