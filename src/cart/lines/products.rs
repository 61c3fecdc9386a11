//! Renames and removes products.

use std::collections::HashSet;

use super::Lines;
use crate::cart::{BeingPaid, LineName, Refusal, Replacements};

impl Lines<'_> {
    /// No shopper is there to be refused, so twins add up as far as the quantity limit, as in a merge.
    pub fn replace_products(&mut self, replacements: &Replacements, being_paid: &BeingPaid) -> Result<(), Refusal> {
        let quantities_before: Vec<_> = self.lines.iter().map(|line| line.quantity).collect();
        let limit = std::mem::replace(&mut self.max_quantity, u32::MAX);
        let staying = self.places_of(being_paid);
        for place in (0..self.lines.len()).filter(|place| !staying.contains(place)) {
            self.replace_product(place, replacements)?;
        }
        self.max_quantity = limit;
        for (line, before) in self.lines.iter_mut().zip(quantities_before) {
            line.quantity = line.quantity.min(limit.max(before));
        }
        Ok(())
    }

    /// The lines that completing those checkouts would take.
    fn places_of(&self, being_paid: &BeingPaid) -> HashSet<usize> {
        let mut places = HashSet::new();
        for checkout in &being_paid.checkouts {
            places.extend(checkout.iter().filter_map(|line| self.find_bought(line, checkout)));
        }
        places
    }

    fn replace_product(&mut self, place: usize, replacements: &Replacements) -> Result<(), Refusal> {
        let line = &self.lines[place];
        match replacements.of(&line.product_id).filter(|_| line.quantity > 0) {
            Some(Some(new)) => {
                let name = LineName { product_id: new.clone(), attributes: line.attributes.clone() };
                let place = self.resettle(place, name, &self.home(place), None, 0)?;
                self.check_metadata(place, None)?;
            }
            Some(None) => self.set_quantity(place, 0),
            None => {}
        }
        Ok(())
    }
}
