//! When a commit starts. Shoppers arrive one by one, so a commit that waits a little serves many of them.
//!
//! Callers who only wait for each other, as in a batch job, would gain nothing from that: nobody else is coming.
//! They come back in a rush, so a batch leaves early if it is soon nearly as large as batches have lately been.

use std::time::Duration;

use tokio::time::Instant;

/// The largest batch counts for one to three of these.
const MEMORY: Duration = Duration::from_secs(1);
/// This often a batch waits its whole time, to learn how large batches can get. It must be well within the memory.
const PROBE_EVERY: Duration = Duration::from_millis(375);

pub struct Pace {
    interval: Duration,
    period_began: Instant,
    /// In this period and in the one before.
    largest: [usize; 2],
    probed_at: Instant,
    last_start: Instant,
}

/// A batch leaves at the deadline, or as soon as it has enough jobs if that is before the rush ends.
#[derive(Debug, PartialEq)]
pub struct Wait {
    pub enough: usize,
    pub rush_ends: Instant,
    pub deadline: Instant,
}

impl Pace {
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self { interval, period_began: now, largest: [0; 2], probed_at: now, last_start: now }
    }

    /// `overlapped` says that the batch's first job came while the last commit was under way.
    pub fn wait(&mut self, overlapped: bool, now: Instant) -> Wait {
        match (now - self.period_began).div_duration_f32(MEMORY) {
            ..1.0 => {}
            ..2.0 => (self.largest, self.period_began) = ([0, self.largest[0]], now),
            _ => (self.largest, self.period_began) = ([0, 0], now),
        }
        let largest = self.largest[0].max(self.largest[1]);
        // A lone writer never overlaps with itself, and so never waits.
        let probes = (overlapped || largest > 1) && now - self.probed_at >= PROBE_EVERY;
        if probes {
            self.probed_at = now;
        }
        let enough = if probes { usize::MAX } else { (2 * largest).div_ceil(3) };
        let deadline = if overlapped { self.last_start } else { now } + self.interval;
        // Random arrivals look like enough only late in the wait. Holding them then saves 15% of the commits.
        Wait { enough, rush_ends: deadline.min(now + self.interval / 2), deadline }
    }

    pub fn start(&mut self, jobs: usize, now: Instant) {
        self.largest[0] = self.largest[0].max(jobs);
        self.last_start = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_millis(10);

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn a_lone_writer_never_waits() {
        let began = Instant::now();
        let mut pace = Pace::new(INTERVAL, began);
        for now in (0..3000).map(|count| began + millis(count)) {
            assert!(pace.wait(false, now).enough <= 1);
            pace.start(1, now);
        }
    }

    #[test]
    fn a_batch_waits_for_most_of_the_largest_until_that_is_forgotten() {
        let began = Instant::now();
        let mut pace = Pace::new(INTERVAL, began);
        pace.start(30, began);
        let wait = |rush_ends, deadline| Wait {
            enough: 20,
            rush_ends: began + millis(rush_ends),
            deadline: began + millis(deadline),
        };
        assert_eq!(pace.wait(false, began + millis(6)), wait(11, 16));
        assert_eq!(pace.wait(true, began + millis(6)), wait(10, 10));
        assert_eq!(pace.wait(false, began + millis(2500)).enough, 0);
    }

    #[test]
    fn once_writers_overlap_a_batch_now_and_then_waits_its_whole_time_however_long_that_is() {
        let began = Instant::now();
        for interval in [INTERVAL, millis(1000)] {
            let mut pace = Pace::new(interval, began);
            let probes = (1..=3000).filter(|&count| pace.wait(true, began + millis(count)).enough == usize::MAX);
            assert_eq!(probes.count(), 8);
        }
    }
}
