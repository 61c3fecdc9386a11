//! A Redis, a database and one instance: what most tests need.

use std::ops::Deref;
use std::process::Command;
use std::time::Duration;

use cartback::dev::DURABLE;
use futures_util::StreamExt;

use super::{Api, Database, Instance, Output, Proxy, Redis, cartback, run};

pub struct Shop {
    pub instance: Instance,
    pub redis: Redis,
    pub db: Database,
}

impl Shop {
    /// On a durable Redis, or a durable Cluster if `CARTBACK_TEST_TOPOLOGY` is `cluster`.
    pub async fn open(flags: &[&str]) -> Self {
        let redis = match std::env::var("CARTBACK_TEST_TOPOLOGY").as_deref() {
            Ok("cluster") => Redis::cluster(DURABLE, false).await,
            _ => Redis::standalone(DURABLE).await,
        };
        Self::on(redis, flags).await
    }

    /// On a Redis that restarts from its last `SAVE`, or empty.
    pub async fn on_stock_redis(flags: &[&str]) -> Self {
        Self::on(Redis::standalone("").await, flags).await
    }

    pub async fn on(redis: Redis, flags: &[&str]) -> Self {
        Self::on_servers(redis, Database::migrated().await, flags).await
    }

    pub async fn on_servers(redis: Redis, db: Database, flags: &[&str]) -> Self {
        let instance = Instance::start(command(&redis, &db, &[&["serve"], flags].concat())).await;
        Self { instance, redis, db }
    }

    pub async fn another_instance(&self, flags: &[&str]) -> Instance {
        Instance::start(self.command(&[&["serve"], flags].concat())).await
    }

    /// Another instance, which reaches MySQL through a proxy.
    pub async fn behind_mysql_proxy(&self, flags: &[&str]) -> (Instance, Proxy) {
        let proxy = Proxy::to(self.db.port).await;
        let url = format!("--mysql-url={}", self.db.url_through(proxy.port));
        (self.another_instance(&[flags, &[&url]].concat()).await, proxy)
    }

    /// Another instance, which reaches a standalone Redis through a proxy.
    pub async fn behind_redis_proxy(&self, flags: &[&str]) -> (Instance, Proxy) {
        let proxy = Proxy::to(self.redis.nodes[0].port).await;
        let url = format!("--redis-url={}", proxy.redis_url());
        (self.another_instance(&[flags, &[&url]].concat()).await, proxy)
    }

    /// Another instance, with a proxy before a standalone Redis and one before MySQL.
    pub async fn behind_proxies(&self, flags: &[&str]) -> (Instance, Proxy, Proxy) {
        let redis = Proxy::to(self.redis.nodes[0].port).await;
        let url = format!("--redis-url={}", redis.redis_url());
        let (instance, mysql) = self.behind_mysql_proxy(&[flags, &[&url]].concat()).await;
        (instance, redis, mysql)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        command(&self.redis, &self.db, arguments)
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        run(self.command(arguments)).await
    }

    /// Why `serve` will not start with these flags.
    pub async fn refusal_to_serve(&self, flags: &[&str]) -> String {
        refusal_to_serve(self.command(&[&["serve"], flags].concat())).await
    }

    /// Flushes and wipes Redis, so that the next read shows what MySQL holds.
    pub async fn reload(&self) {
        self.flush().await.ok();
        self.redis.wipe().await;
    }

    /// Checks the cart's lines now, and again after a reload.
    pub async fn assert_lasting(&self, user: &str, lines: &str) {
        let before = self.cart(user).await;
        assert_eq!(before.lines(), lines);
        self.reload().await;
        assert_eq!(self.cart(user).await.body, before.body, "after a reload");
    }

    /// Checks that the cart is empty now, and unknown after a reload.
    pub async fn assert_erased(&self, user: &str) {
        assert_eq!(self.cart(user).await.lines(), "");
        self.reload().await;
        assert_eq!(self.cart(user).await.version(), 0, "after a reload");
    }

    /// Stores every cart, and makes them all 100 days old.
    pub async fn make_old(&self) {
        self.flush().await.ok();
        self.db.run("UPDATE cartback_carts SET updated_at = updated_at - INTERVAL 100 DAY").await;
    }

    /// Sets one line in the carts of `user0` up to `user<count>`.
    pub async fn set_for_many(&self, count: usize, product: &str, quantity: u64) {
        let api = &self.minimal();
        let set = |user| async move { drop(api.set(&format!("user{user}"), product, quantity).await.ok()) };
        futures_util::stream::iter(0..count).for_each_concurrent(64, set).await;
    }
}

/// The error that this `serve` command has to end with.
pub async fn refusal_to_serve(mut serve: Command) -> String {
    serve.env("CARTBACK_LISTEN", "127.0.0.1:0");
    let output = tokio::time::timeout(Duration::from_secs(30), run(serve)).await.expect("it has started");
    assert_eq!(output.code, 1, "{output:?}");
    output.stderr
}

/// Nothing is flushed in the background unless a test asks for it.
fn command(redis: &Redis, db: &Database, arguments: &[&str]) -> Command {
    let mut command = cartback(&redis.url, &db.url);
    command.env("CARTBACK_FLUSH_INTERVAL", "1h").args(arguments);
    command
}

impl Deref for Shop {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.instance
    }
}
