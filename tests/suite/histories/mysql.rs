//! MySQL moves to another server, goes back to a backup, or has a copy.

use std::cell::Cell;

use futures_util::future::join_all;

use crate::support::{Backup, Database, Proxy, Redis, Shop, eventually, insist};

/// The instance reaches MySQL through the proxy.
async fn behind_an_address(db: Database) -> (Shop, Proxy) {
    let address = Proxy::to(db.port).await;
    let url = db.url_through(address.port);
    (Shop::on_servers(Redis::standalone("").await, db, &["--mysql-url", &url]).await, address)
}

/// A copy of the database on another server.
async fn replica_of(shop: &Shop) -> Database {
    copy_into(shop, shop.db.namesake().await).await
}

async fn copy_into(shop: &Shop, copy: Database) -> Database {
    shop.run(&["migrate", "--mysql-url", &copy.url]).await.ok();
    copy.restore(&shop.db.back_up().await).await;
    copy
}

#[tokio::test]
async fn no_connection_stays_on_a_primary_that_has_become_read_only() {
    let (_server, old_primary) = Database::alone().await;
    let (shop, address) = behind_an_address(old_primary).await;
    shop.set_for_many(100, "teapot", 1).await;
    shop.flush().await.ok();
    let new_primary = replica_of(&shop).await;

    shop.db.run("SET GLOBAL read_only = ON").await;
    address.point_at(new_primary.port);
    let other = shop.another_instance(&["--mysql-url", &new_primary.url]).await;
    insist(async || other.set("user0", "teapot", 2).await).await.ok();
    other.flush().await.ok();
    shop.redis.expire("user0").await;

    assert_eq!(insist(async || shop.cart("user0").await).await.lines(), "teapot=2");
    insist(async || shop.keyed("once").add("user0", "mug", 1).await).await.ok();
    shop.redis.wipe().await;
    insist(async || shop.flush().await).await.ok();
    assert_eq!(new_primary.lines("user0").await, "teapot=2 mug=1");
    assert_eq!(shop.db.count("cartback_journal").await, 0);
}

#[tokio::test]
async fn a_failover_to_a_replica_that_lacks_the_last_flushes_starts_a_resync() {
    let (_server, old_primary) = Database::alone().await;
    let (shop, address) = behind_an_address(old_primary).await;
    shop.set_for_many(100, "teapot", 1).await;
    shop.flush().await.ok();
    let replica = replica_of(&shop).await;
    shop.set_for_many(100, "teapot", 2).await;
    shop.flush().await.ok();

    shop.db.run("SET GLOBAL read_only = ON").await;
    address.point_at(replica.port);

    eventually("it has them all", async || replica.count("cartback_items WHERE quantity = 2").await == 100).await;
    eventually("it is logged", async || shop.instance.process.log().contains("the resync is done")).await;
}

