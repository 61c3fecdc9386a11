//! The usual write-back cache: a pool checkout for each request, EXISTS, then MULTI with HSET,
//! SADD and HGETALL. Every 3 s, dirty carts go to MySQL in multi-row upserts of 500 carts.

use std::sync::Arc;
use std::time::Duration;

use deadpool_redis::redis::io::tcp::TcpSettings;
use deadpool_redis::redis::{AsyncCommands, AsyncConnectionConfig, IntoConnectionInfo, cmd, pipe};
use deadpool_redis::{Connection, Manager};
use mysql_async::Value;
use mysql_async::prelude::Queryable;
use tokio::sync::Mutex;

use super::{Design, Lines, SELECT, UPSERT};

const DIRTY: &str = "textbook:dirty";

pub struct Textbook {
    pub redis: deadpool_redis::Pool,
    pub mysql: mysql_async::Pool,
    /// One flush at a time, or an older one could overwrite a newer.
    pub turns: Arc<Mutex<()>>,
}

fn key(user: &str) -> String {
    format!("textbook:cart:{user}")
}

impl Textbook {
    pub fn new(redis_url: &str, mysql: mysql_async::Pool) -> Self {
        let server =
            redis_url.into_connection_info().unwrap().set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let patient = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let redis = deadpool_redis::Pool::builder(Manager::new_with_config(server, patient).unwrap()).max_size(64);
        Self { redis: redis.build().unwrap(), mysql, turns: Arc::default() }
    }

    pub async fn flush_forever(self) {
        let mut ticks = tokio::time::interval(Duration::from_secs(3));
        loop {
            ticks.tick().await;
            self.flush().await;
        }
    }

    async fn load(&self, redis: &mut Connection, user: &str) -> Lines {
        let lines: Lines = self.mysql.get_conn().await.unwrap().exec(SELECT, (user,)).await.unwrap();
        if !lines.is_empty() {
            let () = redis.hset_multiple(key(user), &lines).await.unwrap();
        }
        lines
    }
}

impl Design for Textbook {
    async fn get(&self, user: &str) -> Lines {
        let mut redis = self.redis.get().await.unwrap();
        let lines: Lines = redis.hgetall(key(user)).await.unwrap();
        if lines.is_empty() { self.load(&mut redis, user).await } else { lines }
    }

    async fn set(&self, user: &str, product: &str, quantity: u32) -> Lines {
        let (mut redis, key) = (self.redis.get().await.unwrap(), key(user));
        if !redis.exists::<_, bool>(&key).await.unwrap() {
            self.load(&mut redis, user).await;
        }
        let mut write = pipe();
        write.atomic().hset(&key, product, quantity).ignore().sadd(DIRTY, user).ignore().hgetall(&key);
        write.query_async::<(Lines,)>(&mut redis).await.unwrap().0
    }

    async fn flush(&self) {
        let _turn = self.turns.lock().await;
        let mut redis = self.redis.get().await.unwrap();
        let dirty: usize = redis.scard(DIRTY).await.unwrap();
        // All at once, so that a cart which changes again waits for the next flush.
        let mut users: Vec<String> = cmd("SPOP").arg(DIRTY).arg(dirty).query_async(&mut redis).await.unwrap();
        users.sort_unstable();
        for users in users.chunks(500) {
            let mut reads = pipe();
            for user in users {
                reads.hgetall(key(user));
            }
            let carts: Vec<Lines> = reads.query_async(&mut redis).await.unwrap();
            let quote = |text: &str| Value::from(text).as_sql(false);
            let rows = users.iter().zip(&carts).flat_map(|(user, lines)| {
                lines.iter().map(move |(product, quantity)| format!("({},{},{quantity})", quote(user), quote(product)))
            });
            let upsert = UPSERT.replace("(?, ?, ?)", &rows.collect::<Vec<_>>().join(","));
            self.mysql.get_conn().await.unwrap().query_drop(upsert).await.unwrap();
        }
    }
}
