//! The `redis` ack with `CARTBACK_REDIS_REPLICAS`: no commit while the replicas confirm, and no loss when they do not.

use super::failover::{promote_beside_the_old_primary, survives_managed_failover};
use super::stage::Stage;
use crate::support::{Redis, Shop, eventually};

const WITH_A_REPLICA: &[&str] = &["--ack=redis", "--redis-replicas=1"];

async fn until_the_reason_says(shop: &Shop, text: &str) {
    eventually(text, async || shop.status().await["ack_reason"].as_str().unwrap().contains(text)).await;
}

/// On a busy machine a replica can be late once, and the journal then takes that write.
async fn until_a_write_needs_no_commit(shop: &Shop) {
    eventually("a write needs no commit", async || {
        let rows = shop.db.count("cartback_journal").await;
        shop.set("ada", "tea", rand::random_range(1..1000)).await.ok();
        shop.db.count("cartback_journal").await == rows
    })
    .await;
}

#[tokio::test]
async fn the_journal_stands_in_only_while_the_replica_is_away() {
    let shop = Shop::on(Redis::with_replica("").await, WITH_A_REPLICA).await;
    until_the_reason_says(&shop, "replicas confirm each write").await;
    until_a_write_needs_no_commit(&shop).await;

    shop.redis.cut_off_replica().await;
    let rows = shop.db.count("cartback_journal").await;
    shop.set("bo", "mug", 1).await.ok();
    assert_eq!(shop.db.count("cartback_journal").await, rows + 1);
    until_the_reason_says(&shop, "the journal takes their place").await;

    // Not SYNC, which it falls back on: a replica that has connected with that never confirms anything.
    shop.redis.run(0, "ACL SETUSER default +psync").await;
    until_the_reason_says(&shop, "replicas confirm each write").await;
    until_a_write_needs_no_commit(&shop).await;
}

#[tokio::test]
async fn a_repeat_is_answered_only_once_its_write_is_safe() {
    let shop = Shop::on(Redis::with_replica("").await, WITH_A_REPLICA).await;
    let trusting = shop.another_instance(&["--ack=redis"]).await;
    shop.redis.replicate().await;
    shop.redis.cut_off_replica().await;
    trusting.keyed("once").add("ada", "tea", 2).await.ok();

    assert!(shop.keyed("once").add("ada", "tea", 2).await.ok().replayed());

    shop.redis.wipe().await;
    assert_eq!(shop.cart("ada").await.lines(), "tea=2");
}

#[tokio::test]
async fn a_primary_that_is_cut_off_acknowledges_nothing_and_does_not_take_its_carts_back() {
    let shop = Shop::on(Redis::with_replica("").await, WITH_A_REPLICA).await;
    shop.set("ada", "tea", 1).await.ok();
    shop.redis.replicate().await;
    shop.redis.run(1, "REPLICAOF NO ONE").await;
    let promoted = format!("--redis-url={}", shop.redis.nodes[1].url());
    let moved = shop.another_instance(&[WITH_A_REPLICA, &[&promoted]].concat()).await;
    let generations = async || shop.db.value::<String>("SELECT generations FROM cartback_fence").await;
    let before = generations().await;

    for quantity in 2..5 {
        shop.set("ada", "tea", quantity).await.problem(503, "unavailable");
    }

    assert_eq!(generations().await, before);
    assert_eq!(moved.cart("ada").await.lines(), "tea=1");
}

/// With `lags`, the replica misses the last writes before it is promoted.
async fn kill_the_primary(stage: &mut Stage, replica: usize, lags: bool) {
    if lags {
        stage.redis.cut_off_replica().await;
        stage.carry_on().await;
    }
    stage.redis.nodes[0].process.kill();
    stage.redis.wait_for(replica, "INFO replication", "role:master").await;
}

#[tokio::test]
async fn sentinel_failover() {
    for lags in [false, true] {
        let stage = Stage::new(Redis::sentinel().await, WITH_A_REPLICA).await;
        stage.survives(async |stage| kill_the_primary(stage, 1, lags).await).await;
    }
}

#[tokio::test]
async fn cluster_failover_to_a_lagging_replica() {
    let redis = Redis::cluster("cluster-replica-validity-factor 0", true).await;
    Stage::new(redis, WITH_A_REPLICA).await.survives(async |stage| kill_the_primary(stage, 3, true).await).await;
}

#[tokio::test]
async fn sentinel_failover_with_the_old_primary_still_reachable() {
    Stage::new(Redis::sentinel().await, WITH_A_REPLICA).await.survives(promote_beside_the_old_primary).await;
}

#[tokio::test]
async fn failover_to_a_lagging_replica_behind_one_address() {
    survives_managed_failover(WITH_A_REPLICA).await;
}
