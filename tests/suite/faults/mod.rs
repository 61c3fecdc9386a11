//! Faults under traffic, with the whole history checked afterwards. `CARTBACK_TEST_SEED` varies
//! what the shoppers do and when the fault strikes.

mod failover;
mod history;
mod lost_data;
mod purging;
mod replicas;
mod stage;
mod traffic;

use cartback::dev::{DURABLE, MySqlServer};
use nix::sys::signal::Signal;
use rand::RngExt;

use self::stage::Stage;
use crate::support::{Database, Proxy, Redis, eventually, scratch};

/// The `redis` ack, on a Redis that deserves it.
async fn trusted() -> Stage {
    Stage::new(Redis::standalone(DURABLE).await, &["--ack=redis"]).await
}

async fn stock() -> Stage {
    Stage::new(Redis::standalone("").await, &[]).await
}

async fn kill_redis_twice(stage: &mut Stage) {
    for _ in 0..2 {
        stage.redis.nodes[0].restart().await.unwrap();
        stage.carry_on().await;
    }
}

/// Strikes while a flush is held, rows locked, just before its commit.
async fn signal_mid_flush(ack: &str, signal: Signal) {
    let redis = Redis::standalone(DURABLE).await;
    let db = Database::new().await;
    let mysql = Proxy::to(db.port).await;
    let stage = Stage::on(redis, db.clone(), &[ack, "--mysql-url", &db.url_through(mysql.port)]).await;
    stage
        .survives(async |stage| {
            // We cannot tell whose flush we caught, so all three are struck, and the first comes back alone.
            let mut commit = mysql.hold_request("INSERT INTO cartback_items");
            commit.reached().await;
            stage.instances.iter_mut().for_each(|instance| instance.process.signal(signal));
            stage.instances[0].restart().await;
            stage.carry_on().await;
            drop(commit);
            for instance in &mut stage.instances[1..] {
                match signal {
                    Signal::SIGSTOP => instance.process.signal(Signal::SIGCONT),
                    _ => instance.restart().await,
                }
            }
        })
        .await;
}

#[tokio::test]
async fn instances_killed_mid_flush() {
    for ack in ["--ack=auto", "--ack=redis", "--ack=mysql"] {
        signal_mid_flush(ack, Signal::SIGKILL).await;
    }
}

#[tokio::test]
async fn instances_frozen_mid_flush() {
    signal_mid_flush("--ack=auto", Signal::SIGSTOP).await;
}

#[tokio::test]
async fn instances_frozen_mid_flush_under_mysql_ack() {
    signal_mid_flush("--ack=mysql", Signal::SIGSTOP).await;
}

#[tokio::test]
async fn instances_stopped_under_load() {
    let rolling_restart = async |stage: &mut Stage| {
        for signal in [Signal::SIGTERM, Signal::SIGINT] {
            let instance = &mut stage.instances[stage.random.random_range(0..3)];
            instance.process.signal(signal);
            assert!(instance.process.exited().await.unwrap().success());
            instance.restart().await;
            stage.carry_on().await;
        }
    };
    stock().await.survives(rolling_restart).await;
}

#[tokio::test]
async fn mysql_killed() {
    let folder = scratch();
    let mut mysql = MySqlServer::start(folder.path(), Database::QUICK_SERVER).await.unwrap();
    for ack in ["--ack=auto", "--ack=redis"] {
        let stage = Stage::on(Redis::standalone(DURABLE).await, Database::on(&mysql).await, &[ack]).await;
        stage.survives(async |_| mysql.restart().await.unwrap()).await;
    }
}

#[tokio::test]
async fn durable_redis_killed_under_redis_ack() {
    trusted().await.survives(kill_redis_twice).await;
}

#[tokio::test]
async fn stock_redis_killed() {
    stock().await.survives(kill_redis_twice).await;
}

#[tokio::test]
async fn stock_redis_killed_under_mysql_ack() {
    Stage::new(Redis::standalone("").await, &["--ack=mysql"]).await.survives(kill_redis_twice).await;
}

#[tokio::test]
async fn the_checker_sees_the_loss_when_a_stock_redis_is_trusted_and_killed() {
    let stage = Stage::new(Redis::standalone("").await, &["--ack=redis", "--flush-interval=3s"]).await;
    let violations = stage.violations(kill_redis_twice).await;
    assert!(violations.iter().any(|violation| violation.starts_with("lost or doubled")), "{violations:#?}");
}

#[tokio::test]
async fn redis_back_from_an_old_snapshot() {
    let go_back = async |stage: &mut Stage| {
        stage.redis.run(0, "SAVE").await;
        stage.carry_on().await;
        kill_redis_twice(stage).await;
    };
    stock().await.survives(go_back).await;
}

#[tokio::test]
async fn redis_full_under_noeviction() {
    let fill = async |stage: &mut Stage| {
        stage.redis.run(0, "CONFIG SET maxmemory-policy noeviction maxmemory 1").await;
        stage.until_felt().await;
        eventually("the flusher drains it all the same", async || {
            stage.instances[0].status().await["dirty_carts"] == 0
        })
        .await;
        stage.redis.run(0, "CONFIG SET maxmemory 0").await;
    };
    stock().await.survives(fill).await;
}

/// Squeezes Redis again and again, so that it evicts whatever it may in the middle of things.
async fn squeeze(stage: &mut Stage) {
    for _ in 0..10 {
        stage.redis.run(0, "CONFIG SET maxmemory 1").await;
        stage.until_felt().await;
        stage.redis.run(0, "CONFIG SET maxmemory 0").await;
        tokio::time::sleep(std::time::Duration::from_millis(stage.random.random_range(50..200))).await;
    }
    assert!(!stage.redis.get::<String>(0, "INFO stats").await.contains("evicted_keys:0"));
}

#[tokio::test]
async fn redis_full_under_allkeys_lru() {
    let redis = Redis::standalone("maxmemory-policy allkeys-lru").await;
    Stage::new(redis, &[]).await.survives(squeeze).await;
}

#[tokio::test]
async fn redis_full_under_volatile_lru_and_redis_ack() {
    trusted().await.survives(squeeze).await;
}

#[tokio::test]
async fn scripts_flushed() {
    let forget = async |stage: &mut Stage| {
        for _ in 0..3 {
            stage.redis.run(0, "SCRIPT FLUSH").await;
            stage.carry_on().await;
        }
    };
    stock().await.survives(forget).await;
}

async fn break_connections(ack: &str, fault: fn(&Proxy)) {
    let redis = Redis::standalone(DURABLE).await;
    let db = Database::new().await;
    let proxies = [Proxy::to(redis.nodes[0].port).await, Proxy::to(db.port).await];
    let redis_url = proxies[0].redis_url();
    let mysql_url = db.url_through(proxies[1].port);
    let stage = Stage::on(redis, db, &[ack, "--redis-url", &redis_url, "--mysql-url", &mysql_url]).await;
    stage
        .survives(async |stage| {
            for proxy in &proxies {
                fault(proxy);
                stage.until_felt().await;
                proxy.restore();
                stage.carry_on().await;
            }
        })
        .await;
}

#[tokio::test]
async fn connections_cut() {
    for ack in ["--ack=auto", "--ack=redis", "--ack=mysql"] {
        break_connections(ack, Proxy::cut).await;
    }
}

#[tokio::test]
async fn connections_hung_under_redis_ack() {
    break_connections("--ack=redis", Proxy::hang).await;
}

#[tokio::test]
async fn connections_hung() {
    break_connections("--ack=auto", Proxy::hang).await;
}
