//! Reads one row of the old table. A file's quantities and dates are read in the same way.

use std::str::FromStr;
use std::time::Duration;

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::cart::{Attributes, InvalidId, LineName, ListName, Metadata, Timestamp, UserId};
use crate::store::OldRow;

/// A date may be ahead of the clock by a time zone. Any further, and it is not what it seems: milliseconds, say.
const MAX_AHEAD: Duration = Duration::from_secs(86_400);
/// A complaint quotes no more of a value than this.
const QUOTED_CHARS: usize = 200;

pub struct Row {
    pub name: LineName,
    pub quantity: u32,
    pub metadata: Metadata,
    pub added_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub list: Option<ListName>,
    /// For an add-on: its parent's place in the draft.
    pub parent: Option<usize>,
}

impl Row {
    /// An error names the column and its rule.
    pub fn parse(row: &OldRow, now: Timestamp) -> Result<Self, String> {
        Ok(Self {
            name: LineName { product_id: id("product id", &row.product_id)?, attributes: attributes(&row.attributes)? },
            quantity: quantity(&row.quantity)?,
            metadata: metadata("metadata", &row.metadata)?,
            added_at: date("added_at", &row.added_at, now)?,
            updated_at: date("updated_at", &row.updated_at, now)?,
            list: None,
            parent: None,
        })
    }
}

pub fn user_of(row: &OldRow) -> Result<UserId, String> {
    id("user id", &row.user_id)
}

pub fn cart_metadata(row: &OldRow) -> Result<Metadata, String> {
    metadata("cart_metadata", &row.cart_metadata)
}

/// Enough of the row to find it, and what is wrong with it.
pub fn complaint(row: &OldRow, rule: &str) -> String {
    let [user, product, quantity] = [&row.user_id, &row.product_id, &row.quantity].map(|value| match value {
        Some(bytes) => shorten(&String::from_utf8_lossy(bytes)),
        None => "NULL".to_owned(),
    });
    format!("bad row: user {user:?}, product {product:?}, quantity {quantity:?}: {rule}")
}

pub fn shorten(text: &str) -> String {
    text.chars().take(QUOTED_CHARS).collect()
}

fn id<Id: FromStr<Err = InvalidId>>(column: &str, value: &Option<Vec<u8>>) -> Result<Id, String> {
    let bytes = value.as_deref().ok_or_else(|| format!("{column}: must not be NULL"))?;
    let text = str::from_utf8(bytes).map_err(|_| format!("{column}: must be UTF-8; select HEX() of a binary id"))?;
    text.parse().map_err(|rule| format!("{column}: {rule}"))
}

fn quantity(value: &Option<Vec<u8>>) -> Result<u32, String> {
    if value.is_none() {
        return Err("quantity: must not be NULL".into());
    }
    parse_quantity(text("quantity", value)?.unwrap_or_default())
}

/// DECIMAL and FLOAT columns spell 2 as 2.00.
pub fn parse_quantity(text: &str) -> Result<u32, String> {
    match text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0) {
        Some(number) if number.fract() == 0.0 => Ok(number as u32),
        Some(_) => Err("quantity: must be a whole number; count goods that are sold by weight or length in a \
            smaller unit, such as grams: ROUND(quantity * 1000)"
            .into()),
        None => Err("quantity: must be a whole number, 0 or more".into()),
    }
}

fn attributes(value: &Option<Vec<u8>>) -> Result<Option<Attributes>, String> {
    let Some(text) = text("attributes", value)? else { return Ok(None) };
    let mut json = serde_json::Deserializer::from_str(text);
    let attributes = Attributes::deserialize_optional(&mut json).and_then(|attributes| json.end().map(|()| attributes));
    attributes.map_err(|error| bad_json("attributes", &error))
}

fn metadata(column: &str, value: &Option<Vec<u8>>) -> Result<Metadata, String> {
    let Some(text) = text(column, value)? else { return Ok(Metadata::default()) };
    serde_json::from_str(text).map_err(|error| bad_json(column, &error))
}

fn bad_json(column: &str, error: &serde_json::Error) -> String {
    let cause = shorten(&error.to_string());
    if error.is_data() { format!("{column}: {cause}") } else { format!("{column}: must be JSON: {cause}") }
}

fn date(column: &str, value: &Option<Vec<u8>>, now: Timestamp) -> Result<Option<Timestamp>, String> {
    parse_date(column, text(column, value)?.unwrap_or_default(), now)
}

/// An empty text, MySQL's zero date and 0 are no date.
pub fn parse_date(column: &str, text: &str, now: Timestamp) -> Result<Option<Timestamp>, String> {
    if text.is_empty() || text.starts_with("0000-00-00") {
        return Ok(None);
    }
    let rule =
        || format!("{column}: must be a time such as 2024-01-31T13:00:00Z, or Unix seconds, from 1970 until now");
    let micros = since_1970(text).ok_or_else(rule)?.as_micros();
    if micros > u128::from(now.micros()) + MAX_AHEAD.as_micros() {
        return Err(rule());
    }
    Ok((micros > 0).then(|| Timestamp::from_micros(micros as u64)))
}

fn since_1970(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse::<f64>() {
        // Rounded, because a float holds today's µs only nearly.
        return (seconds >= 0.0).then(|| Duration::from_micros((seconds * 1e6).round() as u64));
    }
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let time = pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(local).ok()?;
    time.as_duration().try_into().ok()
}

/// `None` for NULL, and for an empty string.
fn text<'a>(column: &str, value: &'a Option<Vec<u8>>) -> Result<Option<&'a str>, String> {
    let text = str::from_utf8(value.as_deref().unwrap_or_default()).map_err(|_| format!("{column}: must be UTF-8"))?;
    Ok(Some(text.trim()).filter(|text| !text.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_micros(1_800_000_000_000_000);

    fn micros(text: &str) -> Result<Option<u64>, String> {
        Ok(date("added_at", &Some(text.into()), NOW)?.map(Timestamp::micros))
    }

    #[test]
    fn a_date_has_several_spellings() {
        for midnight in [
            "2023-05-01",
            "2023-05-01 00:00:00",
            "2023-05-01T00:00:00Z",
            "1682899200",
            "1682899200.000",
            "2023-05-01T02:00:00+02:00",
        ] {
            assert_eq!(micros(midnight), Ok(Some(1_682_899_200_000_000)), "{midnight}");
        }
        for exact in ["2023-05-01 00:00:00.000123", "1682899200.000123"] {
            assert_eq!(micros(exact), Ok(Some(1_682_899_200_000_123)), "{exact}");
        }
        for none in ["", "0", "0000-00-00 00:00:00"] {
            assert_eq!(micros(none), Ok(None), "{none}");
        }
        for bad in ["yesterday", "-1", "NaN", "1969-12-31", "1682899200000", "2023-02-30"] {
            assert!(micros(bad).is_err(), "{bad}");
        }
    }
}
