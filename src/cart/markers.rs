//! What a cart remembers so that a step counts exactly once.
//!
//! Markers live inside the cart, so they are stored with it and lost with it: a marker never outlives the change it
//! stands for, nor the other way round. Redis, the journal and the tables all hold them as the same named texts.

use std::collections::BTreeMap;

use super::recent::Recent;
use super::{Decision, KeyedRequest, Order, PendingMerge, Refusal, Stamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Markers {
    /// The last 100 keyed requests.
    pub keys: Recent<24>,
    /// How many came before those.
    pub forgotten_keys: u64,
    /// The last 100 merges into this cart, each with `+` if it was absorbed and `-` if it was declined.
    pub merges: Recent<17>,
    /// The merge out of this cart that has it frozen.
    pub pending_merge: Option<Box<PendingMerge>>,
    /// How many decisions there have been about its checkouts. At 0 it has never had a checkout.
    /// A product change counts as one, so that a checkout cannot take a line under the name that it just lost.
    pub decisions: u64,
    /// The latest of them, if a flush has to carry it out.
    pub decision: Option<Box<Decision>>,
    /// The stamp that an import gave the cart, or 0. The next write takes it away.
    pub imported: Stamp,
    /// What a later release wrote. It is passed on untouched, so that releases can run side by side.
    pub unknown: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("its marker `{0}` is not as cartback wrote it")]
pub struct InvalidMarker(&'static str);

impl Markers {
    /// The markers that are set.
    pub fn to_texts(&self) -> BTreeMap<&str, String> {
        let known = [
            ("keys", self.keys.as_str().to_owned()),
            ("forgotten_keys", unless_zero(self.forgotten_keys)),
            ("merges", self.merges.as_str().to_owned()),
            ("moving", self.pending_merge.as_ref().map(to_json).unwrap_or_default()),
            ("imported", unless_zero(self.imported)),
            ("decisions", unless_zero(self.decisions)),
            ("decision", self.decision.as_ref().map(to_json).unwrap_or_default()),
        ];
        let known = known.into_iter().filter(|(_, text)| !text.is_empty());
        known.chain(self.unknown.iter().map(|(name, text)| (name.as_str(), text.clone()))).collect()
    }

    pub fn from_texts(mut texts: BTreeMap<String, String>) -> Result<Self, InvalidMarker> {
        if texts.is_empty() {
            return Ok(Self::default());
        }
        let mut markers = Self {
            keys: take(&mut texts, "keys", Recent::parse)?.unwrap_or_default(),
            forgotten_keys: take(&mut texts, "forgotten_keys", from_json)?.unwrap_or_default(),
            merges: take(&mut texts, "merges", Recent::parse)?.unwrap_or_default(),
            pending_merge: take(&mut texts, "moving", from_json)?,
            decisions: take(&mut texts, "decisions", from_json)?.unwrap_or_default(),
            decision: take(&mut texts, "decision", from_json)?,
            imported: take(&mut texts, "imported", from_json)?.unwrap_or_default(),
            unknown: BTreeMap::new(),
        };
        markers.take_format_1_orders(&mut texts)?;
        markers.unknown = texts;
        Ok(markers)
    }

    /// Format 1 counted only the decisions that closed checkouts. The migration to schema 2 raises that count by one
    /// in the tables, and this does the same for the markers.
    fn take_format_1_orders(&mut self, texts: &mut BTreeMap<String, String>) -> Result<(), InvalidMarker> {
        let orders: u64 = take(texts, "orders", from_json)?.unwrap_or_default();
        let erased: Option<u64> = take(texts, "erased", from_json)?;
        let winner: Option<Order> = take(texts, "winner", from_json)?;
        if orders > 0 {
            self.decisions = orders + 1;
            self.decision = Some(Box::new(match winner {
                Some(order) => Decision::Order(order),
                None if erased == Some(orders) => Decision::Erase { stamp: 0 },
                None => Decision::MergedAway,
            }));
        }
        Ok(())
    }

    pub fn has_seen(&self, request: &KeyedRequest) -> Result<bool, Refusal> {
        match self.keys.recall(request.as_ref()) {
            Some(seen) if seen != request.as_ref() => Err(Refusal::KeyReused),
            seen => Ok(seen.is_some()),
        }
    }

    pub fn remember_key(&mut self, request: &KeyedRequest) {
        let key_count = self.key_count() + 1;
        self.keys.remember(request.as_ref());
        self.forgotten_keys = key_count - self.keys.count() as u64;
    }

    /// How many keyed requests the cart has ever taken.
    pub fn key_count(&self) -> u64 {
        self.forgotten_keys + self.keys.count() as u64
    }

    /// `None` if this cart has yet to absorb or decline the merge.
    pub fn absorbed(&self, merge_id: &str) -> Option<bool> {
        self.merges.recall(merge_id).map(|entry| entry.ends_with('+'))
    }

    pub fn remember_merge(&mut self, merge_id: &str, absorbed: bool) {
        self.merges.remember(&[merge_id, if absorbed { "+" } else { "-" }].concat());
    }

    pub fn count_decision(&mut self, decision: Option<Decision>) {
        self.decisions += 1;
        self.decision = decision.map(Box::new);
    }

    pub fn bytes(&self) -> usize {
        let unknown: usize = self.unknown.iter().map(|(name, text)| name.len() + text.len()).sum();
        self.keys.as_str().len() + self.merges.as_str().len() + unknown
    }
}

fn take<Marker>(
    texts: &mut BTreeMap<String, String>,
    name: &'static str,
    parse: fn(&str) -> Option<Marker>,
) -> Result<Option<Marker>, InvalidMarker> {
    texts.remove(name).map(|text| parse(&text).ok_or(InvalidMarker(name))).transpose()
}

fn unless_zero(count: u64) -> String {
    if count > 0 { count.to_string() } else { String::new() }
}

fn to_json(marker: &impl serde::Serialize) -> String {
    serde_json::to_string(marker).expect("plain data")
}

fn from_json<Marker: serde::de::DeserializeOwned>(text: &str) -> Option<Marker> {
    serde_json::from_str(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(texts: &[(&str, &str)]) -> Result<Markers, InvalidMarker> {
        Markers::from_texts(texts.iter().map(|&(name, text)| (name.into(), text.into())).collect())
    }

    #[test]
    fn a_marker_from_a_later_release_is_passed_on() {
        let markers = read(&[("decisions", "3"), ("wishes", "[1]")]).unwrap();
        assert_eq!(markers.to_texts(), BTreeMap::from([("decisions", "3".into()), ("wishes", "[1]".into())]));
    }

    #[test]
    fn a_damaged_marker_is_named() {
        assert!(read(&[("keys", "too short")]).unwrap_err().to_string().contains("`keys`"));
    }

    #[test]
    fn an_order_count_of_format_1_becomes_a_decision() {
        let winner = r#"{"checkout_id":"c","order_id":"o","completed_at_micros":7}"#;
        let ordered = read(&[("orders", "1"), ("winner", winner)]).unwrap();
        assert_eq!(ordered.decisions, 2);
        assert!(matches!(ordered.decision.as_deref(), Some(Decision::Order(order)) if !order.late));
        let erased = read(&[("orders", "2"), ("erased", "2")]).unwrap();
        assert_eq!(erased.decision.as_deref(), Some(&Decision::Erase { stamp: 0 }));
        assert_eq!(read(&[("orders", "0")]).unwrap(), Markers::default());
    }
}
