//! Random requests, flushes, expiries and wipes, against plain carts and checkouts in memory.
//! `CARTBACK_TEST_SEED` varies them.

pub mod bodies;
pub mod cart;
mod changes;
pub mod contents;
mod ledger;
mod paying;
mod run;
mod shopping;

use rand::RngExt;

use self::run::{Run, USERS};
use crate::support::Shop;

const STEPS: usize = 900;

under_every_ack! {
    async fn the_service_behaves_like_the_model(shop, "--max-lines=8", "--max-quantity=9", "--flush-interval=100ms") {
        let mut run = Run::new(&shop).await;
        for _ in 0..STEPS {
            let user = run.pick(&USERS);
            match run.random.random_range(0..100) {
                0..2 => run.flush().await,
                2..6 => run.wipe().await,
                6..12 => shop.redis.expire(user).await,
                12..18 => run.read(user).await,
                18..52 => run.write(user).await,
                52..54 => run.empty(user).await,
                54..60 => run.merge(user).await,
                60..80 => run.check_out(user).await,
                80..90 => run.complete().await,
                90..93 => run.cancel().await,
                93..97 => run.lapse().await,
                97..99 => run.list(user).await,
                _ => run.erase(user).await,
            }
        }
        run.check_everything().await;
    }
}
