//! States of Redis and MySQL that could pass for healthy: each is named, with its fix, wherever an operator looks.

use std::cell::Cell;

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Database, Redis, Shop, cartback, eventually, insist, query, refusal_to_serve};

fn names(report: &Value, fault: &str, fix: &str) -> bool {
    let mut faults = report["faults"].as_array().into_iter().flatten();
    faults.any(|named| named["name"] == fault && named["detail"].as_str().unwrap().contains(fix))
}

async fn gauge(shop: &Shop, fault: &str) -> f64 {
    shop.metric(&format!("fault{{name=\"{fault}\"}}")).await
}

/// Returns the status of `/readyz`.
async fn assert_named(shop: &Shop, fault: &str, fix: &str) -> u16 {
    eventually(fault, async || gauge(shop, fault).await == 1.0).await;
    eventually("it is logged", async || shop.instance.process.log().contains(fix)).await;
    let status = shop.status().await;
    assert!(names(&status, fault, fix), "{status}");
    let printed = shop.run(&["status"]).await;
    assert!(printed.stdout.contains(fault) && printed.stdout.contains(fix), "{printed:?}");
    let readiness = shop.send("GET /readyz").await;
    assert!(names(&readiness.body, fault, fix), "{}", readiness.body);
    readiness.status
}

async fn assert_ended(shop: &Shop, fault: &str) {
    eventually("the fault has ended", async || gauge(shop, fault).await == 0.0).await;
    insist(async || shop.keyed(fault).add("ada", fault, 1).await).await.ok();
    insist(async || shop.flush().await).await.ok();
    assert!(shop.db.lines("ada").await.contains(fault));
    assert_eq!(shop.send("GET /readyz").await.ok().body["faults"], Value::Array(Vec::new()));
}

/// `fault` makes Redis refuse every write.
async fn assert_redis_refuses_writes(shop: &mut Shop, fault: &str, fix: &str) {
    assert_eq!(assert_named(shop, fault, fix).await, 503);
    shop.set("ada", "teapot", 2).await.problem(503, "unavailable");

    let logged = shop.instance.process.log().matches(fix).count();
    shop.instance.restart().await;
    eventually("it is named at start", async || shop.instance.process.log().matches(fix).count() > logged).await;
}

