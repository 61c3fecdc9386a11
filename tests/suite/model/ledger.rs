//! Every checkout in the shop, in memory, and what each event does to them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cart::{Line, Object, Refusal};

pub struct Checkout {
    pub id: String,
    /// The user who opened it.
    pub user: &'static str,
    /// The user whose cart has its lines now.
    pub owner: &'static str,
    /// Each user that it is listed and erased with.
    pub users: BTreeSet<&'static str>,
    pub cart_version: u64,
    pub cart_metadata: Object,
    pub body: Value,
    pub lines: Vec<Line>,
    /// As `Reply::state` spells it.
    pub state: String,
    pub held: bool,
    pub order: Option<&'static str>,
}

impl Checkout {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn holds(&self) -> bool {
        self.is_open() && self.held
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Ledger(pub Vec<Checkout>);

impl Ledger {
    /// The open checkout that the same request made before.
    pub fn repeat_of(&self, user: &str, cart_version: u64, body: &Value) -> Option<usize> {
        self.0.iter().position(|checkout| {
            let same_request = checkout.user == user && checkout.cart_version == cart_version && checkout.body == *body;
            same_request && checkout.is_open()
        })
    }

    /// The ids of the checkouts that hold any of these lines.
    pub fn holders(&self, owner: &str, lines: &[Line]) -> Vec<&str> {
        let names: Vec<_> = lines.iter().map(|line| line.full_name(lines)).collect();
        let has_one = |hold: &&Checkout| hold.lines.iter().any(|held| names.contains(&held.full_name(&hold.lines)));
        let holds = self.0.iter().filter(|checkout| checkout.owner == owner && checkout.holds());
        holds.filter(has_one).map(|hold| hold.id.as_str()).collect()
    }

    /// Takes or renews the hold that the checkout's body asks for, if it asks for one.
    pub fn take_hold(&mut self, place: usize) {
        let checkout = &mut self.0[place];
        if checkout.body.get("hold_for").is_some() && !checkout.held {
            checkout.held = true;
            let owner = checkout.owner;
            self.supersede(owner, "hold");
        }
    }

    /// Says whether that placed an order.
    pub fn complete(&mut self, place: usize, order: &'static str, paid: bool) -> Result<bool, Refusal> {
        let checkout = &mut self.0[place];
        match (checkout.order, checkout.state.as_str()) {
            (Some(placed), _) if placed == order => return Ok(false),
            (Some(_), _) => return Err("409 checkout_completed"),
            (None, "open") => checkout.state = "completed".into(),
            (None, _) if paid => checkout.state = "completed late".into(),
            (None, "cancelled") => return Err("409 checkout_cancelled"),
            (None, _) => return Err("409 checkout_superseded"),
        }
        checkout.order = Some(order);
        let owner = checkout.owner;
        self.supersede(owner, "order");
        Ok(true)
    }

    pub fn cancel(&mut self, place: usize) -> Result<(), Refusal> {
        let checkout = &mut self.0[place];
        if checkout.order.is_some() {
            return Err("409 checkout_completed");
        }
        if checkout.is_open() {
            checkout.state = "cancelled".into();
        }
        Ok(())
    }

    pub fn merge(&mut self, user: &'static str, guest: &str) {
        self.supersede(guest, "merge");
        if self.0.iter().any(|checkout| checkout.owner == guest && checkout.holds()) {
            self.supersede(user, "hold");
        }
        for checkout in self.0.iter_mut().filter(|checkout| checkout.owner == guest) {
            checkout.owner = user;
            checkout.users.insert(user);
        }
    }

    /// Returns the checkouts that went.
    pub fn erase(&mut self, user: &str) -> Vec<Checkout> {
        self.0.extract_if(.., |checkout| checkout.users.contains(user)).collect()
    }

    fn supersede(&mut self, owner: &str, cause: &str) {
        for checkout in &mut self.0 {
            if checkout.owner == owner && checkout.is_open() && !checkout.held {
                checkout.state = format!("superseded by {cause}");
            }
        }
    }
}
