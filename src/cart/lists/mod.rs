//! A user's lists: saved for later, a wishlist, a weekly order.
//!
//! Most writes leave the lists alone, and should not pay for their size. So every state of a cart shares them, they
//! travel as one text that is made once, and their lines are read from it only when someone asks.

mod text;

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Serialize, Serializer};

use self::text::Text;
use super::{Line, ListName};

#[derive(Clone, Debug, PartialEq)]
pub struct ListedLine {
    pub list: ListName,
    pub line: Line,
}

impl AsRef<Line> for ListedLine {
    fn as_ref(&self) -> &Line {
        &self.line
    }
}

/// As JSON, the number of lines on each list.
#[derive(Clone, Default)]
pub struct Lists(Option<Arc<Shared>>);

struct Shared {
    text: Text,
    lines: OnceLock<Vec<ListedLine>>,
}

impl Lists {
    pub fn new(mut lines: Vec<ListedLine>) -> Self {
        if lines.is_empty() {
            return Self(None);
        }
        lines.sort_by_key(|listed| listed.line.id());
        Self(Some(Arc::new(Shared { text: Text::of(&lines), lines: lines.into() })))
    }

    /// `None` if it is not what `as_text` gave.
    pub fn from_text(text: String) -> Option<Self> {
        Some(Self(Some(Arc::new(Shared { text: Text::checked(text)?, lines: OnceLock::new() }))))
    }

    /// It has no line break. `None` if there are no lists.
    pub fn as_text(&self) -> Option<&str> {
        self.text().map(Text::as_str)
    }

    /// Tells these lists from any others. 0 if there are none.
    pub fn digest(&self) -> u64 {
        self.text().map_or(0, |text| text.digest)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn line_count(&self) -> usize {
        self.text().map_or(0, Text::line_count)
    }

    /// More than the bytes of their names, product ids, attributes and metadata.
    pub fn text_bytes(&self) -> usize {
        self.as_text().map_or(0, str::len)
    }

    /// Roughly how many bytes their lines take in memory, once they have been read.
    pub fn bytes(&self) -> usize {
        self.text_bytes() + self.line_count() * size_of::<Line>()
    }

    /// Of all lists, in the order of their ids.
    pub fn lines(&self) -> &[ListedLine] {
        self.0.as_ref().map_or(&[], |shared| shared.lines.get_or_init(|| shared.text.lines()))
    }

    pub fn lines_of(&self, list: &ListName) -> impl Iterator<Item = &Line> {
        self.lines().iter().filter(move |listed| listed.list == *list).map(|listed| &listed.line)
    }

    /// The listed lines together with those in the cart, in the order of their ids, each with its list.
    pub fn among<'a>(&'a self, in_cart: &'a [Line]) -> impl Iterator<Item = (Option<&'a ListName>, &'a Line)> {
        let mut listed = self.lines().iter().peekable();
        let mut in_cart = in_cart.iter().peekable();
        std::iter::from_fn(move || {
            let comes_first = |listed: &&ListedLine| in_cart.peek().is_none_or(|line| listed.line.id() < line.id());
            match listed.next_if(comes_first) {
                Some(ListedLine { list, line }) => Some((Some(list), line)),
                None => Some((None, in_cart.next()?)),
            }
        })
    }

    pub fn without(&self, list: &ListName) -> Self {
        self.with_lines(self.lines().iter().filter(|listed| listed.list != *list).cloned().collect())
    }

    /// Still shared, if those are the lines that they have.
    pub(super) fn with_lines(&self, lines: Vec<ListedLine>) -> Self {
        if self.lines() == lines { self.clone() } else { Self::new(lines) }
    }

    fn text(&self) -> Option<&Text> {
        self.0.as_ref().map(|shared| &shared.text)
    }
}

impl PartialEq for Lists {
    fn eq(&self, other: &Self) -> bool {
        let are_shared = matches!((&self.0, &other.0), (Some(ours), Some(theirs)) if Arc::ptr_eq(ours, theirs));
        are_shared || self.as_text() == other.as_text()
    }
}

impl fmt::Debug for Lists {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().fmt(f)
    }
}

impl Serialize for Lists {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_map(self.text().into_iter().flat_map(|text| &text.counts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{add, cart, changed, random_history};
    use crate::cart::{Cart, Change, LineRef, Op};

    #[test]
    fn lists_read_back_from_their_text() {
        let history = random_history(8, 1000);
        let with_lists: Vec<_> = history.iter().filter_map(|cart| Some((cart, cart.lists.as_text()?))).collect();
        assert!(with_lists.len() > 300);
        for (cart, text) in with_lists {
            assert!(!text.contains('\n'));
            assert_eq!(Lists::from_text(text.into()).unwrap().lines(), cart.lists.lines());
        }
    }

    #[test]
    fn a_damaged_text_is_found_out_before_its_lines_are_read() {
        let lists = cart("saved:teapot=2").lists;
        let text = lists.as_text().unwrap();
        for damaged in [&text.replace("teapot", "teacup"), &text[..text.len() - 1], "", "é"] {
            assert!(Lists::from_text(damaged.into()).is_none(), "{damaged}");
        }
    }

    #[test]
    fn a_click_in_the_cart_neither_reads_nor_copies_the_lists() {
        let parsed = cart("a=1 saved:b=1 saved:c=1 wishes:b=1");
        let before = Cart { lists: Lists::from_text(parsed.lists.as_text().unwrap().into()).unwrap(), ..parsed };
        let by_id = Change::new(LineRef::Id(before.lines[0].id()), Op::Set(2));

        let after = changed(&before, [add("b", 1), by_id]).unwrap();

        assert!(String::from_utf8(after.to_json()).unwrap().ends_with(r#""lists":{"saved":2,"wishes":1}}"#));
        let shared = after.lists.0.unwrap();
        assert!(Arc::ptr_eq(&shared, &before.lists.0.unwrap()));
        assert!(shared.lines.get().is_none());
    }
}
