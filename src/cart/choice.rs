//! The lines that a checkout buys, when it does not buy them all.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::line::place_of;
use super::{Line, LineId, LineRef, Refusal};

#[derive(Clone, Debug)]
pub struct ChosenLine {
    pub line: LineRef,
    /// Where a name is looked for: among this line's add-ons.
    pub parent: Option<LineId>,
    /// `None` buys all of the line.
    pub quantity: Option<u32>,
}

impl ChosenLine {
    /// Stored checkouts hold a digest of it, so the first three values are fixed.
    pub(super) fn meaning(&self) -> Value {
        let fixed = [json!(self.line.id()), json!(self.line.name()), json!(self.quantity)];
        fixed.into_iter().chain(self.parent.map(|parent| json!(parent))).collect()
    }
}

/// The chosen lines and their add-ons, in the cart's order. A line that is chosen twice adds up.
pub fn choose(lines: &[Line], chosen: &[ChosenLine]) -> Result<Vec<Line>, Refusal> {
    let places: HashMap<_, usize> = lines.iter().map(|line| (line.name(), line.parent_id())).zip(0..).collect();
    let mut quantities: Vec<Option<u32>> = vec![None; lines.len()];
    let mut needed_parents = Vec::new();
    for (index, ChosenLine { line, parent, quantity }) in chosen.iter().enumerate() {
        let by_id = line.id().and_then(|id| place_of(lines, id));
        let place = by_id.or_else(|| places.get(&(line.name()?.clone(), *parent)).copied());
        let place = place.ok_or(Refusal::LineUnavailable { index, available: 0 })?;
        let available = lines[place].quantity;
        let wanted = quantities[place].get_or_insert(0);
        *wanted = wanted.saturating_add(quantity.unwrap_or(available));
        if *wanted > available {
            return Err(Refusal::LineUnavailable { index, available });
        }
        needed_parents.extend(lines[place].parent_id().map(|parent| (index, parent)));
    }

    let is_chosen = |id| place_of(lines, id).is_some_and(|place| quantities[place].is_some());
    if let Some(&(index, _)) = needed_parents.iter().find(|(_, parent)| !is_chosen(*parent)) {
        return Err(Refusal::AddOnBoughtAlone { index });
    }
    let bought = |(line, quantity): (&Line, &Option<u32>)| match quantity {
        Some(quantity) => Some(line.with_quantity(*quantity)),
        None => line.parent_id().is_some_and(is_chosen).then(|| line.clone()),
    };
    Ok(lines.iter().zip(&quantities).filter_map(bought).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{cart, id_of, name, spell};

    fn bought(paths: &[(&str, Option<u32>)]) -> Result<String, Refusal> {
        let cart = cart("kettle=2 kettle/wrap=2 mug=1 mug/card=1 saved:tea=1");
        let by_id = |&(path, quantity)| ChosenLine { line: LineRef::Id(id_of(&cart, path)), parent: None, quantity };
        Ok(spell(&choose(&cart.lines, &paths.iter().map(by_id).collect::<Vec<_>>())?))
    }

    #[test]
    fn add_ons_come_in_full_unless_they_are_named_with_a_quantity() {
        assert_eq!(bought(&[("kettle", Some(1))]).unwrap(), "kettle=1 wrap=2");
        assert_eq!(bought(&[("kettle/wrap", Some(1)), ("kettle", Some(1))]).unwrap(), "kettle=1 wrap=1");
    }

    #[test]
    fn neither_a_lone_add_on_nor_a_listed_line_can_be_bought() {
        assert_eq!(bought(&[("kettle", None), ("mug/card", None)]), Err(Refusal::AddOnBoughtAlone { index: 1 }));
        assert_eq!(bought(&[("saved:tea", None)]), Err(Refusal::LineUnavailable { index: 0, available: 0 }));
    }

    #[test]
    fn a_line_without_a_parent_means_what_stored_checkouts_were_bound_to() {
        let chosen = ChosenLine { line: LineRef::Name(name("tea")), parent: None, quantity: Some(2) };
        assert_eq!(chosen.meaning(), json!([null, {"product_id": "tea", "attributes": null}, 2]));
    }
}
