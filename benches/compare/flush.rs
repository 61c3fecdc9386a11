//! How fast dirty carts reach MySQL: 8 lines each, one of them changed.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use mysql_async::TxOpts;
use mysql_async::prelude::Queryable;

use crate::baselines::UPSERT;
use crate::rig::{Carts, Rig, check_agreement};
use crate::support::{Api, Instance};
use crate::{median, table};

const CARTS: Carts = Carts { users: 100_000, ..Carts::HEADLINE };

pub async fn run(rig: &Rig) {
    rig.store(CARTS).await;
    let server = Instance::start(rig.cartback(&["serve", "--no-flush"])).await;
    let mut seconds: [Vec<f64>; 4] = Default::default();
    for turn in 0..rig.turns as u64 {
        seconds[0].push(row_by_row(rig, 10_000, turn + 2).await);
        for (case, dirty) in [(1, 100_000), (2, 10_000), (3, 10)] {
            seconds[case].push(flush(&server, dirty, turn * 3 + case as u64 + 1).await);
        }
        check_agreement(&server, &rig.ours, CARTS).await;
    }
    let [row_by_row, large, small, few] = seconds.map(median);
    table("Flush", &["100,000 carts cached", "Seconds", "Carts/s", "× row by row"]);
    for (name, carts, seconds) in [
        ("row by row, 10,000 dirty", 1e4, row_by_row),
        ("cartback, 10,000 dirty", 1e4, small),
        ("cartback, 100,000 dirty", 1e5, large),
    ] {
        println!("| {name} | {seconds:.2} | {:.0} | {:.1} |", carts / seconds, carts / seconds / (1e4 / row_by_row));
    }
    println!("| cartback, 10 dirty | {few:.4} | | |");
    let started = Instant::now();
    crate::support::run(rig.cartback(&["resync"])).await.ok();
    println!("| `resync`, with nothing to write | {:.2} | | |", started.elapsed().as_secs_f64());
}

async fn flush(api: &Api, dirty: usize, quantity: u64) -> f64 {
    let change = async |user| drop(api.set(&format!("user{user}"), "product-0", quantity).await.ok());
    stream::iter(0..dirty).for_each_concurrent(64, change).await;
    let started = Instant::now();
    assert_eq!(api.flush().await.body["stored_carts"], dirty);
    started.elapsed().as_secs_f64()
}

/// One prepared upsert for each line, in transactions of 500 carts. It is spared reading Redis.
async fn row_by_row(rig: &Rig, dirty: usize, quantity: u64) -> f64 {
    let mut connection = rig.direct.connect().await;
    let started = Instant::now();
    for first in (0..dirty).step_by(500) {
        let row = |user, line| (format!("user{user}"), format!("product-{line}"), if line == 0 { quantity } else { 1 });
        let rows: Vec<_> =
            (first..first + 500).flat_map(|user| (0..CARTS.lines).map(move |line| row(user, line))).collect();
        let mut transaction = connection.start_transaction(TxOpts::new()).await.unwrap();
        transaction.exec_batch(UPSERT, rows).await.unwrap();
        transaction.commit().await.unwrap();
    }
    started.elapsed().as_secs_f64()
}