#[tokio::test]
async fn resync_repairs_lines_that_were_restored_after_their_cart() {
    // An instance that flushes would take a share of the resync.
    let shop = Shop::open(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    let backup = shop.db.back_up().await;
    shop.db.run(&backup["cartback_carts"]).await;
    shop.set("ada", "mug", 1).await.ok();
    shop.flush().await.ok();
    shop.db.run(&backup["cartback_items"]).await;

    assert!(shop.run(&["resync"]).await.ok().starts_with("Carts stored: 1."));

    shop.assert_lasting("ada", "teapot=1 mug=1").await;
}

/// The cached cart has two teapots. The backup has one, and names an earlier generation.
async fn restore_a_backup_from_before_a_recovery(shop: &mut Shop) {
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();
    let backup = shop.db.back_up().await;
    shop.redis.wipe().await;
    shop.set("ada", "teapot", 2).await.ok();
    shop.flush().await.ok();
    shop.instance.process.kill();
    shop.db.restore(&backup).await;
}

#[tokio::test]
async fn resync_works_on_a_backup_that_names_an_earlier_generation() {
    let mut shop = Shop::open(&[]).await;
    restore_a_backup_from_before_a_recovery(&mut shop).await;

    shop.run(&["resync"]).await.ok();

    assert_eq!(shop.db.lines("ada").await, "teapot=2");
    shop.instance.restart().await;
    shop.assert_lasting("ada", "teapot=2").await;
}

#[tokio::test]
async fn a_cached_cart_that_is_read_before_the_resync_does_not_go_back_to_the_backup() {
    let mut shop = Shop::open(&[]).await;
    restore_a_backup_from_before_a_recovery(&mut shop).await;

    shop.instance.restart().await;

    shop.assert_lasting("ada", "teapot=2").await;
}

/// The steps in docs/operations.md. No cart expires in so short a time, so none needs its `PERSIST`.
async fn restore_as_the_manual_says(shop: &mut Shop, backup: &Backup) {
    shop.instance.process.kill();
    shop.db.restore(backup).await;
    shop.run(&["resync"]).await.ok();
    shop.instance.restart().await;
}

#[tokio::test]
async fn a_restore_brings_back_the_carts_that_only_the_backups_journal_has() {
    let mut shop = Shop::open(&[]).await;
    shop.set_for_many(20, "teapot", 1).await;
    let backup = shop.db.back_up().await;
    shop.flush().await.ok();
    assert_eq!(shop.redis.evict("*:cart:*").await, 20);

    restore_as_the_manual_says(&mut shop, &backup).await;

    for user in (0..20).map(|user| format!("user{user}")) {
        assert_eq!(shop.cart(&user).await.lines(), "teapot=1", "{user}");
    }
    assert_eq!(shop.db.count("cartback_items").await, 20);
}

#[tokio::test]
async fn a_restore_keeps_the_cart_that_a_user_began_after_being_erased() {
    let mut shop = Shop::open(&[]).await;
    shop.set("ada", "secret", 1).await.ok();
    let checkout = shop.check_out("ada").await.checkout_id();
    let backup = shop.db.back_up().await;
    shop.erase("ada").await.ok();
    shop.flush().await.ok();
    shop.add("ada", "mug", 1).await.ok();

    restore_as_the_manual_says(&mut shop, &backup).await;

    shop.assert_lasting("ada", "mug=1").await;
    shop.checkout_by_id(&checkout).await.problem(404, "not_found");
    assert_eq!(shop.check_out("ada").await.lines(), "mug=1");
}

#[tokio::test]
async fn an_instance_on_a_copy_of_the_database_takes_no_write_and_is_refused() {
    let (_server, db) = Database::alone().await;
    let shop = Shop::on_servers(Redis::standalone("").await, db, &["--flush-interval=500ms"]).await;
    let copy = replica_of(&shop).await;
    let is_refused = Cell::new(false);
    let start_on_the_copy = async {
        let refusal = shop.refusal_to_serve(&["--mysql-url", &copy.url, "--flush-interval=20ms"]).await;
        is_refused.set(true);
        refusal
    };
    let keep_writing = async {
        let mut written = 0;
        while !is_refused.get() {
            shop.set(&format!("user{written}"), "teapot", 1).await.ok();
            written += 1;
            assert_eq!(copy.count("cartback_carts").await, 0, "writes have ended in the copy");
        }
        written
    };

    let (refusal, written) = tokio::join!(start_on_the_copy, keep_writing);

    assert!(refusal.contains("other_database"), "{refusal}");
    shop.flush().await.ok();
    assert_eq!(shop.db.count("cartback_items").await, written);
}

#[tokio::test]
async fn no_command_works_on_a_copy_under_another_name_on_the_same_server() {
    let shop = Shop::open(&[]).await;
    shop.set("idle", "teapot", 1).await.ok();
    shop.make_old().await;
    let copy = copy_into(&shop, Database::new().await).await;
    shop.set("ada", "teapot", 1).await.ok();
    let on_the_copy = async |command: &[&str]| shop.run(&[command, &["--mysql-url", &copy.url]].concat()).await;
    let commands: [&[&str]; 3] = [&["flush"], &["resync"], &["purge", "--idle-for=90d"]];

    let outputs = join_all(commands.map(on_the_copy)).await;

    assert!(outputs.iter().all(|output| output.code == 1), "{outputs:?}");
    assert!(on_the_copy(&["status"]).await.stdout.contains("other_database"));
    assert_eq!(copy.lines("ada").await, "");
    shop.assert_lasting("ada", "teapot=1").await;
    shop.assert_lasting("idle", "teapot=1").await;
}
