//! One contender's turn: new instances, a warm-up, timed runs, and a check of what MySQL then holds.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::carts::Carts;
use crate::contender::Contender;
use crate::figures::{Figures, Work, cpu_micros, peak_mb};
use crate::load::{Load, Pace};
use crate::options::Variant;
use crate::rig::Rig;
use crate::support::{Api, Database, Instance, Redis, eventually};
use crate::workload::Workload;

/// With this many, the warm-up itself brings the busy carts into the cache.
const MANY_CONNECTIONS: usize = 64;
/// After a run, about this many lines are compared between MySQL and the API.
const CHECKED_LINES: usize = 8000;

/// What a contender is given for its turn.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub workload: Workload,
    pub carts: Carts,
    pub instances: usize,
    /// There is a timed run for each.
    pub paces: &'a [Pace],
    pub redis: &'a Redis,
    pub variant: Option<&'a Variant>,
}

impl<'a> Trial<'a> {
    /// On two instances and the workload's usual carts.
    pub fn new(rig: &'a Rig, workload: Workload, paces: &'a [Pace]) -> Self {
        let carts = rig.carts_for(workload);
        let instances = rig.options.instances.unwrap_or(2);
        Self { workload, carts, instances, paces, redis: &rig.redis, variant: None }
    }
}

/// Returns the figures for each of the trial's paces.
pub async fn take(rig: &Rig, trial: Trial<'_>, contender: Contender) -> Vec<Figures> {
    let mut turn = Turn::start(rig, trial, contender).await;
    turn.warm_up().await;
    let mut runs = Vec::new();
    for &pace in trial.paces {
        runs.push(turn.measure(pace).await);
    }
    if contender != Contender::Ceiling {
        check_agreement(&turn.instances, rig.database(contender), &turn.users, trial.carts.lines).await;
    }
    runs
}

struct Turn<'a> {
    rig: &'a Rig,
    trial: Trial<'a>,
    contender: Contender,
    instances: Vec<Instance>,
    load: Load,
    /// Some of those in the last run.
    users: Vec<String>,
}

impl<'a> Turn<'a> {
    async fn start(rig: &'a Rig, mut trial: Trial<'a>, contender: Contender) -> Self {
        if trial.workload.leaves_traces() && !contender.is_baseline() {
            rig.store(trial.carts, contender).await;
        } else {
            rig.provide(trial.carts, contender).await;
        }
        if contender == Contender::Replicated {
            trial.redis = rig.redis_with_replica().await;
        }
        let instances = rig.serve_variant(contender, trial.variant, trial.instances, trial.redis).await;
        let load = Load::new(trial.workload, trial.carts, &instances);
        Self { rig, trial, contender, instances, load, users: Vec::new() }
    }

    async fn warm_up(&mut self) {
        let Trial { workload, carts, paces, .. } = self.trial;
        let is_gentle = !matches!(paces[0], Pace::Connections(MANY_CONNECTIONS..));
        if is_gentle && !workload.roams() {
            Load::new(Workload::Crawl, carts, &self.instances).exactly(carts.users, MANY_CONNECTIONS).await.ok();
        }
        self.load.run(paces[0], self.rig.options.warm_up).await.ok();
    }

    async fn measure(&mut self, pace: Pace) -> Figures {
        let before = self.work_so_far(pace).await;
        let report = self.load.run(pace, self.rig.options.seconds).await.ok();
        let after = self.work_so_far(pace).await;
        let requests = report.requests as f64;
        let figures = Figures {
            contender: self.contender,
            rate: report.rate(),
            p50_ms: report.p50_ms,
            p99_ms: report.p99_ms,
            work: Work::for_each_request(before, after, requests),
            load_cpu_micros: report.cpu_seconds * 1e6 / requests,
            peak_mb: highest_peak_mb(&self.instances),
        };
        self.users = report.users;
        figures
    }

    /// A paced run lies between two flushes, so it pays for storing and trimming exactly its own writes.
    /// A run flat out does not, because it would then start with nothing to flush, and seem faster than it is.
    async fn work_so_far(&self, pace: Pace) -> Work {
        if let Pace::Rate(_) = pace {
            self.instances[0].flush().await.ok();
        }
        let mysql = &self.rig.mysql;
        Work {
            mysql_cpu_micros: cpu_micros(mysql.process_id()),
            instances_cpu_micros: self.instances.iter().map(|instance| cpu_micros(instance.process.id())).sum(),
            redis_cpu_micros: self.trial.redis.nodes.iter().map(|node| cpu_micros(node.process.id())).sum(),
            rows_written: mysql.rows_written().await,
            commits: mysql.commits().await,
            binlog_bytes: mysql.binlog_bytes().await,
        }
    }
}

pub fn highest_peak_mb(instances: &[Instance]) -> f64 {
    instances.iter().map(|instance| peak_mb(instance.process.id()).expect("an instance ended")).fold(0.0, f64::max)
}

type Lines = BTreeSet<(String, String, u64)>;

/// Flushes, and checks that every instance serves what MySQL holds for these users, whose carts have `lines` lines.
pub async fn check_agreement(instances: &[Instance], database: &Database, users: &[String], lines: usize) {
    let step = (users.len() * lines).div_ceil(CHECKED_LINES);
    let users: BTreeSet<_> = users.iter().step_by(step).map(String::as_str).collect();
    let listed = Vec::from_iter(users.iter().copied()).join("','");
    let select = format!("SELECT user_id, product_id, quantity FROM cartback_items WHERE user_id IN ('{listed}')");
    // wrk does not wait for its last requests, so one of them may land after the first flush.
    eventually("MySQL agrees with the API", async || {
        if !instances[0].flush().await.succeeded() {
            return false;
        }
        let stored = Lines::from_iter(database.rows(&select).await);
        assert_eq!(stored.len(), users.len() * lines, "MySQL has lost or gained lines");
        stream::iter(instances).all(async |instance| served_lines(instance, &users).await == stored).await
    })
    .await;
}

async fn served_lines(api: &Api, users: &BTreeSet<&str>) -> Lines {
    let lines_of = async |user: &&str| {
        let lines = api.cart(user).await.pairs().into_iter();
        lines.map(|(product, quantity)| (user.to_string(), product, quantity)).collect::<Lines>()
    };
    stream::iter(users).map(lines_of).buffer_unordered(32).concat().await
}
