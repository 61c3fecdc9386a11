//! `auto` ack follows Redis's settings.

use cartback::dev::DURABLE;

use crate::support::{Redis, Shop, eventually};

/// Waits for the ack and its reason, then checks that a write behaves that way.
async fn expect(shop: &Shop, ack: &str, reason: &str) {
    eventually(reason, async || {
        let status = shop.status().await;
        status["ack"] == ack && status["ack_reason"].as_str().unwrap().contains(reason)
    })
    .await;
    let lines = shop.add("ada", "teapot", 1).await.lines();
    assert_eq!(shop.db.lines("ada").await == lines, ack == "mysql");
    assert_eq!(shop.send("GET /readyz").await.body["ack"], ack);
}

#[tokio::test]
async fn auto_follows_redis_as_it_changes() {
    let mut shop = Shop::on(Redis::standalone("").await, &[]).await;
    expect(&shop, "mysql", "appendonly yes").await;
    for (command, ack, reason) in [
        ("CONFIG SET appendonly yes", "mysql", "answers before its disk"),
        ("CONFIG SET appendfsync always", "redis", "syncs every write"),
        ("CONFIG SET maxmemory-policy allkeys-lru", "mysql", "evict"),
        ("CONFIG SET maxmemory-policy volatile-lru no-appendfsync-on-rewrite yes", "mysql", "rewrite"),
        ("CONFIG SET no-appendfsync-on-rewrite no", "redis", "syncs every write"),
        ("ACL SETUSER default -config", "mysql", "CONFIG GET"),
        ("ACL SETUSER default +config", "redis", "syncs every write"),
        ("CONFIG SET appendonly no", "mysql", "appendonly yes"),
        ("CONFIG SET appendonly yes", "redis", "syncs every write"),
    ] {
        shop.redis.run(0, command).await;
        expect(&shop, ack, reason).await;
    }

    shop.redis.add_replica(shop.redis.nodes[0].port).await;
    let lines = shop.add("ada", "teapot", 1).await.lines();
    assert_eq!(shop.db.lines("ada").await, lines, "a replica counts from the first write after it attaches");
    expect(&shop, "mysql", "replica").await;
    assert_eq!(shop.instance.process.log().matches("has a replica").count(), 1);
}

#[tokio::test]
async fn a_redis_that_restarts_without_its_log_is_not_trusted_for_a_moment() {
    let mut shop = Shop::on(Redis::standalone("").await, &[]).await;
    shop.redis.run(0, "CONFIG SET appendonly yes appendfsync always").await;
    expect(&shop, "redis", "syncs every write").await;

    shop.redis.nodes[0].restart().await.unwrap();

    eventually("it is back", async || shop.set("bo", "teapot", 1).await.succeeded()).await;
    assert_eq!(shop.db.lines("bo").await, "teapot=1");
}

#[tokio::test]
async fn a_cluster_is_durable_only_without_replicas() {
    expect(&Shop::on(Redis::cluster(DURABLE, false).await, &[]).await, "redis", "syncs every write").await;
    expect(&Shop::on(Redis::cluster(DURABLE, true).await, &[]).await, "mysql", "replica").await;
}

#[tokio::test]
async fn a_forced_ack_says_what_it_risks() {
    expect(&Shop::on(Redis::standalone("").await, &["--ack=redis"]).await, "redis", "can be lost").await;
    expect(&Shop::open(&["--ack=mysql"]).await, "mysql", "CARTBACK_ACK").await;
}
