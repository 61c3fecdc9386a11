//! The rules for quantities and lines.

use std::collections::BTreeMap;

use super::{Change, Limits, Line, Op, Refusal, Timestamp, Version};

/// What the changes so far have made of a line that they name.
struct Named<'a> {
    change: &'a Change,
    quantity: u32,
    added_at: Timestamp,
}

/// The lines after `changes`. With `replace`, only those that a change names are left.
///
/// Each new line takes a tick from `next_version` on as its time, so those times are unique and in order.
pub fn changed(
    lines: &[Line],
    changes: &[Change],
    replace: bool,
    limits: Limits,
    next_version: Version,
) -> Result<Vec<Line>, Refusal> {
    let absent = |change| Named { change, quantity: 0, added_at: Timestamp::from_micros(0) };
    let mut named: BTreeMap<_, _> = changes.iter().map(|change| (change.name(), absent(change))).collect();
    let mut after = Vec::with_capacity(if replace { named.len() } else { lines.len() });
    for line in lines {
        match named.get_mut(&line.name()) {
            Some(named) => (named.quantity, named.added_at) = (line.quantity, line.added_at),
            None if replace => {}
            None => after.push(line.clone()),
        }
    }

    let mut tick = next_version;
    for (index, change) in changes.iter().enumerate() {
        let line = named.get_mut(&change.name()).expect("every change is named");
        let quantity = quantity_after(change, index, line.quantity, limits.max_quantity)?;
        if line.quantity == 0 && quantity > 0 {
            (line.added_at, tick) = (Timestamp::from_micros(tick), tick + 1);
        }
        line.quantity = quantity;
    }

    after.extend(named.into_values().filter(|line| line.quantity > 0).map(|Named { change, quantity, added_at }| {
        Line { product_id: change.product_id.clone(), quantity, added_at, attributes: change.attributes.clone() }
    }));
    // A stable sort is quick on what is nearly in order.
    after.sort_by_key(|line| line.added_at);
    Ok(after)
}

/// A limit refuses only growth, so that lowering it never stops a cart from shrinking.
fn quantity_after(change: &Change, index: usize, before: u32, limit: u32) -> Result<u32, Refusal> {
    let (amount, sum) = (change.quantity, before.saturating_add(change.quantity));
    Ok(match change.op {
        Op::Set if amount > limit.max(before) => return Err(Refusal::QuantityTooLarge { change: index, limit }),
        Op::Add if amount > limit => return Err(Refusal::QuantityTooLarge { change: index, limit }),
        Op::Add if sum > limit => return Err(Refusal::QuantityLimit { change: index, limit }),
        Op::Add => sum,
        Op::Subtract => before.saturating_sub(amount),
        Op::Sum => sum.min(limit).max(before).max(amount),
        Op::Max => before.max(amount),
        Op::Keep if before > 0 => before,
        Op::Set | Op::Keep | Op::Overwrite => amount,
    })
}

/// What it takes to turn one version of a cart's lines into another.
pub struct Difference<'a, Old> {
    pub written: Vec<&'a Line>,
    pub removed: Vec<&'a Old>,
}

impl<'a, Old> Difference<'a, Old> {
    /// Both are in order. A line is known by when it was added, which `key` gives along with its quantity.
    pub fn between(before: &'a [Old], after: &'a [Line], key: impl Fn(&Old) -> (Timestamp, u32)) -> Self {
        let (mut written, mut removed) = (Vec::new(), Vec::new());
        let mut before = before.iter().peekable();
        for line in after {
            removed.extend(std::iter::from_fn(|| before.next_if(|old| key(old).0 < line.added_at)));
            if before.next_if(|old| key(old).0 == line.added_at).is_none_or(|old| key(old).1 != line.quantity) {
                written.push(line);
            }
        }
        removed.extend(before);
        Self { written, removed }
    }
}
