//! Servers that we cannot run, played by a real one with their documented quirk.

use super::impostor::{Impostor, Quirk};
use crate::support::{Database, Instance, Redis, Shop, cartback, eventually, insist, refusal_to_serve};

async fn refusal(redis_url: &str, mysql_url: &str) -> String {
    let mut serve = cartback(redis_url, mysql_url);
    serve.arg("serve");
    refusal_to_serve(serve).await
}

#[tokio::test]
async fn mariadb_12_says_in_words_whether_it_is_read_only() {
    let shop = Shop::open(&[]).await;
    let primary = Impostor::before(shop.db.port, Quirk::Replace("@@read_only", "'OFF'      ")).await;
    let mut serve = cartback(&shop.redis.url, &shop.db.url_through(primary.port));
    serve.arg("serve");
    let instance = Instance::start(serve).await;

    instance.set("ada", "teapot", 2).await.ok();
    assert_eq!(instance.check_out("ada").await.status, 201);

    for word in ["'ON'       ", "'NO_LOCK'  "] {
        let replica = Impostor::before(shop.db.port, Quirk::Replace("@@read_only", word)).await;
        let refusal = refusal(&shop.redis.url, &shop.db.url_through(replica.port)).await;
        assert!(refusal.contains("read-only"), "{refusal}");
    }
}

/// The packet with which MySQL refuses a query.
fn mysql_error(code: u16, message: &str) -> Vec<u8> {
    let payload = [&[0xff], &code.to_le_bytes()[..], b"#HY000", message.as_bytes()].concat();
    let header = [payload.len() as u8, 0, 0, 1];
    [&header[..], &payload].concat()
}

#[tokio::test]
async fn percona_in_its_default_mode_is_told_the_mode_for_one_writer() {
    let redis = Redis::standalone("").await;
    let db = Database::new().await;
    let denial = mysql_error(1105, "Percona-XtraDB-Cluster prohibits use of GET_LOCK with pxc_strict_mode = ENFORCING");
    let percona = Impostor::before(db.port, Quirk::Answer("GET_LOCK", denial)).await;

    let refusal = refusal(&redis.url, &db.url_through(percona.port)).await;

    assert!(refusal.contains("pxc_strict_mode=MASTER"), "{refusal}");
}

#[tokio::test]
async fn elasticache_serverless_is_refused_by_name() {
    let redis = Redis::standalone("").await;
    let db = Database::new().await;
    let denial = b"-ERR Lua scripts without any input keys are not supported.\r\n".to_vec();
    // The end of a script, and then its number of keys.
    let serverless = Impostor::before(redis.nodes[0].port, Quirk::Answer(")\r\n$1\r\n0\r\n", denial)).await;

    let refusal = refusal(&format!("redis://127.0.0.1:{}", serverless.port), &db.url).await;

    assert!(refusal.contains("ElastiCache Serverless") && !refusal.contains("INFO"), "{refusal}");
}

#[tokio::test]
async fn errors_of_a_proxy_or_a_cluster_are_an_outage_and_no_cart_is_blamed() {
    let shop = Shop::open(&["--flush-interval=100ms"]).await;
    for (code, state) in [(9001, "HY000"), (9006, "Y0000"), (3100, "HY000"), (3101, "40000")] {
        let user = format!("user{code}");
        let fail = format!("SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {code}, MESSAGE_TEXT = 'out of order'");
        shop.db.run(&format!("CREATE TRIGGER fail BEFORE INSERT ON cartback_items FOR EACH ROW {fail}")).await;
        let failures = shop.metric("flush_failures_total").await;

        shop.set(&user, "teapot", 1).await.ok();

        eventually("a flush has failed", async || shop.metric("flush_failures_total").await > failures).await;
        let checkout = shop.check_out(&user).await;
        assert_eq!(checkout.status, 503);
        assert!(!checkout.body.to_string().contains("this cart"), "{}", checkout.body);
        assert_eq!(shop.status().await["failing_carts"], 0);

        shop.db.run("DROP TRIGGER fail").await;
        insist(async || shop.flush().await).await.ok();
        assert_eq!(shop.db.lines(&user).await, "teapot=1");
    }
    assert!(shop.instance.process.log().contains("out of order"));
}
