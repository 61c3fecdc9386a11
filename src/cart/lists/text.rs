//! The text of a user's lists, as Redis and the journal hold it.
//!
//! It is a series of records: a digest of the rest, the number of lines on each list as JSON, and then the lines, list
//! by list. A line's fields are the µs since the line before it on its list, the quantity, the product id, the µs since
//! its parent, the attributes and the metadata. Empty fields at the end are left out.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::ListedLine;
use crate::cart::{Attributes, Line, LineId, LineName, ListName, Metadata, ProductId, Timestamp};

// Neither an id nor JSON can hold these.
const NEXT_RECORD: char = '\u{1e}';
const NEXT_FIELD: char = '\u{1f}';

pub struct Text {
    text: String,
    pub digest: u64,
    pub counts: BTreeMap<ListName, usize>,
}

impl Text {
    /// `lines` are in the order of their ids.
    pub fn of(lines: &[ListedLine]) -> Self {
        let mut lists: BTreeMap<&ListName, Vec<&Line>> = BTreeMap::new();
        for ListedLine { list, line } in lines {
            lists.entry(list).or_default().push(line);
        }
        let counts: BTreeMap<_, _> = lists.iter().map(|(&list, lines)| (list.clone(), lines.len())).collect();
        let mut records = serde_json::to_string(&counts).expect("plain data");
        for lines in lists.values() {
            let mut previous = 0;
            for line in lines {
                write_line(&mut records, line, previous);
                previous = line.added_at.micros();
            }
        }
        let digest = digest(&records);
        Self { text: format!("{digest:x}{NEXT_RECORD}{records}"), digest, counts }
    }

    /// The digest vouches for the lines, so they can wait to be read.
    pub fn checked(text: String) -> Option<Self> {
        let (claimed, records) = text.split_once(NEXT_RECORD)?;
        let digest = u64::from_str_radix(claimed, 16).ok().filter(|&claimed| claimed == digest(records))?;
        let counts: BTreeMap<String, usize> = serde_json::from_str(records.split_once(NEXT_RECORD)?.0).ok()?;
        let counts = counts.into_iter().map(|(list, count)| (ListName::stored(list), count)).collect();
        Some(Self { text, digest, counts })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn line_count(&self) -> usize {
        self.counts.values().sum()
    }

    /// In the order of their ids.
    pub fn lines(&self) -> Vec<ListedLine> {
        let mut records = self.text.split(NEXT_RECORD).skip(2);
        let mut lines = Vec::with_capacity(self.line_count());
        for (list, &count) in &self.counts {
            let mut previous = 0;
            for record in records.by_ref().take(count) {
                let line = read_line(record, previous).expect("the digest matches, so `write_line` wrote it");
                previous = line.added_at.micros();
                lines.push(ListedLine { list: list.clone(), line });
            }
        }
        lines.sort_by_key(|listed| listed.line.id());
        lines
    }
}

/// Never 0, which stands for no lists.
fn digest(records: &str) -> u64 {
    xxh3_64(records.as_bytes()).max(1)
}

fn write_line(records: &mut String, line: &Line, previous: u64) {
    let micros = line.added_at.micros();
    let [mut since_previous, mut quantity, mut since_parent] = [itoa::Buffer::new(); 3];
    let fields = [
        since_previous.format(micros - previous),
        quantity.format(line.quantity),
        line.product_id.as_ref(),
        line.parent_id().map_or("", |parent| since_parent.format(micros.wrapping_sub(parent.added_at().micros()))),
        line.attributes.as_ref().map_or("", Attributes::as_json),
        line.metadata.as_json().unwrap_or_default(),
    ];
    let used = fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1);
    for (position, field) in fields[..used].iter().enumerate() {
        records.push(if position == 0 { NEXT_RECORD } else { NEXT_FIELD });
        records.push_str(field);
    }
}

fn read_line(record: &str, previous: u64) -> Option<Line> {
    let mut fields = record.split(NEXT_FIELD);
    let mut next = || fields.next().filter(|field| !field.is_empty());
    let micros = previous + next()?.parse::<u64>().ok()?;
    let quantity = next()?.parse().ok()?;
    let product_id = ProductId::stored(next()?);
    let since_parent = next().map(str::parse).transpose().ok()?;
    let attributes = next().map(|json| Attributes::stored(json.to_owned())).transpose().ok()?;
    let metadata = Metadata::stored(next().map(str::to_owned)).ok()?;

    let parent = since_parent.map(|since| LineId::of(Timestamp::from_micros(micros.wrapping_sub(since))));
    let name = LineName { product_id, attributes };
    Some(Line::new(name, quantity, Timestamp::from_micros(micros), metadata).under(parent))
}
