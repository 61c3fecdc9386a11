//! What happened in an episode: the calls, for the check, and everything else, for the reader of a failure.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::request::{Answer, Request};

/// Its times count from the start of the episode.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub answer: Answer,
    pub caller: String,
    pub started: Duration,
    pub ended: Duration,
}

#[derive(Clone)]
pub struct History {
    start: Instant,
    calls: Arc<Mutex<Vec<Call>>>,
    notes: Arc<Mutex<Vec<(Duration, String)>>>,
}

impl History {
    pub fn begin() -> Self {
        Self { start: Instant::now(), calls: Arc::default(), notes: Arc::default() }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Records a call that has just ended.
    pub fn record(&self, caller: &str, request: Request, started: Duration, answer: Answer) {
        self.calls.lock().unwrap().push(Call { request, answer, caller: caller.into(), started, ended: self.now() });
    }

    pub fn note(&self, note: String) {
        self.notes.lock().unwrap().push((self.now(), note));
    }

    /// In the order in which they ended.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// A line for each call and note, with times in ms. It points at the call in place `culprit`.
    pub fn tell(&self, culprit: usize) -> String {
        let mut lines = Vec::new();
        for (place, Call { request, answer, caller, started, ended }) in self.calls().into_iter().enumerate() {
            let pointer = if place == culprit { "   <== NO ORDER EXPLAINS THIS" } else { "" };
            lines.push((started, format!("to {:>5}  {caller}: {request:?} -> {answer:?}{pointer}", ended.as_millis())));
        }
        lines.extend(self.notes.lock().unwrap().iter().map(|(time, note)| (*time, format!("{:8}  * {note}", ""))));
        lines.sort_by_key(|(time, _)| *time);
        let lines: Vec<_> = lines.iter().map(|(time, line)| format!("{:>6} {line}\n", time.as_millis())).collect();
        lines.concat().replace('"', "")
    }
}
