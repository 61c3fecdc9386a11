//! Sends a workload: flat out with wrk, or at random times with `arrivals`.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use crate::arrivals::{self, Arrival};
use crate::carts::Carts;
use crate::figures::percentile;
use crate::support::{Instance, KEY, run};
use crate::workload::Workload;

/// In all. Few of them are busy at once, unless the servers stall.
const PACED_CONNECTIONS: usize = 256;
const SAMPLED_USERS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Pace {
    /// Each of this many connections sends a request as soon as its last one is answered.
    Connections(usize),
    /// This many requests arrive each second, at random, whether or not earlier ones are answered.
    Rate(usize),
}

impl fmt::Display for Pace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Connections(1) => write!(formatter, "1 connection"),
            Self::Connections(count) => write!(formatter, "{count} connections"),
            Self::Rate(rate) => write!(formatter, "{rate}/s"),
        }
    }
}

#[derive(Deserialize)]
pub struct Report {
    pub requests: u64,
    seconds: f64,
    /// Failed connections, and replies other than 2xx.
    pub errors: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub cpu_seconds: f64,
    /// Some of the users that it sent requests for.
    pub users: Vec<String>,
}

impl Report {
    pub fn rate(&self) -> f64 {
        self.requests as f64 / self.seconds
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.errors, 0, "some of {} requests failed", self.requests);
        self
    }
}

/// A workload on some carts. Each run goes on from where the last one stopped.
pub struct Load {
    workload: Workload,
    carts: Carts,
    addresses: Vec<String>,
    position: u64,
}

impl Load {
    pub fn new(workload: Workload, carts: Carts, instances: &[Instance]) -> Self {
        let addresses = instances.iter().map(|instance| instance.address.clone()).collect();
        Self { workload, carts, addresses, position: rand::random_range(0..1 << 24) }
    }

    pub async fn run(&mut self, pace: Pace, seconds: u64) -> Report {
        match pace {
            Pace::Connections(connections) => self.flat_out(connections, seconds).await,
            Pace::Rate(rate) => {
                self.spread_over(Duration::from_secs(seconds), rate * seconds as usize, PACED_CONNECTIONS).await
            }
        }
    }

    /// The connections are shared evenly between the instances.
    pub async fn flat_out(&mut self, connections: usize, seconds: u64) -> Report {
        let mut wrk = self.wrk(connections.min(self.addresses.len()));
        wrk.arg(format!("--connections={connections}")).arg(format!("--duration={seconds}s"));
        let output = output_of(wrk).await;
        let report: Report = serde_json::from_str(output.lines().last().unwrap()).unwrap();
        self.position += report.requests;
        report
    }

    /// Sends this many requests flat out.
    pub async fn exactly(&mut self, count: usize, connections: usize) -> Report {
        self.spread_over(Duration::ZERO, count, connections).await
    }

    async fn spread_over(&mut self, period: Duration, count: usize, connections: usize) -> Report {
        let requests = self.next_requests(count).await;
        let sample = requests.iter().step_by(count.div_ceil(SAMPLED_USERS));
        let users = sample.map(|request| user_in(request).to_owned()).collect();
        let arrivals = Arrival::at_random(requests, period);
        let addresses = self.addresses.clone();
        let sending = tokio::task::spawn_blocking(move || arrivals::send(arrivals, &addresses, connections));
        let sent = sending.await.unwrap();
        let latencies = || sent.answers.iter().map(|answer| answer.latency.as_secs_f64() * 1000.0);
        Report {
            requests: count as u64,
            seconds: sent.elapsed.as_secs_f64(),
            errors: sent.answers.iter().filter(|answer| !answer.succeeded).count() as u64,
            p50_ms: percentile(latencies(), 50),
            p99_ms: percentile(latencies(), 99),
            cpu_seconds: sent.cpu_micros / 1e6,
            users,
        }
    }

    /// What wrk would send next.
    async fn next_requests(&mut self, count: usize) -> Vec<String> {
        let mut wrk = self.wrk(1);
        wrk.env("PRINT", count.to_string());
        let requests: Vec<_> = output_of(wrk).await.split_terminator('\0').map(String::from).collect();
        assert_eq!(requests.len(), count);
        self.position += count as u64;
        requests
    }

    /// It has a thread for each of the first instances.
    fn wrk(&self, threads: usize) -> Command {
        let mut wrk = Command::new("wrk");
        wrk.arg(format!("--threads={threads}"))
            .arg("--timeout=10s")
            .arg(concat!("--script=", env!("CARGO_MANIFEST_DIR"), "/benches/compare/workload.lua"))
            .arg(format!("http://{}", self.addresses[0]))
            .env("ADDRESSES", self.addresses[..threads].join(" "))
            .env("KEY", KEY)
            .env("WORKLOAD", self.workload.name())
            .env("PREFIX", self.carts.prefix)
            .env("USERS", self.carts.users.to_string())
            .env("LINES", self.carts.lines.to_string())
            .env("POSITION", self.position.to_string())
            // With a seed used before, a run would set the quantities that are there already.
            .env("SEED", rand::random::<u32>().to_string());
        wrk
    }
}

async fn output_of(wrk: Command) -> String {
    let output = run(wrk).await;
    // wrk goes on without a script that fails, and only says so.
    assert_eq!(output.stderr, "");
    output.ok()
}

fn user_in(request: &str) -> &str {
    let (_, rest) = request.split_once("/v1/carts/").unwrap();
    rest.split(['/', ' ']).next().unwrap()
}
