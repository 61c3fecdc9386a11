//! A change of the catalogue: products that get another id, or go away.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cart, Line, ProductId};

/// For each old product its new id, or `None` to remove it. No new id is also an old one, so a repeat changes nothing.
#[derive(Clone, Debug)]
pub struct Replacements(Arc<BTreeMap<ProductId, Option<ProductId>>>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0} is both an old and a new id, so a repeat would change its lines again; send a request for each step")]
pub struct Chained(ProductId);

impl Replacements {
    pub fn new(replacements: BTreeMap<ProductId, Option<ProductId>>) -> Result<Self, Chained> {
        match replacements.values().flatten().find(|new| replacements.contains_key(*new)) {
            Some(chained) => Err(Chained(chained.clone())),
            None => Ok(Self(Arc::new(replacements))),
        }
    }

    pub fn old_products(&self) -> impl Iterator<Item = &ProductId> {
        self.0.keys()
    }

    /// How many of the cart's lines, listed ones too, have an old product.
    pub fn old_lines_in(&self, cart: &Cart) -> usize {
        cart.all_lines().filter(|(_, line)| self.0.contains_key(&line.product_id)).count()
    }

    pub(super) fn of(&self, product: &ProductId) -> Option<&Option<ProductId>> {
        self.0.get(product)
    }
}

/// The lines of a cart's checkouts that someone may be paying for.
#[derive(Clone, Debug, Default)]
pub struct BeingPaid {
    /// It is true only of a cart that has counted this many decisions.
    pub decisions: u64,
    pub checkouts: Vec<Vec<Line>>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{apply, cart, id_of, order, spell_cart};
    use crate::cart::{Command, Effect};

    /// As in `old>new gone>`.
    fn replacements(spelled: &str) -> Result<Replacements, Chained> {
        let pairs = spelled.split_whitespace().map(|pair| pair.split_once('>').unwrap());
        Replacements::new(pairs.map(|(old, new)| (ProductId::stored(old), new.parse().ok())).collect())
    }

    fn command(spelled: &str, paid: &str) -> Command {
        let being_paid = BeingPaid { decisions: 0, checkouts: vec![cart(paid).lines] };
        Command::ReplaceProducts { replacements: replacements(spelled).unwrap(), being_paid }
    }

    fn replaced(before: &Cart, spelled: &str, paid: &str) -> Cart {
        apply(before, command(spelled, paid)).unwrap().1.unwrap()
    }

    #[test]
    fn chains_and_swaps_are_refused() {
        for chain in ["a>b b>c", "a>b b>a", "a>a", "a>b b>"] {
            assert!(replacements(chain).is_err(), "{chain}");
        }
        assert!(replacements("a>c b>c d>").is_ok());
    }

    #[test]
    fn a_line_keeps_its_id_and_the_cart_its_idle_time() {
        let before = cart("old=1 old/wrap=1 gone=1 gone/wrap=1 saved:old=2");
        let after = replaced(&before, "old>new gone>", "");
        assert_eq!(spell_cart(&after), "new=1 new/wrap=1 saved:new=2");
        assert_eq!(id_of(&after, "new"), id_of(&before, "old"));
        assert_eq!(after.active_at, before.active_at);
        assert!(after.version > before.version);
    }

    #[test]
    fn twins_add_up_as_far_as_the_limit() {
        let before = cart("new=5 new/box=5 old=5 old/wrap=6");
        assert_eq!(spell_cart(&replaced(&before, "old>new wrap>box", "")), "new=9 new/box=9");
    }

    #[test]
    fn lines_that_are_being_paid_for_stay() {
        let before = cart("old=3 old/gone=1 mug=1 mug/gone=1 saved:old=1");
        let after = replaced(&before, "old>new gone>", "old=1 old/gone=1");
        assert_eq!(spell_cart(&after), "old=3 old/gone=1 mug=1 saved:new=1");
        assert_eq!(apply(&cart("old=1"), command("old>new", "old=1")), Ok((Effect::Applied, None)));
    }

    #[test]
    fn of_a_product_change_and_a_checkout_that_race_the_second_declines() {
        let before = cart("old=1");
        let checked_out = apply(&before, order(0, "")).unwrap().1.unwrap();
        assert_eq!(apply(&checked_out, command("old>new", "")), Ok((Effect::Declined, None)));
        assert_eq!(apply(&replaced(&before, "old>new", ""), order(0, "")), Ok((Effect::Declined, None)));
    }
}
