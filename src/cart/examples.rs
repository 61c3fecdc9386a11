//! Carts for unit tests, spelled as in `teapot=2 mug=1`.
//! An add-on is `mug/wrap=1`, and a line on a list is `saved:mug=1`.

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

pub fn list(name: &str) -> ListName {
    ListName::stored(name)
}

pub fn cart(spelled: &str) -> Cart {
    let paths: Vec<_> = spelled.split_whitespace().map(|line| line.split_once('=').unwrap()).collect();
    let added_at = |path| Timestamp::from_micros(1 + paths.iter().position(|line| line.0 == path).unwrap() as u64);
    let mut lines = Vec::new();
    let mut listed = Vec::new();
    for &(path, quantity) in &paths {
        let product = path.rsplit([':', '/']).next().unwrap();
        let parent = path.split_once('/').map(|(parent, _)| LineId::of(added_at(parent)));
        let line =
            Line::new(name(product), quantity.parse().unwrap(), added_at(path), Metadata::default()).under(parent);
        match path.split_once(':') {
            Some((name, _)) => listed.push(ListedLine { list: list(name), line }),
            None => lines.push(line),
        }
    }
    Cart { lists: Lists::new(listed), ..Cart::new(UserId::stored("ada"), 100, lines) }
}

fn path_of(cart: &Cart, list: Option<&ListName>, line: &Line) -> String {
    let parent = cart.all_lines().find(|(_, parent)| Some(parent.id()) == line.parent_id());
    let parent = parent.map(|(_, parent)| format!("{}/", parent.product_id)).unwrap_or_default();
    let list = list.map(|list| format!("{list}:")).unwrap_or_default();
    format!("{list}{parent}{}", line.product_id)
}

pub fn spell_cart(cart: &Cart) -> String {
    let lines = cart.all_lines().map(|(list, line)| format!("{}={}", path_of(cart, list, line), line.quantity));
    lines.collect::<Vec<_>>().join(" ")
}

/// `path` is as in `saved:mug/wrap`.
pub fn id_of(cart: &Cart, path: &str) -> LineId {
    cart.all_lines().find(|&(list, line)| path_of(cart, list, line) == path).unwrap().1.id()
}

pub fn add(product: &str, quantity: u32) -> Change {
    Change::new(LineRef::Name(name(product)), Op::Add(quantity))
}

pub fn rename(cart: &Cart, path: &str, product: &str) -> Change {
    let edit = Edit { product_id: Some(ProductId::stored(product)), ..Edit::default() };
    Change::new(LineRef::Id(id_of(cart, path)), Op::Edit(edit))
}

pub fn move_to(cart: &Cart, path: &str, to: Option<&str>, quantity: Option<u32>) -> Change {
    Change::new(LineRef::Id(id_of(cart, path)), Op::Move(Move { to: to.map(list), quantity }))
}

pub fn order(decisions: u64, lines: &str) -> Command {
    Command::Decide { decisions, decision: None, ordered: Ordered { lines: cart(lines).lines, ..Ordered::default() } }
}

pub fn changed(cart: &Cart, changes: impl Into<Vec<Change>>) -> Result<Cart, Refusal> {
    Ok(apply(cart, Command::changes(changes.into()))?.1.unwrap_or_else(|| cart.clone()))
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

fn random_list(random: &mut StdRng) -> Option<ListName> {
    [None, None, None, Some("saved"), Some("\"é\" 2")].choose(random).unwrap().map(list)
}

pub fn random_change(random: &mut StdRng, cart: &Cart) -> Change {
    let quantity = random.random_range(0..4);
    let op = match random.random_range(0..5) {
        0 => Op::Set(quantity),
        1 => Op::Add(quantity + 1),
        2 => Op::Subtract(quantity + 1),
        3 => Op::Move(Move { to: random_list(random), quantity: (quantity > 0).then_some(quantity) }),
        _ => {
            let LineName { product_id, attributes } = random_name(random);
            Op::Edit(Edit { quantity: None, product_id: Some(product_id), attributes: Some(attributes) })
        }
    };
    let ids: Vec<_> = cart.all_lines().map(|(_, line)| line.id()).collect();
    let change = match ids.choose(random).copied() {
        Some(id) if random.random_bool(0.5) => Change::new(LineRef::Id(id), op),
        id => {
            let parent = id.filter(|_| random.random_bool(0.5));
            let home = Home { list: random_list(random).filter(|_| parent.is_none()), parent };
            Change { home, ..Change::new(LineRef::Name(random_name(random)), op) }
        }
    };
    Change { metadata: random_patch(random), ..change }
}

/// The states that a cart goes through under random writes.
pub fn random_history(seed: u64, length: usize) -> Vec<Cart> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut history = vec![cart("")];
    while history.len() < length {
        let cart = &history[history.len() - 1];
        let command = match random.random_range(0..60) {
            0 => Command::Empty,
            1 => order(cart.markers.decisions, ""),
            2 => Command::Erase { even_if_frozen: false },
            _ => Command::Change {
                changes: (0..3).map(|_| random_change(&mut random, cart)).collect(),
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
