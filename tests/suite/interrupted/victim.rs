//! An instance whose requests can be paused before any message to Redis or MySQL.

use crate::support::steps::{APPEND, COMMIT};
use crate::support::{Instance, Proxy, Redis, Reply, Shop};

/// Which messages count as steps, by the text that they contain.
pub type Steps = &'static [&'static str];

const CALL_TO_REDIS: &str = ":cart:";
const READ_FROM_MYSQL: &str = "cartback_c";

pub const CALLS_TO_REDIS: Steps = &[CALL_TO_REDIS];

/// The messages that may change something for good. A crash before any other is like one before the next of these.
pub const EFFECTS: Steps = &[CALL_TO_REDIS, COMMIT, APPEND];

/// The effects, and the reads that they rest on.
pub const READS_AND_EFFECTS: Steps = &[CALL_TO_REDIS, COMMIT, APPEND, READ_FROM_MYSQL];

pub struct Victim {
    pub instance: Instance,
    pub mysql: Proxy,
    redis: Proxy,
}

/// A step that is held back. Dropping this without `resume` cuts its connection.
pub struct Pause {
    pub message: String,
    release: Box<dyn FnOnce()>,
}

impl Pause {
    pub fn resume(self) {
        (self.release)();
    }
}

impl Victim {
    /// A shop, and a second instance of it.
    pub async fn and_shop(ack: &str) -> (Self, Shop) {
        let shop = Shop::on(Redis::standalone("").await, &[ack]).await;
        let redis = Proxy::to(shop.redis.nodes[0].port).await;
        let mysql = Proxy::to(shop.db.port).await;
        let redis_url = format!("redis://127.0.0.1:{}", redis.port);
        let mysql_url = shop.db.url_through(mysql.port);
        let instance = shop.another_instance(&[ack, "--redis-url", &redis_url, "--mysql-url", &mysql_url]).await;
        (Self { instance, mysql, redis }, shop)
    }

    /// Lets `count` steps of the request through, and holds the next. If it has no more, this gives its reply.
    pub async fn pause_after(
        &self,
        mut count: usize,
        steps: Steps,
        mut request: impl Future<Output = Reply> + Unpin,
    ) -> Result<Pause, Reply> {
        let proxies = [&self.redis, &self.mysql];
        let mut traps = proxies.map(|proxy| {
            proxy.take_sent();
            proxy.hold_request("")
        });
        let outcome = loop {
            let [redis, mysql] = &mut traps;
            let server = tokio::select! {
                () = redis.reached() => 0,
                () = mysql.reached() => 1,
                reply = &mut request => break Err(reply),
            };
            let message = proxies[server].take_sent();
            let held = std::mem::replace(&mut traps[server], proxies[server].hold_request(""));
            if steps.iter().any(|step| message.contains(step)) {
                if count == 0 {
                    break Ok(Pause { message, release: Box::new(move || held.release()) });
                }
                count -= 1;
            }
            held.release();
        };
        // A proxy has one trap, so this takes the last one away.
        for proxy in proxies {
            proxy.hold_request("text that is never sent");
        }
        outcome
    }
}
