//! Shoppers who keep working through a fault, retry with their keys, and record every answer.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::history::History;
use crate::support::{Api, Reply, spell};

const SHARED_CARTS: [&str; 4] = ["family0", "family1", "family2", "family3"];

#[derive(Default)]
pub struct Traffic {
    pub apis: Vec<Api>,
    pub history: RefCell<History>,
    pub stop: Cell<bool>,
    pub failed_at: [Cell<Option<Instant>>; 3],
}

impl Traffic {
    /// Like a load balancer, avoids an instance that has just failed while another has not.
    fn pick_instance(&self) -> usize {
        let just_failed = |instance: usize| self.failed_at[instance].get().is_some_and(|at| at.elapsed().as_secs() < 5);
        (0..3).min_by_key(|&instance| (just_failed(instance), rand::random::<u8>())).unwrap()
    }

    /// Repeats a request on any instance until one gives a definite answer.
    async fn insist(&self, key: Option<&str>, request: impl AsyncFn(&Api) -> Reply) -> Reply {
        let deadline = Instant::now() + Duration::from_secs(90);
        loop {
            let instance = self.pick_instance();
            let api = key.map_or(self.apis[instance].clone(), |key| self.apis[instance].keyed(key));
            // Giving up early leaves the first attempt running beside the second, as real clients do.
            match tokio::time::timeout(Duration::from_secs(3), request(&api)).await {
                Ok(reply) if ![0, 503].contains(&reply.status) => return reply,
                unanswered => assert!(Instant::now() < deadline, "service never came back: {unanswered:?}"),
            }
            self.history.borrow_mut().retries += 1;
            self.failed_at[instance].set(Some(Instant::now()));
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }

    /// Adds to and reads carts that other shoppers add to at the same time.
    pub async fn share_carts(&self, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        for turn in 0.. {
            if self.stop.get() {
                return;
            }
            let (user, began) = (*SHARED_CARTS.choose(&mut random).unwrap(), Instant::now());
            let adds = random.random_bool(0.6);
            let reply = match adds {
                true => self.insist(Some(&format!("{seed}-{turn}")), async |api| api.add(user, "tea", 1).await).await,
                false => self.insist(None, async |api| api.cart(user).await).await,
            };
            self.history.borrow_mut().saw_count(user, began, adds, &reply.ok());
            // A cart remembers 100 keys, so a retry has to come before 100 other writes do.
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Does everything to a cart of its own, so it knows what each answer must be.
    pub async fn shop_alone(&self, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        let (user, guest) = (&format!("user{seed}"), &format!("guest{seed}"));
        let (mut lines, mut guest_used) = (Vec::<(String, u64)>::new(), false);
        for turn in 0.. {
            if self.stop.get() {
                break;
            }
            let (key, began) = (&*format!("turn-{turn}"), Instant::now());
            let (product, amount) = (*["a", "b", "c", "d"].choose(&mut random).unwrap(), random.random_range(1..5));
            let before = lines.iter().find(|(line, _)| line == product).map_or(0, |&(_, quantity)| quantity);
            let (after, reply) = match random.random_range(0..12) {
                0..3 => {
                    (before + amount, self.insist(Some(key), async |api| api.add(user, product, amount).await).await)
                }
                3..5 => (amount, self.insist(Some(key), async |api| api.set(user, product, amount).await).await),
                5..7 => (0, self.insist(Some(key), async |api| api.remove(user, product).await).await),
                7 => {
                    guest_used = true;
                    self.insist(Some(key), async |api| api.add(guest, product, amount).await).await.ok();
                    (before + amount, self.insist(Some(key), async |api| api.merge(user, guest, "sum").await).await)
                }
                8 if !lines.is_empty() => {
                    let checkout = self.insist(Some(key), async |api| api.check_out(user).await).await;
                    self.history.borrow_mut().saw_lines(user, began, &checkout, &spell(lines.drain(..)), true);
                    if let Some(id) = checkout.body["checkout_id"].as_str() {
                        let completed = self.insist(None, async |api| api.complete(user, id, key).await).await;
                        self.history.borrow_mut().ordered(id, key, &completed);
                    }
                    (
                        amount,
                        self.insist(Some(&format!("{key}-again")), async |api| api.add(user, product, amount).await)
                            .await,
                    )
                }
                _ => {
                    let read = self.insist(None, async |api| api.cart(user).await).await;
                    self.history.borrow_mut().saw_lines(user, began, &read, &spell(lines.clone()), false);
                    continue;
                }
            };
            match lines.iter_mut().find(|(line, _)| line == product) {
                Some(line) => line.1 = after,
                None => lines.push((product.into(), after)),
            }
            lines.retain(|&(_, quantity)| quantity > 0);
            self.history.borrow_mut().saw_lines(user, began, &reply, &spell(lines.clone()), true);
            tokio::time::sleep(Duration::from_millis(random.random_range(0..40))).await;
        }
        let mut history = self.history.borrow_mut();
        history.final_carts.insert(user.clone(), spell(lines));
        history.final_carts.extend(guest_used.then(|| (guest.clone(), String::new())));
    }
}
