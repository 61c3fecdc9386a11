//! Instances and commands on a machine whose clock is wrong. MySQL's clock is the one that counts.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use actix_web::http::header::HttpDate;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Api, Instance, Reply, Shop, run, scratch};

const MINUTE: i64 = 60;
const YEAR: i64 = 365 * 24 * 60 * MINUTE;

struct WrongClock {
    shift_seconds: i64,
    library: PathBuf,
    _folder: TempDir,
}

impl WrongClock {
    async fn shifted_by(shift_seconds: i64) -> Self {
        let folder = scratch();
        let library = folder.path().join("wrong_clock.so");
        let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
        rustc.env("CLOCK_SHIFT", shift_seconds.to_string());
        rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/wrong_clock.rs"));
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).arg(&library);
        run(rustc).await.ok();
        Self { shift_seconds, library, _folder: folder }
    }

    fn command(&self, shop: &Shop, arguments: &[&str]) -> Command {
        let mut command = shop.command(arguments);
        command.env("LD_PRELOAD", &self.library);
        command
    }

    async fn instance(&self, shop: &Shop) -> Instance {
        let instance = Instance::start(self.command(shop, &["serve"])).await;
        let its_time: HttpDate = instance.send("GET /healthz").await.header("date").parse().unwrap();
        let shift = unix_seconds(its_time.into()) - unix_seconds(SystemTime::now());
        assert!((shift - self.shift_seconds).abs() < MINUTE, "its clock is shifted by {shift} s");
        instance
    }
}

fn unix_seconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs() as i64
}

async fn hold_the_coat_for_5_minutes(api: &Api) -> Reply {
    api.check_out_with("ada", json!({"items": [{"product_id": "coat"}], "hold_for": "5m"})).await.ok()
}

#[tokio::test]
async fn a_hold_stands_on_an_instance_whose_clock_is_past_its_end() {
    let shop = Shop::open(&[]).await;
    let clock = WrongClock::shifted_by(10 * MINUTE).await;
    let ahead = clock.instance(&shop).await;
    shop.set("ada", "coat", 1).await.ok();
    let held = hold_the_coat_for_5_minutes(&shop).await.checkout_id();

    ahead.check_out("ada").await.problem(409, "checkout_held");

    assert_eq!(ahead.complete_by_id(&held, "order").await.state(), "completed");
}

#[tokio::test]
async fn a_hold_from_an_instance_whose_clock_is_behind_lasts_its_whole_time() {
    let shop = Shop::open(&[]).await;
    let clock = WrongClock::shifted_by(-10 * MINUTE).await;
    let behind = clock.instance(&shop).await;
    shop.set("ada", "coat", 1).await.ok();

    let held = hold_the_coat_for_5_minutes(&behind).await;

    shop.check_out("ada").await.problem(409, "checkout_held");
    assert!(held.held_until() > SystemTime::now() + Duration::from_secs(4 * 60));
}

#[tokio::test]
async fn a_cart_from_an_instance_whose_clock_is_a_year_behind_is_not_idle() {
    let shop = Shop::open(&[]).await;
    let clock = WrongClock::shifted_by(-YEAR).await;
    let behind = clock.instance(&shop).await;
    behind.set("ada", "teapot", 1).await.ok();
    behind.flush().await.ok();

    shop.run(&["purge", "--idle-for=90d"]).await.ok();

    shop.assert_lasting("ada", "teapot=1").await;
}

#[tokio::test]
async fn no_cart_looks_idle_from_a_machine_whose_clock_is_a_year_ahead() {
    let shop = Shop::open(&[]).await;
    let clock = WrongClock::shifted_by(YEAR).await;
    let ahead = clock.instance(&shop).await;
    shop.set("ada", "teapot", 1).await.ok();
    shop.flush().await.ok();

    run(clock.command(&shop, &["purge", "--idle-for=90d"])).await.ok();

    shop.assert_lasting("ada", "teapot=1").await;
    assert_eq!(ahead.send("GET /v1/admin/carts?idle_for=24h").await.ok().body["carts"], json!([]));
}
