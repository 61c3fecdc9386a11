//! Real servers and the real binary, for the tests and the benchmark.

mod api;
mod checkouts;
mod database;
mod instance;
mod prepared;
mod proxy;
mod redis;
mod shop;
pub mod steps;

use std::time::{Duration, Instant};

pub use self::api::{Api, KEY, Reply, spell};
pub use self::database::{Backup, Database};
pub use self::instance::{Instance, Output, cartback, run};
pub use self::proxy::{Held, Proxy, Trap};
pub use self::redis::{Redis, query, send};
pub use self::shop::{Shop, refusal_to_serve};

pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Waits for a condition, and fails the test if it does not come.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Repeats a request for as long as it gets 503.
pub async fn insist(request: impl AsyncFn() -> Reply) -> Reply {
    let mut answer = None;
    eventually("a request is answered", async || answer.insert(request().await).status != 503).await;
    answer.unwrap()
}
