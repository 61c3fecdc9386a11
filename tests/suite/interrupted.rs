//! Merge and complete, with the instance killed between each pair of their steps.

use crate::support::{Instance, Proxy, Redis, Reply, Shop};

#[derive(Clone, Copy, Debug)]
enum Cut {
    BeforeRedis(&'static str),
    AfterRedis(&'static str),
    BeforeMySql(&'static str),
    AfterMySql(&'static str),
}

use Cut::{AfterMySql, AfterRedis, BeforeMySql, BeforeRedis};

/// An instance that reaches both servers through proxies.
struct Victim {
    instance: Instance,
    redis: Proxy,
    mysql: Proxy,
}

impl Victim {
    async fn beside(shop: &Shop, ack: &str) -> Self {
        let (redis, mysql) = (Proxy::to(shop.redis.nodes[0].port).await, Proxy::to(shop.db.port).await);
        let redis_url = format!("redis://127.0.0.1:{}", redis.port);
        let instance = shop
            .another_instance(&[ack, "--redis-url", &redis_url, "--mysql-url", &shop.db.url_through(mysql.port)])
            .await;
        Self { instance, redis, mysql }
    }

    async fn kill_at(&mut self, cut: Cut, request: impl Future<Output = Reply>) {
        let mut step = match cut {
            BeforeRedis(text) => self.redis.hold_request(text),
            AfterRedis(text) => self.redis.hold_reply(text),
            BeforeMySql(text) => self.mysql.hold_request(text),
            AfterMySql(text) => self.mysql.hold_reply(text),
        };
        let (reply, ()) = tokio::join!(request, async {
            step.reached().await;
            self.instance.process.kill();
        });
        assert_eq!(reply.status, 0, "{cut:?}");
        drop(step);
        self.instance.restart().await;
    }
}

/// Under `mysql` ack, Redis may be lost at any moment, too.
async fn merge_survives(ack: &str, cuts: &[Cut], wipes: &[bool]) {
    let shop = Shop::on(Redis::standalone("").await, &[ack]).await;
    let mut victim = Victim::beside(&shop, ack).await;
    for (case, (&cut, &wipe)) in cuts.iter().flat_map(|cut| wipes.iter().map(move |wipe| (cut, wipe))).enumerate() {
        for retry in [true, false] {
            let (user, guest) = (format!("user-{case}-{retry}"), format!("guest-{case}-{retry}"));
            shop.set(&user, "teapot", 1).await.ok();
            shop.set(&guest, "teapot", 2).await.ok();

            let api = victim.instance.keyed("login");
            victim.kill_at(cut, api.merge(&user, &guest, "sum")).await;
            if wipe {
                shop.redis.wipe().await;
            }

            if retry {
                assert_eq!(shop.keyed("login").merge(&user, &guest, "sum").await.lines(), "teapot=3", "{cut:?}");
                shop.assert_lasting(&guest, "").await;
            } else {
                // Nobody retries, but the guest shops on, which settles the move one way or the other.
                let lines = (shop.add(&guest, "mug", 1).await.lines(), shop.cart(&user).await.lines());
                let whole = [("mug=1", "teapot=3"), ("teapot=2 mug=1", "teapot=1")];
                assert!(whole.contains(&(&lines.0, &lines.1)), "{cut:?}: {lines:?}");
            }
        }
    }
}

// A step shows on the wire as the marker that it sets or removes.
const OFFER: &str = "\nmoving\r";
const ABSORB: &str = "\nmerges\r";
const SETTLE: &str = r#""remove":["moving""#;
const COMPLETE: &str = "\nwinner\r";

const MERGE_STEPS: [Cut; 6] = [
    BeforeRedis(OFFER),
    AfterRedis(OFFER),
    BeforeRedis(ABSORB),
    AfterRedis(ABSORB),
    BeforeRedis(SETTLE),
    AfterRedis(SETTLE),
];

#[tokio::test]
async fn a_merge_cut_off_anywhere_counts_once_under_redis_ack() {
    merge_survives("--ack=redis", &MERGE_STEPS, &[false]).await;
}

#[tokio::test]
async fn a_merge_cut_off_anywhere_counts_once_under_mysql_ack() {
    let commits = [BeforeMySql("moving"), AfterMySql("moving"), BeforeMySql("merges"), AfterMySql("merges")];
    merge_survives("--ack=mysql", &[&MERGE_STEPS[..], &commits].concat(), &[false, true]).await;
}

#[tokio::test]
async fn a_complete_cut_off_anywhere_counts_once() {
    let shop = Shop::on(Redis::standalone("").await, &["--ack=redis"]).await;
    let mut victim = Victim::beside(&shop, "--ack=redis").await;
    let statuses = "status = 'completed'";
    let cuts = [
        BeforeRedis(COMPLETE),
        AfterRedis(COMPLETE),
        BeforeMySql("SKIP LOCKED"),
        BeforeMySql(statuses),
        AfterMySql(statuses),
    ];
    for (case, cut) in cuts.into_iter().enumerate() {
        for wipe in [false, true] {
            let user = format!("user-{case}-{wipe}");
            shop.set(&user, "teapot", 2).await.ok();
            let checkout = shop.check_out(&user).await.checkout_id();
            shop.set(&user, "teapot", 9).await.ok();
            shop.sync(&user).await.ok();

            let api = victim.instance.api.clone();
            victim.kill_at(cut, api.complete(&user, &checkout, "order")).await;
            if wipe {
                shop.redis.wipe().await;
            }

            assert_eq!(shop.complete(&user, &checkout, "order").await.body["status"], "completed", "{cut:?}");
            shop.assert_lasting(&user, "teapot=7").await;
        }
    }
}

#[tokio::test]
async fn a_complete_cut_off_before_mysql_still_beats_another_checkout() {
    let shop = Shop::on(Redis::standalone("").await, &["--ack=redis"]).await;
    let mut victim = Victim::beside(&shop, "--ack=redis").await;
    shop.set("ada", "teapot", 2).await.ok();
    let first = shop.check_out("ada").await.checkout_id();
    shop.set("ada", "teapot", 9).await.ok();
    let second = shop.check_out("ada").await.checkout_id();

    let api = victim.instance.api.clone();
    victim.kill_at(BeforeMySql("SKIP LOCKED"), api.complete("ada", &first, "order-1")).await;

    shop.complete("ada", &second, "order-2").await.problem(409, "checkout_superseded");
    shop.complete("ada", &first, "order-1").await.ok();
    shop.assert_lasting("ada", "teapot=7").await;
}

#[tokio::test]
async fn a_checkout_overtaken_by_an_order_starts_over() {
    let shop = Shop::open(&[]).await;
    let (slow, mysql) = shop.behind_mysql_proxy(&[]).await;
    shop.set("ada", "teapot", 2).await.ok();
    let first = shop.check_out("ada").await.checkout_id();
    shop.set("ada", "mug", 1).await.ok();
    let mut insert = mysql.hold_request("SELECT orders FROM");

    let (second, ()) = tokio::join!(slow.check_out("ada"), async {
        insert.reached().await;
        shop.complete("ada", &first, "order").await.ok();
        insert.release();
    });

    assert_eq!(second.lines(), "mug=1");
}
