//! A shop whose every process reaches Redis and MySQL through proxies of its own.

use std::sync::Arc;

use mysql_async::Conn;
use tokio::sync::Mutex;

use super::plan::Strike;
use super::request::CartName;
use crate::support::{Database, Instance, Proxy, Redis, cartback};

pub const INSTANCES: usize = 2;

#[derive(Debug)]
pub struct Setting {
    ack: &'static str,
    flush_interval: &'static str,
}

/// With a short interval, flushes in the background meet the requests. With a long one, carts stay in the journal.
pub const SETTINGS: [Setting; 6] = [
    Setting { ack: "auto", flush_interval: "1h" },
    Setting { ack: "auto", flush_interval: "200ms" },
    Setting { ack: "mysql", flush_interval: "1s" },
    Setting { ack: "auto", flush_interval: "3s" },
    Setting { ack: "redis", flush_interval: "500ms" },
    Setting { ack: "auto", flush_interval: "500ms" },
];

impl Setting {
    pub fn survives_strikes(&self) -> bool {
        self.ack != "redis"
    }
}

/// One process's way to the servers.
pub struct Route {
    pub redis: Proxy,
    pub mysql: Proxy,
}

impl Route {
    async fn to(redis: &Redis, db: &Database) -> Self {
        Self { redis: Proxy::to(redis.nodes[0].port).await, mysql: Proxy::to(db.port).await }
    }
}

pub struct Venue {
    pub instances: Vec<Instance>,
    /// One for each instance, and then the one for commands.
    pub routes: Vec<Route>,
    pub db: Database,
    /// For looking at the tables, past the proxies.
    pub tables: Arc<Mutex<Conn>>,
    pub users: Users,
    redis: Redis,
}

impl Venue {
    pub const COMMAND_ROUTE: usize = INSTANCES;

    pub async fn open(setting: &Setting) -> Self {
        // With save points, a wipe would replace the snapshot.
        let redis = Redis::standalone("save \"\"").await;
        let db = Database::migrated().await;
        let mut routes = Vec::new();
        let mut instances = Vec::new();
        for _ in 0..INSTANCES {
            let route = Route::to(&redis, &db).await;
            let mut serve = cartback(&route.redis.redis_url(), &db.url_through(route.mysql.port));
            serve.args(["serve", "--ack", setting.ack, "--flush-interval", setting.flush_interval]);
            instances.push(Instance::start(serve).await);
            routes.push(route);
        }
        routes.push(Route::to(&redis, &db).await);
        let tables = Arc::new(Mutex::new(db.connect().await));
        Self { instances, routes, db, tables, users: Users::default(), redis }
    }

    /// What a history calls the process on this route.
    pub fn name_of(route: usize) -> String {
        if route == Self::COMMAND_ROUTE { "command".into() } else { format!("instance {route}") }
    }

    pub async fn strike(&mut self, strike: Strike) {
        let key_of = |cart| format!("*:cart:{}", self.users.id(cart));
        match strike {
            Strike::Wipe => self.redis.wipe().await,
            Strike::TakeSnapshot => self.redis.run(0, "SAVE").await,
            Strike::RestartFromSnapshot => self.redis.nodes[0].restart().await.unwrap(),
            Strike::DeleteCart(cart) => drop(self.redis.evict(&key_of(cart)).await),
            Strike::DeleteDirtySetOf(cart) => {
                self.redis.on_keys(&key_of(cart), "redis.call('DEL', (key:gsub(':cart:.*', ':dirty')))").await;
            }
        }
    }
}

/// Each episode has users of its own.
#[derive(Clone, Copy, Default)]
pub struct Users {
    episode: u64,
}

impl Users {
    pub fn next(self) -> Self {
        Self { episode: self.episode + 1 }
    }

    pub fn id(self, cart: CartName) -> String {
        format!("{}-{cart}", self.episode)
    }
}
