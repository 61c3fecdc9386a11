//! What it takes to turn one version of a cart's lines into another.

use super::Line;

#[derive(Debug, Default)]
pub struct Difference<'a> {
    /// New, or changed in any way.
    pub written: Vec<&'a Line>,
    /// Gone.
    pub removed: Vec<&'a Line>,
    /// Lines whose product or attributes were edited, as they were before.
    pub renamed: Vec<&'a Line>,
}

impl<'a> Difference<'a> {
    /// Both are in the order of their line ids.
    pub fn between(before: &'a [Line], after: &'a [Line]) -> Self {
        let mut difference = Self::default();
        let mut before = before.iter().peekable();
        for line in after {
            while let Some(gone) = before.next_if(|old| old.line_id < line.line_id) {
                difference.removed.push(gone);
            }
            let old = before.next_if(|old| old.line_id == line.line_id);
            if old != Some(line) {
                difference.written.push(line);
                difference.renamed.extend(old.filter(|old| !line.has_name(&old.name())));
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
            let mut rows: BTreeMap<_, _> = before.lines.iter().map(|line| (line.line_id, line)).collect();
            let difference = Difference::between(&before.lines, &after.lines);
            for line in difference.removed {
                assert!(rows.remove(&line.line_id).is_some());
            }
            for line in difference.written {
                assert_ne!(rows.insert(line.line_id, line), Some(line));
            }
            assert!(rows.into_values().eq(&after.lines));
        }
    }
}
