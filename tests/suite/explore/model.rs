//! What the manual promises, for a shop that takes one step at a time.
//!
//! Most requests are one step. Those that touch two carts, or a cart and its checkouts, may be seen half done until they
//! are answered.

use std::collections::{BTreeMap, BTreeSet};

use super::request::{Answer, CartName, Change, CheckoutNumber, Key, Lines, Request};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Model {
    carts: BTreeMap<CartName, Cart>,
    checkouts: BTreeMap<Key, Checkout>,
    /// No two checkouts have the same id, even if the first is gone.
    used_numbers: BTreeSet<CheckoutNumber>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Cart {
    lines: Lines,
    keys: BTreeSet<Key>,
    /// What a read may still show of a guest, until that merge is answered or the guest is written to.
    merged_away: Option<(CallId, Lines)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Checkout {
    /// Unknown while only an unanswered request has opened it.
    number: Option<CheckoutNumber>,
    lines: Lines,
    status: &'static str,
    holds: bool,
    owner: CartName,
    listed_with: BTreeSet<CartName>,
    /// The erasures and purges that have emptied its cart, and will delete it before they answer.
    doomed_by: BTreeSet<CallId>,
}

pub type CallId = usize;

/// One way in which a step can go. One of a request's steps gives its answer.
pub type Outcome = (Model, Option<Answer>);

pub fn steps_of(request: Request) -> usize {
    match request {
        Request::Erase(_) => 4,
        Request::Merge { .. } => 3,
        Request::Purge(_) => 2,
        _ => 1,
    }
}

impl Model {
    /// `heard` supplies what the model cannot know: the id of a new checkout, and whether a purge found its cart idle.
    pub fn step(&self, call: CallId, request: Request, step: usize, heard: &Answer) -> Vec<Outcome> {
        let mut next = self.clone();
        let answer = match (request, step) {
            (Request::Read(cart) | Request::SelectLines(cart), _) => return next.read(cart),
            (Request::Write { cart, change, key }, _) => {
                // A repeat answers as a read does.
                if key.is_some_and(|key| !next.cart(cart).keys.insert(key)) {
                    return next.read(cart);
                }
                Some(next.write(cart, Some(change)))
            }
            (Request::Sync(cart), _) => Some(next.write(cart, None)),
            (Request::Flush, _) => Some(Answer::Done),
            (Request::CheckOut { cart, holds, key }, _) => Some(next.check_out(cart, holds, key, heard)),
            (Request::Complete { checkout, paid }, _) => Some(next.complete(checkout, paid)),
            (Request::Cancel { checkout }, _) => Some(next.cancel(checkout)),
            (Request::SelectCheckouts, _) => Some(next.list_checkouts()),
            (Request::Merge { into, from, key }, 0) => {
                next.merge(call, into, from, key);
                None
            }
            (Request::Merge { into, key, .. }, 1) => return next.answer_merge(into, key),
            (Request::Merge { from, .. }, _) => {
                next.cart(from).merged_away.take_if(|(merge, _)| *merge == call);
                None
            }
            // An erasure that cannot confirm its work starts again, so it may also erase a write that overlaps it.
            (Request::Erase(cart), 0 | 2) => {
                next.empty(call, cart, |checkout| checkout.listed_with.contains(cart));
                let untouched = (step == 0).then(|| (self.clone(), None));
                return untouched.into_iter().chain([(next, None)]).collect();
            }
            (Request::Purge(_), _) if *heard == Answer::Kept => Some(Answer::Kept),
            (Request::Purge(cart), 0) if self.has_hold(cart) => return Vec::new(),
            (Request::Purge(cart), 0) => {
                next.empty(call, cart, |checkout| checkout.owner == cart);
                None
            }
            (Request::Erase(_) | Request::Purge(_), _) => {
                next.checkouts.retain(|_, checkout| !checkout.doomed_by.contains(&call));
                (step + 1 == steps_of(request)).then_some(Answer::Done)
            }
        };
        vec![(next, answer)]
    }

    fn cart(&mut self, name: CartName) -> &mut Cart {
        self.carts.entry(name).or_default()
    }

    fn read(self, name: CartName) -> Vec<Outcome> {
        let Cart { lines, merged_away, .. } = self.carts.get(name).cloned().unwrap_or_default();
        let shown = [lines].into_iter().chain(merged_away.map(|(_, lines)| lines));
        shown.map(|lines| (self.clone(), Some(Answer::Cart(lines)))).collect()
    }

    fn write(&mut self, name: CartName, change: Option<Change>) -> Answer {
        let cart = self.cart(name);
        cart.merged_away = None;
        match change {
            Some(Change::Add(product, quantity)) => *cart.lines.entry(product.into()).or_default() += quantity,
            Some(Change::Set(product, quantity)) => drop(cart.lines.insert(product.into(), quantity)),
            Some(Change::Remove(product)) => drop(cart.lines.remove(product)),
            None => {}
        }
        Answer::Cart(cart.lines.clone())
    }

    fn merge(&mut self, call: CallId, into: CartName, from: CartName, key: Option<Key>) {
        let has_nothing = self.cart(from).lines.is_empty() && self.checkouts_of(from).next().is_none();
        if has_nothing || key.is_some_and(|key| !self.cart(into).keys.insert(key)) {
            return;
        }
        let lines = std::mem::take(&mut self.cart(from).lines);
        for (product, quantity) in &lines {
            *self.cart(into).lines.entry(product.clone()).or_default() += quantity;
        }
        self.cart(from).merged_away = Some((call, lines));

        self.supersede_unheld(from);
        if self.has_hold(from) {
            self.supersede_unheld(into);
        }
        for checkout in self.checkouts_of(from) {
            checkout.owner = into;
            checkout.listed_with.insert(into);
        }
    }

    /// A merge that found nothing to move uses its key up only now.
    fn answer_merge(self, into: CartName, key: Option<Key>) -> Vec<Outcome> {
        let mut keyed = self.clone();
        keyed.cart(into).keys.extend(key);
        [self.read(into), keyed.read(into)].concat()
    }

    fn empty(&mut self, call: CallId, name: CartName, is_doomed: impl Fn(&Checkout) -> bool) {
        self.carts.remove(name);
        for checkout in self.checkouts.values_mut().filter(|checkout| is_doomed(checkout)) {
            checkout.doomed_by.insert(call);
        }
    }

    fn check_out(&mut self, name: CartName, holds: bool, key: Key, heard: &Answer) -> Answer {
        if !self.checkouts.contains_key(&key)
            && let Err(refusal) = self.open(name, holds, key)
        {
            return Answer::Refused(refusal.into());
        }
        let checkout = self.checkouts.get_mut(&key).unwrap();
        if let (None, &Answer::Checkout(number, _)) = (checkout.number, heard) {
            checkout.number = self.used_numbers.insert(number).then_some(number);
        }
        checkout.number.map_or(Answer::Unavailable, |number| Answer::Checkout(number, checkout.lines.clone()))
    }

    fn open(&mut self, owner: CartName, holds: bool, key: Key) -> Result<(), &'static str> {
        let lines = self.cart(owner).lines.clone();
        if lines.is_empty() {
            return Err("cart_empty");
        }
        let shares_a_line = |checkout: &Checkout| checkout.lines.keys().any(|product| lines.contains_key(product));
        if self.checkouts_of(owner).any(|checkout| checkout.is_held() && shares_a_line(checkout)) {
            return Err("checkout_held");
        }
        if holds {
            self.supersede_unheld(owner);
        }
        let (listed_with, doomed_by) = ([owner].into(), BTreeSet::new());
        let checkout = Checkout { number: None, lines, status: "open", holds, owner, listed_with, doomed_by };
        self.checkouts.insert(key, checkout);
        Ok(())
    }

    fn complete(&mut self, number: CheckoutNumber, paid: bool) -> Answer {
        let Some(checkout) = self.numbered(number) else { return Answer::Refused("not_found".into()) };
        match checkout.status {
            "completed" => {}
            "superseded" | "cancelled" if !paid => return Answer::Refused(format!("checkout_{}", checkout.status)),
            _ => {
                checkout.status = "completed";
                let Checkout { owner, lines: ordered, .. } = checkout.clone();
                self.cart(owner).lines.retain(|product, quantity| {
                    *quantity = quantity.saturating_sub(ordered.get(product).copied().unwrap_or_default());
                    *quantity > 0
                });
                self.supersede_unheld(owner);
            }
        }
        Answer::Status("completed".into())
    }

    fn cancel(&mut self, number: CheckoutNumber) -> Answer {
        let Some(checkout) = self.numbered(number) else { return Answer::Refused("not_found".into()) };
        match checkout.status {
            "completed" => return Answer::Refused("checkout_completed".into()),
            "open" => checkout.status = "cancelled",
            _ => {}
        }
        Answer::Status(checkout.status.into())
    }

    fn list_checkouts(&self) -> Answer {
        Answer::Checkouts(self.checkouts.iter().map(|(&key, checkout)| (key, checkout.status.into())).collect())
    }

    fn numbered(&mut self, number: CheckoutNumber) -> Option<&mut Checkout> {
        self.checkouts.values_mut().find(|checkout| checkout.number == Some(number))
    }

    fn checkouts_of(&mut self, owner: CartName) -> impl Iterator<Item = &mut Checkout> {
        self.checkouts.values_mut().filter(move |checkout| checkout.owner == owner)
    }

    fn has_hold(&self, owner: CartName) -> bool {
        self.checkouts.values().any(|checkout| checkout.owner == owner && checkout.is_held())
    }

    fn supersede_unheld(&mut self, owner: CartName) {
        for checkout in self.checkouts_of(owner).filter(|checkout| checkout.status == "open" && !checkout.holds) {
            checkout.status = "superseded";
        }
    }
}

impl Checkout {
    fn is_held(&self) -> bool {
        self.holds && self.status == "open"
    }
}
