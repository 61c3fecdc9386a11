//! Plays a plan, then lets the shop come to rest and looks at all that it holds.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::client::Client;
use super::history::History;
use super::plan::{Move, Plan, Stall, Strike};
use super::request::{Answer, CARTS, Request};
use super::stalls::Stalls;
use super::venue::{INSTANCES, Venue};

/// How long a move waits for a call that may be stuck behind a stall. It decides only which histories are met.
const PATIENCE: Duration = Duration::from_millis(100);
/// The same, while nothing is held.
const LONG_PATIENCE: Duration = Duration::from_secs(2);
/// A shop that does not answer for this long, with nothing in its way, has failed.
const TIME_TO_RECOVER: Duration = Duration::from_secs(30);

pub async fn play(venue: &mut Venue, plan: &Plan) -> History {
    venue.users = venue.users.next();
    let history = History::begin();
    let client = Client::new(venue, &history);
    let stalls = Stalls::watch(&venue.routes, &history);
    let mut episode = Episode { venue, history, client, stalls, calls: JoinSet::new() };
    for &next in &plan.moves {
        episode.make(next).await;
    }
    episode.finish().await;
    episode.history
}

struct Episode<'a> {
    venue: &'a mut Venue,
    history: History,
    client: Client,
    stalls: Stalls,
    calls: JoinSet<()>,
}

impl Episode<'_> {
    async fn make(&mut self, next: Move) {
        if !matches!(next, Move::Meanwhile { .. }) && self.stalls.count_move() {
            // What was held gets a moment to land.
            let _ = timeout(PATIENCE / 2, self.join_calls()).await;
        }
        match next {
            Move::Send { request, instance, stall, races } => self.send(request, instance, stall, races).await,
            Move::Meanwhile { requests, instance, stall } => {
                let route = self.free_instance(instance);
                self.start(route, requests.to_vec(), stall, false).await;
            }
            Move::Strike(strike) => self.strike(strike).await,
            Move::Pause(pause) => sleep(pause).await,
        }
    }

    async fn send(&mut self, mut request: Request, instance: usize, stall: Option<Stall>, races: bool) {
        if let Request::Complete { checkout, .. } | Request::Cancel { checkout } = &mut request {
            // Some of the checkouts that the plan counted on may not have opened.
            let Some(known) = checkout.checked_rem(self.client.known_checkouts()) else { return };
            *checkout = known;
        }
        let is_command = matches!(request, Request::Purge(_));
        let route = if is_command { Venue::COMMAND_ROUTE } else { self.free_instance(instance) };
        self.start(route, vec![request], stall, races).await;
    }

    /// Requests share a connection to Redis, so those behind a stall there would only queue.
    fn free_instance(&self, planned: usize) -> usize {
        if self.stalls.holds_redis_of(planned) { (planned + 1) % INSTANCES } else { planned }
    }

    async fn start(&mut self, route: usize, requests: Vec<Request>, stall: Option<Stall>, races: bool) {
        if let Some(stall) = stall {
            self.stalls.arm(route, stall);
        }
        let client = self.client.clone();
        let (end, ended) = tokio::sync::oneshot::channel::<()>();
        self.calls.spawn(async move {
            join_all(requests.into_iter().map(|request| client.call(route, request))).await;
            drop(end);
        });
        if !races {
            let patience = if self.stalls.holds_any() { PATIENCE } else { LONG_PATIENCE };
            tokio::select! {
                _ = timeout(patience, ended) => {}
                () = self.stalls.next_catch() => {}
            }
        }
    }

    async fn strike(&mut self, strike: Strike) {
        self.history.note(format!("Redis: {strike:?}"));
        self.venue.strike(strike).await;
    }

    async fn join_calls(&mut self) {
        while let Some(call) = self.calls.join_next().await {
            call.unwrap();
        }
    }

    /// It stops at the first request that is never answered.
    async fn finish(&mut self) -> Option<()> {
        self.stalls.end_all();
        self.join_calls().await;
        self.history.note("nothing is held from here on".into());
        self.insist(Request::Flush).await?;

        // A sync finishes any merge or decision that was cut off.
        let stored_since = self.history.now();
        for cart in CARTS {
            self.insist(Request::Sync(cart)).await?;
        }
        self.client.select(Request::SelectCheckouts, stored_since).await;

        for cart in CARTS {
            self.strike(Strike::DeleteCart(cart)).await;
            self.insist(Request::Read(cart)).await?;
        }
        Some(())
    }

    async fn insist(&self, request: Request) -> Option<()> {
        let deadline = Instant::now() + TIME_TO_RECOVER;
        let instance = 0;
        let mut pause = PATIENCE;
        while !self.client.call(instance, request).await {
            if Instant::now() > deadline {
                let answer = Answer::Broken(format!("unavailable for {TIME_TO_RECOVER:?}"));
                self.history.record(&Venue::name_of(instance), request, self.history.now(), answer);
                return None;
            }
            sleep(pause).await;
            pause *= 2;
        }
        Some(())
    }
}