#[tokio::test]
async fn a_failed_snapshot_is_named() {
    let mut shop = Shop::on_stock_redis(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();

    // Redis cannot rename its snapshot to the name of a folder.
    std::fs::create_dir(shop.redis.folder.path().join("0/dump.rdb")).unwrap();
    shop.redis.run(0, "BGSAVE").await;

    assert_redis_refuses_writes(&mut shop, "redis_not_saving", "free its disk").await;
    shop.redis.run(0, "CONFIG SET stop-writes-on-bgsave-error no").await;
    assert_ended(&shop, "redis_not_saving").await;
}

#[tokio::test]
async fn too_few_replicas_are_named() {
    let mut shop = Shop::on_stock_redis(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();

    shop.redis.run(0, "CONFIG SET min-replicas-to-write 1").await;

    assert_redis_refuses_writes(&mut shop, "redis_lacks_replicas", "min-replicas-to-write").await;
    shop.redis.run(0, "CONFIG SET min-replicas-to-write 0").await;
    assert_ended(&shop, "redis_lacks_replicas").await;
}

#[tokio::test]
async fn a_full_redis_is_named_and_stays_ready() {
    let shop = Shop::on_stock_redis(&[]).await;

    shop.redis.run(0, "CONFIG SET maxmemory 1").await;

    assert_eq!(assert_named(&shop, "redis_full", "maxmemory").await, 200);
    shop.redis.run(0, "CONFIG SET maxmemory 0").await;
    assert_ended(&shop, "redis_full").await;
}

/// Makes the instance open new connections, which is when a global setting reaches it.
pub async fn close_connections(db: &Database) {
    let others = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()";
    for id in db.rows::<u64>(others).await {
        // It may have closed by itself.
        let _ = db.connect().await.query_drop(format!("KILL {id}")).await;
    }
}

#[tokio::test]
async fn a_mysql_that_cannot_commit_is_named_and_refused_at_start() {
    let (_server, db) = Database::alone().await;
    db.run("SET GLOBAL sync_binlog = 1").await;
    let shop = Shop::on_servers(Redis::standalone("").await, db, &[]).await;
    for (fault, setting, fix) in [
        ("mysql_read_only", "read_only=ON", "read_only=OFF"),
        ("mysql_statement_binlog", "binlog_format=STATEMENT", "binlog_format=ROW"),
    ] {
        let lines = shop.add("ada", "teapot", 1).await.lines();
        shop.db.run(&format!("SET GLOBAL {setting}")).await;
        close_connections(&shop.db).await;

        assert_eq!(assert_named(&shop, fault, fix).await, 200, "cached carts stay online");
        shop.add("ada", "teapot", 1).await.problem(503, "unavailable");
        assert_eq!(shop.cart("ada").await.lines(), lines);
        let refusal = shop.refusal_to_serve(&[]).await;
        assert!(refusal.contains(fix), "{refusal}");

        shop.db.run(&format!("SET GLOBAL {fix}")).await;
        assert_ended(&shop, fault).await;
    }
}

#[tokio::test]
async fn a_mysql_that_syncs_late_is_named_from_the_start_and_still_used() {
    let (_server, db) = Database::alone().await;
    for (setting, fix) in [
        ("innodb_flush_log_at_trx_commit=2", "innodb_flush_log_at_trx_commit=1"),
        ("sync_binlog=0", "sync_binlog=1"),
        ("sync_binlog=100", "sync_binlog=1"),
    ] {
        db.run(&format!("SET GLOBAL sync_binlog=1; SET GLOBAL {setting}")).await;
        let shop = Shop::on_servers(Redis::standalone("").await, db.clone(), &[]).await;

        assert_eq!(assert_named(&shop, "mysql_not_durable", fix).await, 200);

        shop.set("ada", "teapot", 1).await.ok();
        shop.db.run(&format!("SET GLOBAL {fix}")).await;
        assert_ended(&shop, "mysql_not_durable").await;
    }
}

#[tokio::test]
async fn only_mariadb_can_be_durable_with_a_binlog_that_is_not_synced() {
    let (_server, db) = Database::alone().await;
    let is_mariadb = db.value::<String>("SELECT VERSION()").await.contains("MariaDB");
    let shop = Shop::on_servers(Redis::standalone("").await, db, &[]).await;

    // MySQL has no such mode, and takes 2 for it.
    shop.db.run("SET sql_mode = ''; SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 3").await;

    let printed = shop.run(&["status"]).await.stdout;
    shop.db.run("SET GLOBAL sync_binlog = 1").await;
    assert_eq!(printed.contains("mysql_not_durable"), !is_mariadb, "{printed}");
}

#[tokio::test]
async fn a_first_replica_costs_a_recovery_and_no_write() {
    let mut shop = Shop::on_stock_redis(&[]).await;
    shop.set("ada", "teapot", 2).await.ok();

    shop.redis.add_replica(shop.redis.nodes[0].port).await;

    let recoveries = async || shop.metric(r#"recoveries_total{cause="restarted"}"#).await;
    eventually("it has recovered", async || recoveries().await > 0.0).await;
    assert_eq!(insist(async || shop.cart("ada").await).await.lines(), "teapot=2");
}

#[tokio::test]
async fn a_redis_that_bars_info_is_refused_at_start() {
    let db = Database::new().await;
    // On a Cluster, only scripts ask for INFO.
    for redis in [Redis::cluster("", false).await, Redis::standalone("").await] {
        for node in 0..redis.nodes.len() {
            redis.run(node, "ACL SETUSER default -info").await;
        }
        let mut serve = cartback(&redis.url, &db.url);
        serve.arg("serve");

        let refusal = refusal_to_serve(serve).await;

        assert!(refusal.to_uppercase().contains("INFO"), "{refusal}");
    }
}

#[tokio::test]
async fn a_hung_cluster_primary_holds_up_only_its_own_carts() {
    // The Cluster itself must not give up on the node meanwhile.
    let mut shop =
        Shop::on(Redis::cluster("cluster-node-timeout 60000", false).await, &["--flush-interval=200ms"]).await;
    shop.set_for_many(30, "teapot", 1).await;
    let mut hung_users = Vec::new();
    let mut other_users = Vec::new();
    for user in (0..30).map(|user| format!("user{user}")) {
        let (node, _) = shop.redis.find_cart(&user).await.unwrap();
        if node == 0 { &mut hung_users } else { &mut other_users }.push(user);
    }
    shop.flush().await.ok();
    // Half of them have to be loaded.
    for user in other_users.iter().step_by(2) {
        shop.redis.expire(user).await;
    }

    shop.redis.nodes[0].process.signal(Signal::SIGSTOP);

    let is_over = Cell::new(false);
    let keep_adding = async |user: &String| {
        while !is_over.get() {
            shop.add(user, "mug", 1).await.ok();
        }
        shop.add(user, "last", 1).await.ok();
    };
    tokio::join!(join_all(other_users.iter().map(keep_adding)), async {
        let replies = join_all(hung_users.iter().map(|user| shop.add(user, "mug", 1))).await;
        assert!(replies.iter().all(|reply| reply.status == 503));
        eventually("it is named", async || gauge(&shop, "redis_down").await == 1.0).await;
        is_over.set(true);
    });
    let stored = async || shop.db.count("cartback_items WHERE product_id = 'last'").await;
    eventually("the others are flushed", async || stored().await == other_users.len() as u64).await;
    assert!(names(&shop.send("GET /readyz").await.ok().body, "redis_down", "promote"));
    assert!(names(&shop.status().await, "redis_down", "promote"));

    shop.redis.nodes[0].process.signal(Signal::SIGCONT);
    assert_ended(&shop, "redis_down").await;
}

#[tokio::test]
async fn a_removed_cluster_node_that_the_url_lists_is_not_believed() {
    const REMOVED: usize = 5;
    let mut redis = Redis::cluster("", true).await;
    redis.url += &format!(",127.0.0.1:{}", redis.nodes[REMOVED].port);
    let mut shop = Shop::on(redis, &[]).await;

    // As `redis-cli --cluster del-node` does.
    let id: String = shop.redis.get(REMOVED, "CLUSTER MYID").await;
    for node in 0..REMOVED {
        // A node may have heard of it from the one before.
        let _ = query::<()>(shop.redis.nodes[node].port, &format!("CLUSTER FORGET {id}")).await;
    }
    shop.redis.run(REMOVED, "CLUSTER RESET SOFT").await;
    // It keeps its epoch, and could win a tie. This makes it win for sure.
    shop.redis.run(REMOVED, "CLUSTER RESET HARD").await;
    shop.redis.run(REMOVED, "CLUSTER SET-CONFIG-EPOCH 1000").await;
    shop.redis.run(REMOVED, "CONFIG RESETSTAT").await;
    eventually("it has been asked twice", async || {
        let calls: String = shop.redis.get(REMOVED, "INFO commandstats").await;
        calls.contains("cluster|slots:") && !calls.contains("cluster|slots:calls=1,")
    })
    .await;

    shop.set_for_many(30, "teapot", 1).await;
    shop.instance.restart().await;
    shop.set_for_many(30, "teapot", 2).await;
}
