//! Puts what a release left in MySQL and Redis on new servers.

use deadpool_redis::redis::{Client, cmd};
use serde::Deserialize;

use crate::support::{Database, Redis, Shop};

pub const SCHEMA_1: &str = include_str!("../../../sql/V1__carts_and_checkouts.sql");
pub const SCHEMA_2: &str = include_str!("../../../sql/V2__journal_metadata_and_holds.sql");

pub const RELEASE_0_1: Release = Release {
    scripts: &[SCHEMA_1, include_str!("../../fixtures/release-0.1.sql")],
    redis_dump: include_str!("../../fixtures/release-0.1.json"),
};

pub const RELEASE_0_2: Release = Release {
    scripts: &[SCHEMA_1, SCHEMA_2, include_str!("../../fixtures/release-0.2.sql"), FORGET_THE_SERVER],
    redis_dump: include_str!("../../fixtures/release-0.2.json"),
};

/// An upgrade is no failover, but the fence names the server that the dump came from.
const FORGET_THE_SERVER: &str = "UPDATE cartback_fence SET server = ''";

pub struct Release {
    scripts: &'static [&'static str],
    redis_dump: &'static str,
}

impl Release {
    pub async fn database(&self) -> Database {
        let db = Database::new().await;
        for script in self.scripts {
            db.run(script).await;
        }
        db
    }

    pub async fn redis(&self) -> Redis {
        redis_from(self.redis_dump).await
    }

    /// Starts today's binary on the release's database.
    pub async fn upgrade_beside(&self, redis: Redis) -> Shop {
        Shop::on_servers(redis, self.database().await, &["--no-flush"]).await
    }

    /// Runs the check on carts as they are first met, and again after a flush and a wipe.
    pub async fn after_upgrade(&self, check: impl AsyncFn(&Shop)) {
        for is_reloaded in [false, true] {
            let shop = self.upgrade_beside(self.redis().await).await;
            if is_reloaded {
                shop.reload().await;
            }
            check(&shop).await;
        }
    }
}

#[derive(Deserialize)]
struct RedisDump {
    replication_id: String,
    commands: Vec<Vec<Word>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Word {
    Text(String),
    Binary { hex: String },
}

impl Word {
    fn replace(&self, from: &str, to: &str) -> Vec<u8> {
        match self {
            Self::Text(text) => text.replace(from, to).into(),
            Self::Binary { hex } => hex::decode(hex.replace(&hex::encode(from), &hex::encode(to))).unwrap(),
        }
    }
}

/// An upgrade does not restart Redis, so the keys are given this one's replication id.
pub async fn redis_from(dump: &str) -> Redis {
    let redis = Redis::standalone("").await;
    let dump: RedisDump = serde_json::from_str(dump).unwrap();
    let info: String = redis.get(0, "INFO replication").await;
    let replication_id = &info.split_once("master_replid:").unwrap().1[..dump.replication_id.len()];
    let mut connection = Client::open(redis.url.as_str()).unwrap().get_connection().unwrap();
    for command in dump.commands {
        let words: Vec<_> = command.iter().map(|word| word.replace(&dump.replication_id, replication_id)).collect();
        cmd(str::from_utf8(&words[0]).unwrap()).arg(&words[1..]).exec(&mut connection).unwrap();
    }
    redis
}
