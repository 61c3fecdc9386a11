//! Sending a write to `lua/write.lua`, and reading its outcome.

use std::sync::Arc;

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::Cache;
use super::hash::{self, Cached, to_json};
use super::script::{self, Call, Reply, Runner};
use super::turns::Turns;
use crate::batcher::Batcher;
use crate::cart::{Change, KeyedRequest, Limits, Precondition, Refusal, Step, UserId, Write};
use crate::outage::Unavailable;

/// How much of the cart a write answers with.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Whole,
    /// No lines or markers, at a cost that does not grow with the cart.
    VersionOnly,
}

pub struct Written {
    pub cached: Arc<Cached>,
    /// The cart as the write found it, if we happen to know.
    pub before: Option<Arc<Cached>>,
    /// The write's idempotency key had been seen, so nothing changed.
    pub replayed: bool,
    /// The write was to absorb a move, and the cart declined it.
    pub declined: bool,
}

pub enum Outcome {
    Written(Written),
    Refused(Refusal),
    /// The cart has to be loaded first.
    Cold,
    /// The cart is frozen by a move, which has to be finished first.
    Moving,
}

pub fn batcher(runner: Arc<Runner>, limits: Limits, turns: Turns) -> Batcher<Call, Reply> {
    let settings = serde_json::json!({"max_lines": limits.max_lines, "max_quantity": limits.max_quantity});
    let settings: Arc<str> = settings.to_string().into();
    let write = move |calls: Vec<Call>| {
        let (runner, settings) = (runner.clone(), settings.clone());
        async move { runner.run(&script::WRITE, &settings, &calls).await }
    };
    Batcher::spawn_with_pause(write, move || turns.clone().let_reads_go())
}

impl Cache {
    pub async fn write(&self, user: &UserId, write: &Write, detail: Detail) -> Result<Outcome, Unavailable> {
        let Limits { max_lines, max_quantity: limit } = self.limits;
        if write.changes.len() > Limits::LINES_CEILING as usize {
            // No cart can be this large, so Redis need not spend time finding that out.
            return Ok(Outcome::Refused(Refusal::TooManyLines(max_lines)));
        }
        let whole = detail == Detail::Whole;
        let copy = whole.then(|| self.copies.get(user)).flatten();
        let request = to_json(&Request::new(user, write, whole.then(|| copy.as_ref().map_or("", |copy| &copy.head))));
        let reply = self.writes.submit(Call::on_cart(user, request)).await?.text;

        let unexpected = || Unavailable::redis("a write's outcome is not in the expected form");
        let (outcome, fields) = reply.split_once('\n').unwrap_or((&reply, ""));
        let (outcome, number) = outcome.split_once(' ').unwrap_or((outcome, "0"));
        let number: u64 = number.parse().map_err(|_| unexpected())?;
        let (change, is_difference) = (number as usize, number == 1);
        Ok(match outcome {
            "cold" => Outcome::Cold,
            "moving" => Outcome::Moving,
            "key_reused" => Outcome::Refused(Refusal::KeyReused),
            "version_mismatch" => Outcome::Refused(Refusal::VersionMismatch(number)),
            "quantity_too_large" => Outcome::Refused(Refusal::QuantityTooLarge { change, limit }),
            "quantity_limit" => Outcome::Refused(Refusal::QuantityLimit { change, limit }),
            "too_many_lines" => Outcome::Refused(Refusal::TooManyLines(max_lines)),
            _ => {
                let before = copy.filter(|_| is_difference);
                let cached =
                    Arc::new(hash::decode_over(user, before.as_ref().map(|copy| &copy.record), fields, whole)?);
                if whole {
                    self.copies.keep(&cached);
                }
                Outcome::Written(Written {
                    cached,
                    before,
                    replayed: outcome == "replayed",
                    declined: outcome == "declined",
                })
            }
        })
    }
}

/// The script's `Request`. Lua pays for every value, so what is unset is left out.
#[derive(Serialize)]
struct Request<'a> {
    user: &'a UserId,
    #[serde(serialize_with = "end_to_end")]
    changes: &'a [Change],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    replace: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a KeyedRequest>,
    #[serde(flatten)]
    precondition: &'a Precondition,
    #[serde(flatten)]
    step: Option<StepFields<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
enum StepFields<'a> {
    Rehearse,
    Offer { marker: String },
    Absorb { move_id: &'a str },
    Settle { move_id: &'a str, absorbed: bool },
    Complete { orders: u64, marker: String },
    Erase,
}

impl<'a> Request<'a> {
    fn new(user: &'a UserId, write: &'a Write, copy: Option<&'a str>) -> Self {
        // Markers travel as text, because Lua's JSON encoder would round their numbers.
        let step = write.step.as_ref().map(|step| match step {
            Step::Rehearse => StepFields::Rehearse,
            Step::Offer(offer) => StepFields::Offer { marker: to_json(offer) },
            Step::Absorb(move_id) => StepFields::Absorb { move_id },
            Step::Settle { move_id, absorbed } => StepFields::Settle { move_id, absorbed: *absorbed },
            Step::Complete { orders, winner } => StepFields::Complete { orders: *orders, marker: to_json(winner) },
            Step::Erase => StepFields::Erase,
        });
        Self {
            user,
            changes: &write.changes,
            replace: write.replace,
            copy,
            key: write.conditions.key.as_ref(),
            precondition: &write.conditions.precondition,
            step,
        }
    }
}

fn end_to_end<S: Serializer>(changes: &[Change], json: S) -> Result<S::Ok, S::Error> {
    let mut values = json.serialize_seq(None)?;
    for change in changes {
        values.serialize_element(&change.op)?;
        values.serialize_element(&hash::line_field(&change.product_id, change.attributes.as_ref()))?;
        values.serialize_element(&change.quantity)?;
    }
    values.end()
}
