//! Draws an episode from a seed. It knows nothing of the protocol's steps.
//!
//! Each episode uses only a few kinds of move, and favours one cart. A fault that needs four particular moves in a row
//! is met far sooner that way than if every episode drew from them all.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::request::{CARTS, CartName, Change, Key, Request};
use super::venue::INSTANCES;

const PRODUCTS: [&str; 3] = ["tea", "mug", "pot"];
/// The longer ones outlast an instance's periodic check, and its patience with Redis.
const PAUSES_MS: [u64; 8] = [50, 150, 150, 300, 600, 600, 1200, 2300];

static READ_EVERY_CART: [Request; 3] = [Request::Read(CARTS[0]), Request::Read(CARTS[1]), Request::Read(CARTS[2])];

pub struct Plan {
    pub moves: Vec<Move>,
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Unless it `races`, the next move waits until this one is answered or held up.
    Send {
        request: Request,
        instance: usize,
        stall: Option<Stall>,
        races: bool,
    },
    /// The same between the planned moves, so that more of what they cause is seen. It does not count as a move.
    Meanwhile {
        requests: &'static [Request],
        instance: usize,
        stall: Option<Stall>,
    },
    Strike(Strike),
    Pause(Duration),
}

/// Holds one round trip of the process that takes a request, whatever work it belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    /// How many round trips pass first, to both servers together.
    pub after: usize,
    pub on_reply: bool,
    /// How many further moves it lasts for.
    pub moves: usize,
    /// It ends by cutting the connection, and not by delivering the message.
    pub cuts: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Strike {
    Wipe,
    TakeSnapshot,
    RestartFromSnapshot,
    DeleteCart(CartName),
    DeleteDirtySetOf(CartName),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Add,
    SetOrRemove,
    Retry,
    Sync,
    Merge,
    CheckOut,
    Pay,
    Erase,
    Purge,
    Flush,
    Pause,
    Wipe,
    Restart,
    DeleteKey,
}

const HARMLESS: [Kind; 10] = {
    use Kind::*;
    [SetOrRemove, Retry, Sync, Merge, CheckOut, Pay, Erase, Purge, Flush, Pause]
};
const STRIKES: [Kind; 3] = [Kind::Wipe, Kind::Restart, Kind::DeleteKey];

impl Plan {
    pub fn draw(seed: u64, may_strike: bool) -> Self {
        let mut planner = Planner::new(seed);
        let random = &mut planner.random;
        let count = random.random_range(2..=5);
        let mut kinds: Vec<_> = HARMLESS.sample(random, count).copied().chain([Kind::Add]).collect();
        if may_strike && random.random_bool(0.5) {
            let count = random.random_range(1..=2);
            kinds.extend(STRIKES.sample(random, count));
        }
        let flush_chance = planner.pick(&[0.0, 0.5, 1.0]);
        let read_chance = planner.pick(&[0.2, 1.0, 1.0]);

        planner.fill_carts();
        for _ in 0..planner.random.random_range(3..=11) {
            let kind = planner.pick(&kinds);
            planner.add(kind);
            planner.meanwhile(flush_chance, &[Request::Flush]);
            planner.meanwhile(read_chance, &READ_EVERY_CART[..planner.carts.len()]);
        }
        Self { moves: planner.moves }
    }

    pub fn has_strikes(&self) -> bool {
        self.moves.iter().any(|next| matches!(next, Move::Strike(_)))
    }
}

struct Planner {
    random: StdRng,
    moves: Vec<Move>,
    carts: &'static [CartName],
    stall_chance: f64,
    race_chance: f64,
}

