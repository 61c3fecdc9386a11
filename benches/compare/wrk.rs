//! Runs wrk with `workload.lua`.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::join_all;
use serde::Deserialize;

use crate::rig::Carts;
use crate::support::{Api, Instance, KEY, run};

#[derive(Clone, Copy)]
pub struct Load {
    /// `set`, `get`, `mixed`, `minimal`, `keyed` or `spread`.
    pub kind: &'static str,
    pub carts: Carts,
    /// In all, shared evenly between the instances.
    pub connections: usize,
    pub instances: usize,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Timing {
    pub requests: f64,
    seconds: f64,
    errors: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Timing {
    pub fn rate(&self) -> f64 {
        self.requests / self.seconds
    }
}

impl Load {
    pub fn new(kind: &'static str, carts: Carts) -> Self {
        Self { kind, carts, connections: 64, instances: 1 }
    }

    /// With several servers, the latencies are those of the slowest.
    pub async fn run(&self, servers: &[Instance], seconds: u64) -> Timing {
        let timings = join_all(servers.iter().map(|server| self.run_on(server, seconds))).await;
        let together = |a: Timing, b: Timing| Timing {
            requests: a.requests + b.requests,
            p50_ms: a.p50_ms.max(b.p50_ms),
            p99_ms: a.p99_ms.max(b.p99_ms),
            ..a
        };
        timings.into_iter().reduce(together).unwrap()
    }

    async fn run_on(&self, api: &Api, seconds: u64) -> Timing {
        // A new seed each run, or a run would set the quantities that the one before left.
        static RUNS: AtomicU64 = AtomicU64::new(1);
        let Carts { prefix, users, lines } = self.carts;
        let mut wrk = Command::new("wrk");
        wrk.args([
            "-t1",
            "--timeout=10s",
            &format!("-c{}", self.connections / self.instances),
            &format!("-d{seconds}s"),
        ]);
        wrk.args(["-s", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/workload.lua")]);
        wrk.args([&format!("http://{}", api.address), KEY, self.kind, prefix, &users.to_string(), &lines.to_string()]);
        wrk.arg(RUNS.fetch_add(1, Ordering::Relaxed).to_string());
        let report = run(wrk).await.ok();
        let timing: Timing = serde_json::from_str(report.lines().last().unwrap()).unwrap();
        assert_eq!(timing.errors, 0, "{report}");
        timing
    }
}
