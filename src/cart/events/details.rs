//! The difference between two states of a cart, as an event tells it.

use serde::Serialize;
use utoipa::ToSchema;

use crate::cart::{Attributes, Cart, CheckoutId, Line, LineId, ListName, Metadata, OrderId, ProductId};

#[derive(Default, Serialize, ToSchema)]
#[schema(as = EventDetails)]
pub struct Details<'a> {
    /// The lines that went come first.
    pub changes: Vec<LineChange<'a>>,
    /// The keys of the cart's metadata that were set, changed or removed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub metadata_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub checkout_id: Option<&'a CheckoutId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub order_id: Option<&'a OrderId>,
}

/// A line's quantity before and after. A move or a new name is one change to 0 and one from 0.
#[derive(Serialize, ToSchema)]
pub struct LineChange<'a> {
    line_id: LineId,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    parent_line_id: Option<LineId>,
    product_id: &'a ProductId,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    attributes: Option<&'a Attributes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    list: Option<&'a ListName>,
    #[schema(example = 2)]
    from: u32,
    #[schema(example = 0)]
    to: u32,
    /// The keys of the line's metadata that were set, changed or removed. A line that goes has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    metadata_keys: Vec<String>,
}

type LineAndList<'a> = (Option<&'a ListName>, &'a Line);

impl<'a> Details<'a> {
    pub fn between(before: &'a Cart, after: &'a Cart) -> Self {
        let changes = if before.lists == after.lists {
            // Their lines need not even be read.
            let unlisted = |cart: &'a Cart| cart.lines.iter().map(|line| (None, line));
            changes(unlisted(before), unlisted(after))
        } else {
            changes(before.all_lines(), after.all_lines())
        };
        Self { changes, metadata_keys: before.metadata.keys_that_differ(&after.metadata), ..Self::default() }
    }

    pub fn changes_nothing(&self) -> bool {
        self.changes.is_empty() && self.metadata_keys.is_empty()
    }
}

/// Both are in the order of their line ids.
fn changes<'a>(
    before: impl Iterator<Item = LineAndList<'a>>,
    after: impl Iterator<Item = LineAndList<'a>>,
) -> Vec<LineChange<'a>> {
    let mut gone = Vec::new();
    let mut others = Vec::new();
    let mut before = before.peekable();
    for new @ (_, line) in after {
        while let Some(old) = before.next_if(|&old| old.1.id() <= line.id() && !is_same_line(old, new)) {
            gone.push(LineChange::new(old, old.1.quantity, 0));
        }
        let old = before.next_if(|&(_, old)| old.id() == line.id()).map(|(_, old)| old);
        if old != Some(line) {
            let metadata_keys = line.metadata.keys_that_differ(old.map_or(&Metadata::default(), |old| &old.metadata));
            let from = old.map_or(0, |old| old.quantity);
            others.push(LineChange { metadata_keys, ..LineChange::new(new, from, line.quantity) });
        }
    }
    gone.extend(before.map(|old| LineChange::new(old, old.1.quantity, 0)));
    others.splice(..0, gone);
    others
}

fn is_same_line((old_list, old): LineAndList, (new_list, new): LineAndList) -> bool {
    (old.id(), old_list, old.parent_id()) == (new.id(), new_list, new.parent_id())
        && (&old.product_id, &old.attributes) == (&new.product_id, &new.attributes)
}

impl<'a> LineChange<'a> {
    fn new((list, line): LineAndList<'a>, from: u32, to: u32) -> Self {
        Self {
            line_id: line.id(),
            parent_line_id: line.parent_id(),
            product_id: &line.product_id,
            attributes: line.attributes.as_ref(),
            list,
            from,
            to,
            metadata_keys: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde_json::json;

    use super::*;
    use crate::cart::examples::{cart, changed, metadata, move_to, random_history};

    #[test]
    fn adding_up_the_changes_gives_the_cart() {
        let key = |change: &LineChange| {
            json!([change.line_id, change.parent_line_id, change.product_id, change.attributes, change.list])
                .to_string()
        };
        let mut sums = HashMap::new();
        for pair in random_history(10, 3000).windows(2) {
            for change in Details::between(&pair[0], &pair[1]).changes {
                assert!(change.from != change.to || !change.metadata_keys.is_empty());
                assert_eq!(sums.insert(key(&change), change.to).unwrap_or(0), change.from);
            }
            sums.retain(|_, quantity| *quantity > 0);
            let lines = pair[1].all_lines().map(|line| (key(&LineChange::new(line, 0, 0)), line.1.quantity));
            assert_eq!(sums, lines.collect());
        }
    }

    #[test]
    fn a_move_is_a_change_to_0_and_one_from_0() {
        let before = cart("a=2 b=1");
        let after = changed(&before, [move_to(&before, "a", Some("saved"), None)]).unwrap();
        let expected = json!({"changes": [
            {"line_id": "l1", "product_id": "a", "from": 2, "to": 0},
            {"line_id": "l1", "product_id": "a", "list": "saved", "from": 0, "to": 2},
        ]});
        assert_eq!(json!(Details::between(&before, &after)), expected);
    }

    #[test]
    fn of_metadata_only_the_keys_that_changed_are_named() {
        let before = Cart { metadata: metadata(r#"{"same":1,"changed":1,"gone":1}"#), ..cart("a=2") };
        let mut after = Cart { metadata: metadata(r#"{"same":1,"changed":2,"added":1}"#), ..before.clone() };
        after.lines[0].metadata = metadata(r#"{"note":"secret"}"#);
        let expected = json!({
            "changes": [{"line_id": "l1", "product_id": "a", "from": 2, "to": 2, "metadata_keys": ["note"]}],
            "metadata_keys": ["added", "changed", "gone"],
        });
        assert_eq!(json!(Details::between(&before, &after)), expected);
    }
}