impl Planner {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        Self {
            moves: Vec::new(),
            carts: &CARTS[..*[2, 2, 3].choose(&mut random).unwrap()],
            stall_chance: *[0.2, 0.5].choose(&mut random).unwrap(),
            race_chance: *[0.0, 0.0, 0.4].choose(&mut random).unwrap(),
            random,
        }
    }

    fn fill_carts(&mut self) {
        for &cart in self.carts {
            if self.random.random_bool(0.9) {
                let request = Request::Write { cart, change: Change::Add(self.pick(&PRODUCTS), 1), key: None };
                self.moves.push(Move::Send { request, instance: 0, stall: None, races: false });
            }
        }
    }

    fn meanwhile(&mut self, chance: f64, requests: &'static [Request]) {
        if self.random.random_bool(chance) {
            let instance = self.random.random_range(0..INSTANCES);
            // Whoever comes first after a strike does the repairs, in many round trips.
            let follows_strike = matches!(self.moves.last(), Some(Move::Strike(_)));
            let stall_chance = if follows_strike { self.stall_chance } else { self.stall_chance / 5.0 };
            let stall = self.random.random_bool(stall_chance).then(|| self.stall());
            self.moves.push(Move::Meanwhile { requests, instance, stall });
        }
    }

    fn add(&mut self, kind: Kind) {
        let cart = if self.random.random_bool(0.6) { CARTS[0] } else { self.pick(self.carts) };
        let product = self.pick(&PRODUCTS);
        let quantity = self.random.random_range(1..100);
        let new_key: Key = self.moves.len();
        let key = self.random.random_bool(0.7).then_some(new_key);
        let write = |change| Request::Write { cart, change, key };
        match kind {
            Kind::Add => self.send(write(Change::Add(product, quantity))),
            Kind::SetOrRemove => {
                self.send_one_of(&[write(Change::Set(product, quantity)), write(Change::Remove(product))])
            }
            Kind::Retry => self.retry(),
            Kind::Sync => self.send(Request::Sync(cart)),
            Kind::Merge => self.merge(cart, key),
            Kind::CheckOut => self.check_out(cart, new_key),
            Kind::Pay => self.pay(cart, new_key),
            Kind::Erase => self.send(Request::Erase(cart)),
            Kind::Purge => self.send(Request::Purge(cart)),
            Kind::Flush => self.send(Request::Flush),
            Kind::Pause => {
                let pause = Duration::from_millis(self.pick(&PAUSES_MS));
                self.moves.push(Move::Pause(pause));
            }
            Kind::Wipe => self.strike(&[&[Strike::Wipe]]),
            Kind::Restart => {
                let (save, restart) = (Strike::TakeSnapshot, Strike::RestartFromSnapshot);
                self.strike(&[&[save], &[restart], &[save, restart]]);
            }
            Kind::DeleteKey => self.strike(&[&[Strike::DeleteCart(cart)], &[Strike::DeleteDirtySetOf(cart)]]),
        }
    }

    fn merge(&mut self, cart: CartName, key: Option<Key>) {
        let others: Vec<_> = self.carts.iter().copied().filter(|&other| other != cart).collect();
        let other = self.pick(&others);
        self.send_one_of(&[
            Request::Merge { into: cart, from: other, key },
            Request::Merge { into: other, from: cart, key },
        ]);
    }

    fn check_out(&mut self, cart: CartName, key: Key) {
        let holds = self.random.random_bool(0.25);
        self.send(Request::CheckOut { cart, holds, key });
    }

    /// Completes or cancels an earlier checkout, or opens one for a later move to close.
    fn pay(&mut self, cart: CartName, key: Key) {
        let opened = self.sent().filter(|request| matches!(request, Request::CheckOut { .. })).count();
        if opened == 0 || self.random.random_bool(0.3) {
            return self.check_out(cart, key);
        }
        let checkout = self.random.random_range(0..opened);
        let complete = |paid| Request::Complete { checkout, paid };
        self.send_one_of(&[complete(false), complete(true), Request::Cancel { checkout }]);
    }

    fn retry(&mut self) {
        let latest: Vec<_> = self.sent().rev().filter(Request::is_keyed).take(3).collect();
        if !latest.is_empty() {
            self.send_one_of(&latest);
        }
    }

    fn sent(&self) -> impl DoubleEndedIterator<Item = Request> {
        self.moves.iter().filter_map(|earlier| match earlier {
            Move::Send { request, .. } => Some(*request),
            _ => None,
        })
    }

    fn send_one_of(&mut self, requests: &[Request]) {
        let request = self.pick(requests);
        self.send(request);
    }

    fn send(&mut self, request: Request) {
        let instance = self.random.random_range(0..INSTANCES);
        // The first request meets the carts at their fullest, and all the rest can overtake it.
        let is_first = !self.moves.iter().any(|earlier| matches!(earlier, Move::Send { stall: Some(_), .. }));
        let stall = (is_first || self.random.random_bool(self.stall_chance)).then(|| self.stall());
        let races = self.random.random_bool(self.race_chance);
        self.moves.push(Move::Send { request, instance, stall, races });
    }

    fn stall(&mut self) -> Stall {
        // Most requests take a few round trips, and some take dozens.
        let most = self.pick(&[3, 6, 9, 12, 30]);
        Stall {
            after: self.random.random_range(0..most),
            on_reply: self.random.random_bool(0.35),
            moves: self.random.random_range(1..=7),
            cuts: self.random.random_bool(0.25),
        }
    }

    fn strike(&mut self, choices: &[&[Strike]]) {
        let strikes = self.pick(choices);
        self.moves.extend(strikes.iter().copied().map(Move::Strike));
    }

    fn pick<Choice: Copy>(&mut self, choices: &[Choice]) -> Choice {
        *choices.choose(&mut self.random).unwrap()
    }
}
