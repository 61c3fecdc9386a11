//! How fast dirty carts reach the tables: 8 lines each, one of them changed.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use mysql_async::TxOpts;
use mysql_async::prelude::Queryable;

use crate::baselines::UPSERT;
use crate::carts::Carts;
use crate::contender::Contender;
use crate::deployment::start_ready;
use crate::figures::median;
use crate::rig::Rig;
use crate::support::{self, Api};
use crate::table;
use crate::turn::check_agreement;

const CARTS_IN_A_TRANSACTION: usize = 500;

pub async fn run(rig: &Rig) {
    let stored = rig.stored_carts();
    let many = Carts { users: rig.options.scaled(100_000), ..stored };
    let some = Carts { users: rig.options.scaled(10_000), ..stored };
    let few = Carts { users: 10, ..stored };
    rig.provide(many, Contender::Redis).await;
    rig.provide(some, Contender::Direct).await;
    rig.redis.wipe().await;
    let instances = [start_ready(rig.ours.command(&["serve", "--no-flush", "--ack=redis"])).await];
    // An earlier part may have left writes in the journal, and they would count as carts stored.
    instances[0].flush().await.ok();

    table::start("Flush", &[&format!("{} carts cached", many.users), "Seconds", "Carts/s", "× row by row"]);
    let plain_seconds = median_of_turns(rig, async || row_by_row(rig, some).await).await;
    let plain_rate = some.users as f64 / plain_seconds;
    println!("| row by row, {} dirty | {plain_seconds:.3} | {plain_rate:.0} | 1.0 |", some.users);
    for carts in [many, some, few] {
        let seconds = median_of_turns(rig, async || change_and_flush(&instances[0], carts).await).await;
        let rate = carts.users as f64 / seconds;
        println!("| cartback, {} dirty | {seconds:.3} | {rate:.0} | {:.1} |", carts.users, rate / plain_rate);
    }
    let users: Vec<_> = (0..many.users).map(|number| many.user(number)).collect();
    check_agreement(&instances, &rig.ours.database, &users, many.lines).await;

    let started = Instant::now();
    support::run(rig.ours.command(&["resync"])).await.ok();
    println!("| `resync`, with nothing to write | {:.3} | | |", started.elapsed().as_secs_f64());
}

async fn median_of_turns(rig: &Rig, measure: impl AsyncFn() -> f64) -> f64 {
    let turns: Vec<_> = stream::iter(0..rig.options.turns).then(|_| measure()).collect().await;
    median(turns)
}

/// Above those that wrk sets, and new each time, so that every line changes.
fn new_quantity() -> u64 {
    rand::random_range(1000..1_000_000)
}

async fn change_and_flush(api: &Api, carts: Carts) -> f64 {
    let quantity = new_quantity();
    let change = async |number| drop(api.minimal().set(&carts.user(number), "product-0", quantity).await.ok());
    stream::iter(0..carts.users).for_each_concurrent(64, change).await;
    let started = Instant::now();
    assert_eq!(api.flush().await.body["stored_carts"], carts.users);
    started.elapsed().as_secs_f64()
}

/// One prepared upsert for each line. It is spared reading Redis.
async fn row_by_row(rig: &Rig, carts: Carts) -> f64 {
    let quantity = new_quantity();
    let rows_of = |number| {
        let row = move |line| (carts.user(number), format!("product-{line}"), if line == 0 { quantity } else { 1 });
        (0..carts.lines).map(row)
    };
    let rows: Vec<_> = (0..carts.users).flat_map(rows_of).collect();
    let mut connection = rig.mysql.baselines.connect().await;
    let started = Instant::now();
    for rows in rows.chunks(CARTS_IN_A_TRANSACTION * carts.lines) {
        let mut transaction = connection.start_transaction(TxOpts::new()).await.unwrap();
        transaction.exec_batch(UPSERT, rows.to_vec()).await.unwrap();
        transaction.commit().await.unwrap();
    }
    started.elapsed().as_secs_f64()
}
