//! The events that a cart carries, so that they are exactly as durable as their changes.
//!
//! Every copy of a state has each of its events that the tables lack. It may also have some that they have, so two
//! copies under one head can differ in that. A flush tells them apart by their stamps.

use std::fmt::{self, Write};
use std::sync::Arc;

use super::{Event, from_name};
use crate::cart::Stamp;

/// Neither can occur in compact JSON, an id or an actor.
const BETWEEN_ENTRIES: char = '\t';
const BETWEEN_FIELDS: char = '\x1f';
const MERGED: &str = "merged";
/// Every write sends the whole text to Redis and to the journal. This is some 130 clicks.
const FULL_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub enum Carried<'a> {
    Event(Event<'a>),
    Merge(MergedGuest<'a>),
}

/// Leads an erasure to the events of a guest. No consumer sees it.
#[derive(Debug, PartialEq)]
pub struct MergedGuest<'a> {
    /// Of the cart that absorbed the guest, just after.
    pub stamp: Stamp,
    pub guest: &'a str,
    /// Of the guest's cart while it was frozen.
    pub guest_stamp: Stamp,
}

/// One text, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CarriedEvents(Option<Arc<str>>);

impl CarriedEvents {
    /// `None` if it is not what `text_after` gave.
    pub fn from_text(text: &str) -> Option<Self> {
        text.split(BETWEEN_ENTRIES).all(|entry| Carried::parse(entry).is_some()).then(|| Self(Some(text.into())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn bytes(&self) -> usize {
        self.0.as_deref().map_or(0, str::len)
    }

    /// Those that are later than the stamp. It has no line break, and is empty if there are none.
    pub fn text_after(&self, stamp: Stamp) -> &str {
        let mut rest = self.0.as_deref().unwrap_or_default();
        while stamp_of(rest).is_some_and(|first| first <= stamp) {
            rest = rest.split_once(BETWEEN_ENTRIES).map_or("", |(_, later)| later);
        }
        rest
    }

    pub fn after(&self, stamp: Stamp) -> impl Iterator<Item = Carried<'_>> {
        self.text_after(stamp).split_terminator(BETWEEN_ENTRIES).filter_map(Carried::parse)
    }

    /// Whether the tables have to take those that are later than the stamp before there can be more.
    pub fn is_full_after(&self, stamp: Stamp) -> bool {
        self.bytes() >= FULL_BYTES && self.text_after(stamp).len() >= FULL_BYTES
    }

    /// Those that are later than the stamp, and then the new ones.
    pub(super) fn continued<'a>(&self, stamp: Stamp, new: impl IntoIterator<Item = Carried<'a>>) -> Self {
        let kept = self.text_after(stamp);
        let mut text = String::with_capacity(kept.len() + 192);
        text.push_str(kept);
        for entry in new {
            text.extend((!text.is_empty()).then_some(BETWEEN_ENTRIES));
            write!(text, "{entry}").expect("writing to a string cannot fail");
        }
        Self((!text.is_empty()).then(|| text.into()))
    }
}

fn stamp_of(entry: &str) -> Option<Stamp> {
    entry.split_once(BETWEEN_FIELDS)?.0.parse().ok()
}

impl<'a> Carried<'a> {
    fn parse(entry: &'a str) -> Option<Self> {
        let mut fields = entry.split(BETWEEN_FIELDS);
        let stamp = fields.next()?.parse().ok().filter(|&stamp| stamp < 1 << 53)?;
        let kind = fields.next()?;
        if kind == MERGED {
            return Some(Self::Merge(MergedGuest {
                stamp,
                guest: fields.next()?,
                guest_stamp: fields.next()?.parse().ok()?,
            }));
        }
        let version = match fields.next()? {
            "" => stamp,
            digits => digits.parse().ok()?,
        };
        let cause = from_name(fields.next()?)?;
        let actor = Some(fields.next()?).filter(|actor| !actor.is_empty());
        let details = fields.next().filter(|json| json.starts_with('{') && json.ends_with('}'))?.into();
        Some(Self::Event(Event { stamp, kind: from_name(kind)?, version, cause, actor, details }))
    }
}

impl fmt::Display for Carried<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: &[&dyn fmt::Display] = match self {
            Self::Merge(MergedGuest { stamp, guest, guest_stamp }) => &[stamp, &MERGED, guest, guest_stamp],
            Self::Event(Event { stamp, kind, version, cause, actor, details }) => &[
                stamp,
                kind,
                if version == stamp { &"" } else { version },
                cause,
                actor.as_ref().unwrap_or(&""),
                details,
            ],
        };
        fields[0].fmt(f)?;
        fields[1..].iter().try_for_each(|field| write!(f, "{BETWEEN_FIELDS}{field}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::{EventCause, EventType};

    fn entry<'a>(stamp: Stamp) -> Carried<'a> {
        if stamp.is_multiple_of(3) {
            return Carried::Merge(MergedGuest { stamp, guest: "a guest", guest_stamp: 7 });
        }
        Carried::Event(Event {
            stamp,
            kind: EventType::CartChanged,
            version: stamp.min(2),
            cause: EventCause::Order,
            actor: (stamp > 1).then_some("an app"),
            details: r#"{"changes":[]}"#.into(),
        })
    }

    #[test]
    fn entries_read_back_and_those_that_are_stored_are_shed() {
        let carried = CarriedEvents::default().continued(0, (1..5).map(entry));
        let read = CarriedEvents::from_text(carried.text_after(0)).unwrap();
        assert!(read.after(0).eq((1..5).map(entry)));
        assert!(read.continued(2, [entry(5)]).after(0).eq((3..6).map(entry)));
        assert!(read.continued(4, []).is_empty());
    }

    #[test]
    fn only_unstored_events_fill_a_cart() {
        let carried = CarriedEvents::default().continued(0, (1..1000).map(entry));
        assert!(carried.is_full_after(0));
        assert!(!carried.is_full_after(900));
    }

    #[test]
    fn a_damaged_text_is_found_out() {
        let carried = CarriedEvents::default().continued(0, [entry(1)]);
        let text = carried.text_after(0);
        for damaged in [&text[..text.len() - 1], &text.replace("order", "other"), ""] {
            assert_eq!(CarriedEvents::from_text(damaged), None, "{damaged}");
        }
    }
}
