//! Splitting work by its size.

/// Splits items into runs. Each ends with the item that brings its size to `full`.
pub fn runs_of<T>(mut items: &[T], full: usize, size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut filled = 0;
        let fills_it = |item| {
            filled += size(item);
            filled >= full
        };
        let length = items.iter().position(fills_it).map_or(items.len(), |last| last + 1);
        items.split_off(..length).filter(|run| !run.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_with_the_item_that_fills_it() {
        let runs: Vec<_> = runs_of(&[1, 2, 9, 9, 1], 5, |&size| size).collect();
        assert_eq!(runs, [&[1, 2, 9][..], &[9], &[1]]);
    }
}
