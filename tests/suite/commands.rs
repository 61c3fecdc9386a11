//! Settings, `migrate`, `flush`, `status` and `resync`.

use std::collections::BTreeSet;

use cartback::dev::free_port;
use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::steps::LOAD;
use crate::support::{Database, Instance, Redis, Shop, cartback, run};

#[tokio::test]
async fn a_bad_setting_gives_one_line_with_its_cause_and_no_password() {
    let shop = Shop::on(Redis::standalone("").await, &[]).await;
    let closed = free_port().unwrap();
    for (name, value, expected) in [
        ("CARTBACK_REDIS_URL", "".into(), "CARTBACK_REDIS_URL is not set"),
        ("CARTBACK_REDIS_URL", "http://:hunter2@127.0.0.1".into(), "must start with redis://"),
        ("CARTBACK_REDIS_URL", "redis+sentinel://:hunter2@127.0.0.1".into(), "must end with /NAME"),
        ("CARTBACK_REDIS_URL", format!("redis://:hunter2@127.0.0.1:{closed}"), "refused"),
        ("CARTBACK_REDIS_URL", shop.redis.url.replace("redis:", "redis+cluster:"), "cluster support disabled"),
        ("CARTBACK_MYSQL_URL", "mysql://shop:hunter2@127.0.0.1:port/shop".into(), "must look like mysql://"),
        ("CARTBACK_MYSQL_URL", "mysql://shop:hunter2@127.0.0.1".into(), "must end with /DATABASE"),
        ("CARTBACK_MYSQL_URL", format!("{}?pool_max=0", shop.db.url), "pool_max"),
        ("CARTBACK_MYSQL_URL", format!("mysql://shop:hunter2@127.0.0.1:{closed}/shop"), "refused"),
        ("CARTBACK_MYSQL_URL", shop.db.url.replace("root", "root:hunter2"), "Access denied"),
        ("CARTBACK_MYSQL_URL", format!("{}_missing", shop.db.url), "Unknown database"),
        ("CARTBACK_MYSQL_CA_FILE", "missing.pem".into(), "cannot read CARTBACK_MYSQL_CA_FILE"),
        ("CARTBACK_ADMIN_KEYS", "".into(), "no key is set"),
        ("CARTBACK_ADMIN_KEYS", "hunter2".into(), "shorter than 16"),
        ("CARTBACK_ADMIN_KEYS_FILE", "keys".into(), "both set"),
        ("CARTBACK_ACK", "never".into(), "auto, redis, mysql"),
        ("CARTBACK_FLUSH_INTERVAL", "3".into(), "such as 250ms"),
        ("CARTBACK_DRAIN", "soon".into(), "such as 250ms"),
        ("CARTBACK_COPIES_MB", "0".into(), "--copies-mb"),
        ("CARTBACK_READ_KEYS", "hunter2".into(), "CARTBACK_READ_KEYS has a key shorter"),
        ("CARTBACK_CACHE_TTL", "0s".into(), "between 10ms"),
        ("CARTBACK_KEY_PREFIX", "{shop}".into(), "letters, digits"),
        ("CARTBACK_MAX_QUANTITY", "2147483648".into(), "2147483647"),
        ("CARTBACK_LISTEN", shop.address.clone(), "already in use"),
    ] {
        let mut serve = shop.command(&["serve"]);
        serve.env(name, &value);
        let output = run(serve).await;
        let one_clear_line = output.stderr.lines().count() == 1 && output.stderr.contains(expected);
        assert!(output.code != 0 && one_clear_line && !output.stderr.contains("hunter2"), "{name}={value}: {output:?}");
    }
}

#[tokio::test]
async fn a_layout_from_a_later_release_is_refused() {
    let shop = Shop::on(Redis::standalone("").await, &[]).await;
    shop.redis.run(0, "SET cartback:{0}:layout 4").await;
    assert!(shop.run(&["serve"]).await.stderr.contains("layout 4"));
}

#[tokio::test]
async fn instances_that_start_together_migrate_once() {
    let db = Database::new().await;
    let outputs = join_all((0..6).map(async |_| run(cartback_with("", &db.url, "migrate")).await.ok())).await;
    let migrations = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sql")).unwrap().count();
    assert_eq!(outputs.iter().filter(|output| output.contains(&format!("applied: {migrations}"))).count(), 1);

    let migrated_alone = Database::new().await;
    run(cartback_with("", &migrated_alone.url, "migrate")).await.ok();
    let tables: Vec<String> = db.rows("SHOW TABLES").await;
    assert_eq!(tables, migrated_alone.rows::<String>("SHOW TABLES").await);
    assert!(tables.iter().all(|table| table.starts_with("cartback_")), "{tables:?}");
}

fn cartback_with(redis_url: &str, mysql_url: &str, command: &str) -> std::process::Command {
    let mut cartback = cartback(redis_url, mysql_url);
    cartback.arg(command);
    cartback
}

