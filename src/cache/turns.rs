//! Lets reads go between two batches of writes.
//!
//! A durable Redis answers nobody while it syncs a write. Back to back, small batches of writes
//! would keep it syncing most of the time. Waiting out a few rounds of reads, if there are any,
//! gives the reads their turn and makes the next batch of writes larger.

use std::cell::Cell;

use tokio::sync::watch;

const READ_ROUNDS: u64 = 6;

#[derive(Clone, Copy, Default)]
struct Reads {
    in_flight: u32,
    finished: u64,
}

#[derive(Clone, Default)]
pub struct Turns(watch::Sender<Reads>);

/// A batch of reads, in flight until this is dropped.
pub struct Reading(Turns);

impl Turns {
    pub fn start_reading(&self) -> Reading {
        self.0.send_if_modified(|reads| {
            reads.in_flight += 1;
            false
        });
        Reading(self.clone())
    }

    /// `noticed` is how many batches had finished when the caller last looked.
    pub async fn let_reads_go(&self, noticed: &Cell<u64>) {
        let mut reads = self.0.subscribe();
        let enough = reads.borrow().finished + READ_ROUNDS;
        loop {
            let _ = reads.wait_for(|reads| reads.in_flight == 0 || reads.finished >= enough).await;
            let finished = reads.borrow().finished;
            if noticed.replace(finished) == finished || finished >= enough {
                return;
            }
            // The next reads may only be waiting for this core.
            std::thread::yield_now();
        }
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.0.0.send_modify(|reads| (reads.in_flight, reads.finished) = (reads.in_flight - 1, reads.finished + 1));
    }
}
