//! Sentinel and Cluster: failovers to a replica that lacks writes, and resharding.

use std::time::{Duration, Instant};

use cartback::dev::DURABLE;

use super::stage::Stage;
use crate::support::{Proxy, Redis, eventually, query, send};

async fn let_the_replica_lag(stage: &mut Stage) {
    stage.redis.cut_off_replica().await;
    stage.carry_on().await;
}

async fn sentinel() -> Stage {
    Stage::new(Redis::sentinel().await, &[]).await
}

#[tokio::test]
async fn sentinel_failover_with_the_old_primary_dead() {
    let fail_over = async |stage: &mut Stage| {
        let_the_replica_lag(stage).await;
        stage.redis.nodes[0].process.kill();
        stage.redis.wait_for(1, "INFO replication", "role:master").await;
    };
    sentinel().await.survives(fail_over).await;
}

pub async fn promote_beside_the_old_primary(stage: &mut Stage) {
    // The sentinels cannot demote it, so it goes on taking writes from whoever sends them.
    stage.redis.run(0, "ACL SETUSER default -slaveof -replicaof").await;
    let began = Instant::now();
    let sentinel = stage.redis.sentinels[0].port;
    eventually("the failover starts", async || query::<()>(sentinel, "SENTINEL FAILOVER carts").await.is_ok()).await;
    eventually("every instance has followed", async || {
        stage.instances.iter().all(|instance| instance.process.log().contains("primaries changed"))
    })
    .await;
    stage.excuse_stale_reads_since(began).await;
    stage.redis.wait_for(0, "INFO replication", "role:master").await;
}

#[tokio::test]
async fn sentinel_failover_with_the_old_primary_still_reachable() {
    let fail_over = async |stage: &mut Stage| {
        let_the_replica_lag(stage).await;
        promote_beside_the_old_primary(stage).await;
    };
    sentinel().await.survives(fail_over).await;
}

#[tokio::test]
async fn managed_failover_behind_one_address() {
    survives_managed_failover(&[]).await;
}

pub async fn survives_managed_failover(flags: &[&str]) {
    let mut redis = Redis::with_replica("").await;
    let address = Proxy::to(redis.nodes[0].port).await;
    redis.url = address.redis_url();
    let fail_over = async |stage: &mut Stage| {
        let_the_replica_lag(stage).await;
        let promoted = stage.redis.nodes[1].port;
        stage.redis.run(1, "REPLICAOF NO ONE").await;
        stage.redis.run(0, &format!("REPLICAOF 127.0.0.1 {promoted}")).await;
        address.point_at(promoted);
    };
    Stage::new(redis, flags).await.survives(fail_over).await;
}

#[tokio::test]
async fn cluster_failover() {
    let fail_over = async |stage: &mut Stage| {
        let_the_replica_lag(stage).await;
        stage.redis.nodes[0].process.kill();
        stage.redis.wait_for(3, "INFO replication", "role:master").await;
    };
    let redis = Redis::cluster("cluster-replica-validity-factor 0", true).await;
    Stage::new(redis, &[]).await.survives(fail_over).await;
}

/// Moves a slot as `redis-cli --cluster reshard` does, but a key at a time, to spend longer half way.
async fn move_slot(redis: &Redis, slot: u16, from: usize, to: usize) {
    let (source, target): (String, String) =
        (redis.get(from, "CLUSTER MYID").await, redis.get(to, "CLUSTER MYID").await);
    redis.run(to, &format!("CLUSTER SETSLOT {slot} IMPORTING {source}")).await;
    redis.run(from, &format!("CLUSTER SETSLOT {slot} MIGRATING {target}")).await;
    while let Some(key) = redis.get::<Vec<String>>(from, &format!("CLUSTER GETKEYSINSLOT {slot} 1")).await.pop() {
        let migrate = ["MIGRATE", "127.0.0.1", &redis.nodes[to].port.to_string(), &key, "0", "5000"].map(String::from);
        send::<()>(redis.nodes[from].port, &migrate).await.unwrap();
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    for node in [to, from] {
        redis.run(node, &format!("CLUSTER SETSLOT {slot} NODE {target}")).await;
    }
}

async fn survives_resharding(ack: &str) {
    let reshard = async |stage: &mut Stage| {
        for from in [0, 1] {
            let mut slots = std::collections::BTreeSet::new();
            // The slots of the families, the stall and the users, whose carts are the busiest.
            for key in stage.redis.get::<Vec<String>>(from, "KEYS *:cart:[fsu]*").await {
                slots.insert(stage.redis.get::<u16>(from, &format!("CLUSTER KEYSLOT {key}")).await);
            }
            assert!(!slots.is_empty());
            for slot in slots {
                move_slot(&stage.redis, slot, from, 1 - from).await;
            }
            stage.carry_on().await;
        }
    };
    Stage::new(Redis::cluster(DURABLE, false).await, &[ack]).await.survives(reshard).await;
}

#[tokio::test]
async fn cluster_resharding() {
    survives_resharding("--ack=auto").await;
}

#[tokio::test]
async fn cluster_resharding_under_redis_ack() {
    survives_resharding("--ack=redis").await;
}