#[tokio::test]
async fn after_migrate_the_service_needs_no_ddl_rights() {
    let db = Database::new().await;
    let redis = Redis::standalone("").await;
    let user = format!("{}@'127.0.0.1'", db.name);
    db.run(&format!(
        "CREATE USER {user} IDENTIFIED BY 'p@ss'; GRANT SELECT, INSERT, UPDATE, DELETE ON {}.* TO {user}",
        db.name
    ))
    .await;
    let limited = db.url.replace("root", &format!("{}:p%40ss", db.name));
    assert!(run(cartback_with(&redis.url, &limited, "serve")).await.stderr.contains("run `cartback migrate`"));

    run(cartback_with("", &db.url, "migrate")).await.ok();

    let api = Instance::start(cartback_with(&redis.url, &limited, "serve")).await;
    api.set("ada", "teapot", 1).await.ok();
    assert_eq!(api.check_out("ada").await.status, 201);
}

#[tokio::test]
async fn status_shows_what_flush_then_stores() {
    let shop = Shop::open(&[]).await;
    shop.set_for_many(2500, "teapot", 1).await;
    let status: Value = serde_json::from_str(&shop.run(&["status", "--json"]).await.ok()).unwrap();
    assert_eq!((&status["dirty_carts"], &status["ack"]), (&2500.into(), &"journal".into()));
    assert!(status["oldest_dirty_seconds"].as_f64() > Some(0.0));

    assert!(shop.run(&["flush"]).await.ok().starts_with("Carts stored: 2500."));

    assert_eq!(shop.db.count("cartback_items").await, 2500);
    assert!(shop.run(&["status"]).await.ok().contains("Dirty carts    0"));
    let without_mysql = shop.run(&["status", "--mysql-url", &shop.db.url_through(free_port().unwrap())]).await.ok();
    assert!(without_mysql.contains("Dirty carts    0") && without_mysql.contains("mysql_down"), "{without_mysql}");
}

#[tokio::test]
async fn status_tells_a_refused_login_from_a_mysql_that_is_down() {
    let shop = Shop::open(&[]).await;
    let status = shop.run(&["status", "--mysql-url", &shop.db.url.replace("root", "root:wrong")]).await.ok();
    assert!(status.contains("mysql_login_refused") && !status.contains("mysql_down"), "{status}");
}

#[tokio::test]
async fn a_stop_signal_finishes_requests_and_flushes() {
    let shop = Shop::open(&[]).await;
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let (mut instance, mysql) = shop.behind_mysql_proxy(&[]).await;
        let api = instance.api.clone();
        let mut load = mysql.hold_request(LOAD);
        let (written, ()) = tokio::join!(api.set(signal.as_str(), "teapot", 1), async {
            load.reached().await;
            instance.process.signal(signal);
            crate::support::eventually("it is stopping", async || instance.process.log().contains("stopping")).await;
            load.release();
        });
        written.ok();
        assert!(instance.process.exited().await.unwrap().success());
        assert_eq!(shop.db.lines(signal.as_str()).await, "teapot=1");
    }
}

#[tokio::test]
async fn resync_brings_a_restored_mysql_up_to_the_cache() {
    // An instance that flushes would take a share of the resync.
    let shop = Shop::open(&["--no-flush"]).await;
    let tables = ["cartback_carts", "cartback_items", "cartback_checkouts", "cartback_checkout_items"];
    shop.set("ada", "ordered", 1).await.ok();
    let checkout = shop.check_out("ada").await.checkout_id();
    for table in tables {
        shop.db.run(&format!("CREATE TABLE backup_{table} AS SELECT * FROM {table}")).await;
    }
    shop.complete("ada", &checkout, "order").await.ok();
    shop.reload().await;
    shop.set("ada", "teapot", 2).await.ok();
    shop.set_for_many(1200, "mug", 1).await;
    shop.flush().await.ok();
    for table in tables {
        shop.db.run(&format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM backup_{table}")).await;
    }

    assert!(shop.run(&["resync"]).await.ok().starts_with("Carts stored: 1201."));

    assert_eq!((shop.db.lines("ada").await, shop.db.count("cartback_items").await), ("teapot=2".into(), 1201));
    assert_eq!(shop.checkout("ada", &checkout).await.body["order_id"], "order");
}

#[tokio::test]
async fn the_configuration_page_lists_every_setting_with_its_default() {
    let page = include_str!("../../docs/configuration.md");
    let mut variables = BTreeSet::new();
    for command in ["serve", "worker", "dev", "migrate", "flush", "status", "import", "purge", "resync"] {
        let mut help = cartback_with("", "", command);
        help.arg("--help");
        for option in run(help).await.ok().split("\n      --").skip(1) {
            let flag = option.split_whitespace().next().unwrap();
            assert!(page.contains(&format!("`--{flag}")), "--{flag} is not documented");
            let between = |start| Some(option.split_once(start)?.1.split(['=', ']']).next()?.to_owned());
            let Some(variable) = between("[env: ") else { continue };
            let row = page.lines().find(|line| line.starts_with(&format!("| `{variable}` | `--{flag}` |")));
            let row = row.unwrap_or_else(|| panic!("{variable} has no row"));
            assert!(
                between("[default: ").is_none_or(|default| row.contains(&format!("| `{default}`"))
                    || row.contains(&format!("`{default}` for `{command}`"))),
                "{row}"
            );
            variables.insert(variable);
        }
    }
    let documented = page
        .lines()
        .filter_map(|line| Some(format!("CARTBACK_{}", line.strip_prefix("| `CARTBACK_")?.split('`').next()?)));
    assert_eq!(documented.collect::<BTreeSet<_>>(), variables);
}
