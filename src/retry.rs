//! Pausing before another try, and between the passes of a background job.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

/// Waits a little longer each time, and not in step with whoever we collided with.
pub async fn back_off(attempt: u32) {
    let longest_ms = 2_u64.pow(attempt.min(6)) + 1;
    tokio::time::sleep(Duration::from_millis(rand::random_range(1..=longest_ms))).await;
}

/// Never returns. A pass's failure is recorded where it happens, and a panic by its hook, so the next pass just follows.
pub async fn repeat<Pass: Future>(pause: Duration, mut pass: impl FnMut() -> Pass) {
    loop {
        let _ = AssertUnwindSafe(pass()).catch_unwind().await;
        tokio::time::sleep(pause).await;
    }
}
