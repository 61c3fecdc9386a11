//! Sends an episode's requests, and records their answers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use serde_json::{Value, json};

use super::history::History;
use super::request::{Answer, CARTS, CartName, Change, CheckoutNumber, Key, Request};
use super::venue::{Users, Venue};
use crate::support::{Api, Reply, cartback, run};

#[derive(Clone)]
pub struct Client {
    users: Users,
    history: History,
    apis: Vec<Api>,
    tables: Arc<tokio::sync::Mutex<Conn>>,
    /// Redis and MySQL, as commands reach them.
    command_urls: (String, String),
    checkout_ids: Arc<Mutex<Vec<String>>>,
}

impl Client {
    pub fn new(venue: &Venue, history: &History) -> Self {
        let route = &venue.routes[Venue::COMMAND_ROUTE];
        Self {
            users: venue.users,
            history: history.clone(),
            apis: venue.instances.iter().map(|instance| instance.api.clone()).collect(),
            tables: venue.tables.clone(),
            command_urls: (route.redis.redis_url(), venue.db.url_through(route.mysql.port)),
            checkout_ids: Arc::default(),
        }
    }

    pub fn known_checkouts(&self) -> usize {
        self.checkout_ids.lock().unwrap().len()
    }

    /// Says whether it was answered. If the answer promises that carts are stored, this looks at the tables too.
    pub async fn call(&self, route: usize, request: Request) -> bool {
        let started = self.history.now();
        let answer = self.ask(route, request).await;
        let is_answered = answer != Answer::Unavailable;
        self.history.record(&Venue::name_of(route), request, started, answer);
        let stored = match &request {
            Request::Sync(cart) | Request::Erase(cart) if is_answered => std::slice::from_ref(cart),
            Request::Flush if is_answered => &CARTS,
            _ => &[],
        };
        for cart in stored {
            self.select(Request::SelectLines(cart), started).await;
        }
        is_answered
    }

    /// The tables may lag, but must show a state that the carts had at some time since `stored_since`.
    pub async fn select(&self, request: Request, stored_since: Duration) {
        let answer = self.ask(Venue::COMMAND_ROUTE, request).await;
        self.history.record("tables", request, stored_since, answer);
    }

    async fn ask(&self, route: usize, request: Request) -> Answer {
        let api = |key: Option<Key>| key.map_or_else(|| self.apis[route].clone(), |key| self.apis[route].keyed(key));
        let user = |cart| self.users.id(cart);
        let id = |checkout: CheckoutNumber| self.checkout_ids.lock().unwrap()[checkout].clone();
        let reply = match request {
            Request::Read(cart) => api(None).cart(&user(cart)).await,
            Request::Write { cart, change, key } => match change {
                Change::Add(product, quantity) => api(key).add(&user(cart), product, quantity).await,
                Change::Set(product, quantity) => api(key).set(&user(cart), product, quantity).await,
                Change::Remove(product) => api(key).remove(&user(cart), product).await,
            },
            Request::Sync(cart) => api(None).sync(&user(cart)).await,
            Request::Merge { into, from, key } => api(key).merge(&user(into), &user(from), "sum").await,
            Request::CheckOut { cart, holds, key } => {
                // The key in the metadata tells this checkout from others of the same cart version.
                let body = json!({"metadata": {"key": key}, "hold_for": holds.then_some("1h")});
                api(Some(key)).check_out_with(&user(cart), body).await
            }
            Request::Complete { checkout, paid: true } => api(None).complete_paid(&id(checkout), "order").await,
            Request::Complete { checkout, paid: false } => api(None).complete_by_id(&id(checkout), "order").await,
            Request::Cancel { checkout } => api(None).cancel(&id(checkout)).await,
            Request::Erase(cart) => api(None).erase(&user(cart)).await,
            Request::Flush => api(None).flush().await,
            Request::Purge(cart) => return self.purge(cart).await,
            Request::SelectLines(cart) => return self.select_lines(cart).await,
            Request::SelectCheckouts => return self.select_checkouts().await,
        };
        self.understand(request, &reply)
    }

    fn understand(&self, request: Request, reply: &Reply) -> Answer {
        let text = |field: &str| reply.body[field].as_str().unwrap_or_default().to_owned();
        let lines = || reply.pairs().into_iter().collect();
        match (reply.status, request) {
            (503, _) => Answer::Unavailable,
            (404 | 409, _) => Answer::Refused(text("code")),
            _ if !reply.succeeded() => Answer::Broken(format!("{} {}", reply.status, reply.body)),
            (_, Request::Erase(_) | Request::Flush) => Answer::Done,
            (_, Request::CheckOut { .. }) => Answer::Checkout(self.number_of(reply.checkout_id()), lines()),
            (_, Request::Complete { .. } | Request::Cancel { .. }) => Answer::Status(text("status")),
            _ => Answer::Cart(lines()),
        }
    }

    fn number_of(&self, checkout_id: String) -> CheckoutNumber {
        let mut ids = self.checkout_ids.lock().unwrap();
        ids.iter().position(|known| *known == checkout_id).unwrap_or_else(|| {
            ids.push(checkout_id);
            ids.len() - 1
        })
    }

    async fn purge(&self, cart: CartName) -> Answer {
        let mut purge = cartback(&self.command_urls.0, &self.command_urls.1);
        purge.args(["purge", "--idle-for", "1ms", "--prefix", &self.users.id(cart)]);
        let output = run(purge).await;
        match output.code {
            0 if output.stdout.contains("deleted: 1") => Answer::Done,
            0 if output.stdout.contains("deleted: 0") => Answer::Kept,
            1 => Answer::Unavailable,
            _ => Answer::Broken(format!("{output:?}")),
        }
    }

    async fn select_lines(&self, cart: CartName) -> Answer {
        let user = self.users.id(cart);
        let select = format!("SELECT product_id, quantity FROM cartback_items WHERE user_id = '{user}'");
        let rows: Vec<(String, u64)> = self.tables.lock().await.query(select).await.unwrap();
        Answer::Cart(rows.into_iter().collect())
    }

    async fn select_checkouts(&self) -> Answer {
        let users = self.users.id("%");
        let select = format!("SELECT metadata, status FROM cartback_checkouts WHERE user_id LIKE '{users}'");
        let key_in = |metadata: &str| serde_json::from_str::<Value>(metadata).unwrap()["key"].as_u64().unwrap() as Key;
        let rows: Vec<(String, String)> = self.tables.lock().await.query(select).await.unwrap();
        let mut checkouts: Vec<_> = rows.into_iter().map(|(metadata, status)| (key_in(&metadata), status)).collect();
        checkouts.sort();
        Answer::Checkouts(checkouts)
    }
}
