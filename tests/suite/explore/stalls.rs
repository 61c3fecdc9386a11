//! Holds the round trips that a plan picks by their number.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::history::History;
use super::plan::Stall;
use super::venue::{Route, Venue};
use crate::support::{Held, Trap};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Server {
    Redis,
    MySql,
}

/// Its `stall` counts down the round trips and the moves that are left.
struct Armed {
    route: usize,
    stall: Stall,
    caught: Option<Caught>,
}

struct Caught {
    server: Server,
    description: String,
    held: Held,
}

#[derive(Clone)]
pub struct Stalls {
    armed: Arc<Mutex<Vec<Armed>>>,
    catches: Arc<Notify>,
    history: History,
}

impl Stalls {
    pub fn watch(routes: &[Route], history: &History) -> Self {
        let stalls = Self { armed: Arc::default(), catches: Arc::default(), history: history.clone() };
        for (route, Route { redis, mysql }) in routes.iter().enumerate() {
            for (server, proxy) in [(Server::Redis, redis), (Server::MySql, mysql)] {
                let stalls = stalls.clone();
                proxy.watch(move |message| stalls.count_round_trip(route, server, message));
            }
        }
        stalls
    }

    pub fn arm(&self, route: usize, stall: Stall) {
        self.armed.lock().unwrap().push(Armed { route, stall, caught: None });
    }

    pub async fn next_catch(&self) {
        self.catches.notified().await;
    }

    pub fn holds_any(&self) -> bool {
        self.armed.lock().unwrap().iter().any(|armed| armed.caught.is_some())
    }

    pub fn holds_redis_of(&self, route: usize) -> bool {
        let is_of_redis = |armed: &Armed| armed.caught.as_ref().is_some_and(|caught| caught.server == Server::Redis);
        self.armed.lock().unwrap().iter().any(|armed| armed.route == route && is_of_redis(armed))
    }

    /// Ends the stalls that have lasted their moves, and says whether any of them held something.
    pub fn count_move(&self) -> bool {
        let has_ended_one = self.end(|stall| stall.moves == 0);
        self.armed.lock().unwrap().iter_mut().for_each(|armed| armed.stall.moves -= 1);
        has_ended_one
    }

    pub fn end_all(&self) {
        self.end(|_| true);
    }

    fn end(&self, is_over: impl Fn(&Stall) -> bool) -> bool {
        let mut has_ended_one = false;
        for Armed { stall, caught, .. } in self.armed.lock().unwrap().extract_if(.., |armed| is_over(&armed.stall)) {
            let Some(Caught { description, held, .. }) = caught else { continue };
            has_ended_one = true;
            if stall.cuts {
                self.history.note(format!("cut off: {description}"));
            } else {
                self.history.note(format!("let go: {description}"));
                held.release();
            }
        }
        has_ended_one
    }

    fn count_round_trip(&self, route: usize, server: Server, message: &str) -> Option<Trap> {
        let mut armed = self.armed.lock().unwrap();
        let mut waiting = armed.iter_mut().filter(|armed| armed.route == route && armed.caught.is_none());
        let Armed { stall, caught, .. } = waiting.next_back()?;
        if stall.after > 0 {
            stall.after -= 1;
            return None;
        }
        let direction = if stall.on_reply { "reply from" } else { "request to" };
        let description = format!("{}'s {direction} {server:?} ({})", Venue::name_of(route), summarize(message));
        self.history.note(format!("held: {description}"));
        let (trap, held) = Trap::new(stall.on_reply);
        *caught = Some(Caught { server, description, held });
        self.catches.notify_waiters();
        Some(trap)
    }
}

/// The names of the message's steps, or its first words if it has none.
fn summarize(message: &str) -> String {
    let words = message.split(|letter: char| !letter.is_ascii_graphic()).filter(|word| !word.is_empty());
    let is_name = |name: &&str| name.starts_with(|letter: char| letter.is_ascii_lowercase());
    let mut names: Vec<_> = words.clone().filter_map(|word| word.strip_prefix("cartback:")).filter(is_name).collect();
    names.dedup();
    if names.is_empty() {
        names = words.filter(|word| !word.starts_with(['$', '*'])).collect();
    }
    names.join(" ").chars().take(120).collect()
}
