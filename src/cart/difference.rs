//! What it takes to turn one version of a cart's lines into another.

use super::Line;

/// Of the lines in a cart, or of its `ListedLine`s.
#[derive(Debug)]
pub struct Difference<'a, L = Line> {
    /// New, or changed in any way.
    pub written: Vec<&'a L>,
    /// Gone.
    pub removed: Vec<&'a L>,
    /// Lines whose product, attributes or parent changed, as they were before.
    pub renamed: Vec<&'a L>,
}

impl<'a, L: AsRef<Line> + PartialEq> Difference<'a, L> {
    /// Both are in the order of their line ids.
    pub fn between(before: &'a [L], after: &'a [L]) -> Self {
        let mut difference = Self { written: Vec::new(), removed: Vec::new(), renamed: Vec::new() };
        let mut before = before.iter().peekable();
        for new in after {
            let line = new.as_ref();
            while let Some(gone) = before.next_if(|old| old.as_ref().id() < line.id()) {
                difference.removed.push(gone);
            }
            let old = before.next_if(|old| old.as_ref().id() == line.id());
            if old != Some(new) {
                let is_renamed = |old: &Line| !line.has_name(&old.name()) || line.parent_id() != old.parent_id();
                difference.written.push(new);
                difference.renamed.extend(old.filter(|old| is_renamed(old.as_ref())));
            }
        }
        difference.removed.extend(before);
        difference
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty() && self.removed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::cart::examples::random_history;

    #[test]
    fn applying_the_difference_gives_the_later_lines_and_touches_no_others() {
        let history = random_history(1, 500);
        for (before, after) in history.iter().zip(&history[3..]) {
            let mut rows: BTreeMap<_, _> = before.lines.iter().map(|line| (line.id(), line)).collect();
            let difference = Difference::between(&before.lines, &after.lines);
            for line in difference.removed {
                assert!(rows.remove(&line.id()).is_some());
            }
            for line in difference.written {
                assert_ne!(rows.insert(line.id(), line), Some(line));
            }
            assert!(rows.into_values().eq(&after.lines));
        }
    }
}
