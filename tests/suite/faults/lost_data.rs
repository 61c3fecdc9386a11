//! Redis loses data, and its recovery is disturbed: each under the default ack, on each topology.

use std::time::Instant;

use futures_util::future::join_all;

use super::stage::Stage;
use crate::support::steps::{BEGIN_GENERATION, READ_JOURNAL, RECORD_RECOVERY};
use crate::support::{Database, Proxy, Redis, eventually};

macro_rules! on_every_topology {
    ($($fault:ident),*) => {$(
        mod $fault {
            use super::*;

            #[tokio::test]
            async fn standalone() {
                $fault(Redis::standalone("").await).await;
            }

            #[tokio::test]
            async fn sentinel() {
                $fault(Redis::sentinel().await).await;
            }

            #[tokio::test]
            async fn cluster() {
                $fault(Redis::cluster("", false).await).await;
            }
        }
    )*};
}

on_every_topology!(wiped_and_evicted, recovery_disturbed, two_primaries_take_turns);

/// The keys of each kind: a pattern, and a test in Lua.
const KINDS_OF_KEY: [(&str, &str); 4] = [
    ("*:cart:*", "redis.call('HGET', key, 'stored')"),
    ("*:dirty", "true"),
    ("*:cart:*", "redis.call('HGET', key, 'lease')"),
    ("*:cart:*", "redis.call('HGET', key, 'head') and redis.call('TTL', key) > 0"),
];

async fn wiped_and_evicted(redis: Redis) {
    let lose_data = async |stage: &mut Stage| {
        for (pattern, is_of_kind) in KINDS_OF_KEY {
            let evict = format!("return {is_of_kind} and redis.call('DEL', key)");
            eventually(is_of_kind, async || stage.redis.on_keys(pattern, &evict).await > 0).await;
            stage.carry_on().await;
        }
        for _ in 0..2 {
            stage.redis.wipe().await;
            stage.carry_on().await;
        }
    };
    Stage::new(redis, &[]).await.survives(lose_data).await;
}

async fn recovery_disturbed(redis: Redis) {
    let db = Database::new().await;
    let mysql = Proxy::to(db.port).await;
    let stage = Stage::on(redis, db.clone(), &["--mysql-url", &db.url_through(mysql.port)]).await;
    let disturb = async |stage: &mut Stage| {
        run_two_recoveries_at_once(stage, &mysql).await;
        kill_recovery_at_each_step(stage, &mysql).await;
    };
    stage.survives(disturb).await;
}

async fn run_two_recoveries_at_once(stage: &mut Stage, mysql: &Proxy) {
    for step in [BEGIN_GENERATION, READ_JOURNAL] {
        let mut first = mysql.hold_request(step);
        stage.redis.wipe().await;
        first.reached().await;

        let mut second = mysql.hold_request(step);
        stage.redis.wipe().await;
        second.reached().await;

        first.release();
        second.release();
        stage.carry_on().await;
    }
}

/// With the lease taken, the generation begun, the journal read, and the shards sealed.
async fn kill_recovery_at_each_step(stage: &mut Stage, mysql: &Proxy) {
    let holds = [Proxy::hold_request, Proxy::hold_reply, Proxy::hold_reply, Proxy::hold_request];
    for (hold, step) in holds.into_iter().zip([BEGIN_GENERATION, BEGIN_GENERATION, READ_JOURNAL, RECORD_RECOVERY]) {
        let mut held = hold(mysql, step);
        stage.redis.wipe().await;
        held.reached().await;

        // We cannot tell whose recovery we caught, so all three are killed.
        stage.instances.iter_mut().for_each(|instance| instance.process.kill());
        drop(held);
        join_all(stage.instances.iter_mut().map(|instance| instance.restart())).await;
        stage.carry_on().await;
    }
}

async fn two_primaries_take_turns(redis: Redis) {
    let rival = Redis::standalone("").await;
    let take_turns = async |stage: &mut Stage| {
        let began = Instant::now();
        stage.move_last_instance(&rival.url).await;
        eventually("the rival has taken the shards back three times", async || {
            stage.instances[2].metric(r#"recoveries_total{cause="deposed"}"#).await >= 3.0
        })
        .await;
        stage.move_last_instance(&stage.redis.url.clone()).await;
        stage.excuse_stale_reads_since(began).await;
    };
    Stage::new(redis, &[]).await.survives(take_turns).await;
}
