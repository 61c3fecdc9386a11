//! Redis's clock steps back. No test can set that clock, so these move forward what was written by it.

use crate::support::{Shop, eventually};

const HOUR_US: u64 = 3_600_000_000;
const YEAR_US: u64 = 365 * 24 * HOUR_US;

async fn step_clock_back(shop: &Shop, micros: u64) {
    let shift = format!(
        "for _, member in ipairs(redis.call('ZRANGE', key, '-inf', '(+inf', 'BYSCORE')) do
           redis.call('ZINCRBY', key, {micros}, member)
         end
         return true"
    );
    assert_eq!(shop.redis.on_keys("*:dirty", &shift).await, 64);
}

#[tokio::test]
async fn flush_stores_carts_that_were_marked_in_the_future() {
    let shop = Shop::open(&["--no-flush"]).await;
    for (quantity, micros) in [(1, HOUR_US), (2, YEAR_US)] {
        shop.set("before", "teapot", quantity).await.ok();
        step_clock_back(&shop, micros).await;
        shop.set("after", "teapot", quantity).await.ok();

        shop.run(&["flush"]).await.ok();

        assert_eq!(shop.db.count(&format!("cartback_items WHERE quantity = {quantity}")).await, 2);
        assert_eq!(shop.db.count("cartback_journal").await, 0);
    }
}

#[tokio::test]
async fn carts_that_were_marked_in_the_future_come_due_and_are_trimmed() {
    let shop = Shop::open(&["--no-flush"]).await;
    for (quantity, micros) in [(1, HOUR_US), (2, YEAR_US)] {
        shop.set("ada", "teapot", quantity).await.ok();
        step_clock_back(&shop, micros).await;

        let _flusher = shop.another_instance(&["--flush-interval=100ms"]).await;

        eventually("the journal is trimmed", async || shop.db.count("cartback_journal").await == 0).await;
        eventually("it is clean", async || shop.status().await["dirty_carts"] == 0).await;
        assert_eq!(shop.db.lines("ada").await, format!("teapot={quantity}"));
    }
}

#[tokio::test]
async fn status_counts_a_cart_that_was_marked_in_the_future_as_just_changed() {
    let shop = Shop::open(&["--no-flush"]).await;
    shop.set("ada", "teapot", 1).await.ok();

    step_clock_back(&shop, HOUR_US).await;

    let status = shop.status().await;
    assert_eq!((&status["dirty_carts"], &status["oldest_dirty_seconds"]), (&1.into(), &0.0.into()));
}
