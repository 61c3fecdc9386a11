//! The one clock: MySQL's. Holds, idle times and stamps all follow it, so instances agree whatever their own clocks say.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Instant, UNIX_EPOCH};

use crate::cart::Timestamp;

static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
    // This machine's time serves until MySQL has told its own.
    let micros = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
    Clock { started: Instant::now(), micros_at_start: micros.into() }
});

pub fn now() -> Timestamp {
    CLOCK.at(Instant::now())
}

/// MySQL has just answered with `time` to a question that was `asked` a moment ago.
pub fn follow(time: Timestamp, asked: Instant) {
    CLOCK.follow(time, asked, Instant::now());
}

struct Clock {
    started: Instant,
    micros_at_start: AtomicI64,
}

impl Clock {
    fn at(&self, instant: Instant) -> Timestamp {
        let micros = self.micros_at_start.load(Ordering::Relaxed) + self.micros_since_start(instant);
        Timestamp::from_micros(micros as u64)
    }

    /// Moves only as far as the answer proves it wrong, so a slow answer does no harm.
    fn follow(&self, time: Timestamp, asked: Instant, answered: Instant) {
        let earliest = time.micros() as i64 - self.micros_since_start(answered);
        let latest = time.micros() as i64 - self.micros_since_start(asked);
        self.micros_at_start.fetch_max(earliest, Ordering::Relaxed);
        self.micros_at_start.fetch_min(latest, Ordering::Relaxed);
    }

    fn micros_since_start(&self, instant: Instant) -> i64 {
        match instant.checked_duration_since(self.started) {
            Some(later) => later.as_micros() as i64,
            None => -((self.started - instant).as_micros() as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_moves_only_as_far_as_an_answer_proves_it_wrong() {
        for (answer, expected) in [(1005, 1010), (5000, 5000), (100, 110)] {
            let clock = Clock { started: Instant::now(), micros_at_start: 1000.into() };
            let answered = clock.started + Duration::from_micros(10);
            clock.follow(Timestamp::from_micros(answer), clock.started, answered);
            assert_eq!(clock.at(answered).micros(), expected);
        }
    }
}
