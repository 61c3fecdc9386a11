//! Carts for unit tests, spelled as in `teapot=2 mug=1`.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

pub fn name(product: &str) -> LineName {
    LineName { product_id: ProductId::stored(product), attributes: None }
}

pub fn metadata(json: &str) -> Metadata {
    serde_json::from_str(json).unwrap()
}

pub fn cart(lines: &str) -> Cart {
    let line = |(micros, spelled): (u64, &str)| {
        let (product, quantity) = spelled.split_once('=').unwrap();
        Line::new(name(product), quantity.parse().unwrap(), Timestamp::from_micros(micros), Metadata::default())
    };
    Cart::new(UserId::stored("ada"), 100, (1..).zip(lines.split_whitespace()).map(line).collect())
}

pub fn spell(lines: &[Line]) -> String {
    lines.iter().map(|line| format!("{}={}", line.product_id, line.quantity)).collect::<Vec<_>>().join(" ")
}

/// By a clock that stands still.
pub fn apply(cart: &Cart, write: impl Into<Write>) -> Result<(Effect, Option<Cart>), Refusal> {
    let limits = Limits { max_lines: 6, max_quantity: 9 };
    Rules { cart, limits, now: Timestamp::from_micros(1) }.apply(&write.into())
}

fn random_name(random: &mut StdRng) -> LineName {
    let size = random.random_bool(0.3).then(|| Attributes::stored(r#"{"size":"M\t\n"}"#.into()).unwrap());
    LineName { attributes: size, ..name(["a", "b c", ":é"].choose(random).unwrap()) }
}

fn random_patch(random: &mut StdRng) -> MetadataPatch {
    let patches = ["{}", "{}", r#"{"price": 1.50}"#, r#"{"price": null}"#, r#"{"note": "a b\n"}"#];
    serde_json::from_str(patches.choose(random).unwrap()).unwrap()
}

pub fn random_change(random: &mut StdRng, lines: &[Line]) -> Change {
    let quantity = random.random_range(0..4);
    let op = match random.random_range(0..4) {
        0 => Op::Set(quantity),
        1 => Op::Add(quantity + 1),
        2 => Op::Subtract(quantity + 1),
        _ => {
            let LineName { product_id, attributes } = random_name(random);
            Op::Edit(Edit { quantity: None, product_id: Some(product_id), attributes: Some(attributes) })
        }
    };
    let by_id = lines.choose(random).filter(|_| random.random_bool(0.5)).map(|line| LineRef::Id(line.line_id));
    let line = by_id.unwrap_or_else(|| LineRef::Name(random_name(random)));
    Change { metadata: random_patch(random), ..Change::new(line, op) }
}

/// The states that a cart goes through under random writes.
pub fn random_history(seed: u64, length: usize) -> Vec<Cart> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut history = vec![cart("")];
    while history.len() < length {
        let cart = &history[history.len() - 1];
        let command = match random.random_range(0..20) {
            0 => Command::Empty,
            1 => Command::Decide { decisions: cart.markers.decisions, decision: None, ordered: Vec::new() },
            2 => Command::Erase { even_if_frozen: false },
            _ => Command::Change {
                changes: (0..3).map(|_| random_change(&mut random, &cart.lines)).collect(),
                metadata: random_patch(&mut random),
            },
        };
        let key = random.random_bool(0.5).then(|| IdempotencyKey::new(&random.random::<[u8; 8]>()).bind(&"request"));
        let write = Write { command, conditions: Conditions { key, ..Conditions::default() } };
        if let Ok((_, Some(next))) = apply(cart, write) {
            history.push(next);
        }
    }
    history
}
