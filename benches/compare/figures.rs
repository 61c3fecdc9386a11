//! What a timed run measures.

use crate::contender::Contender;

/// Work done, either so far or for each request.
#[derive(Clone, Copy)]
pub struct Work {
    pub rows_written: f64,
    pub commits: f64,
    pub binlog_bytes: f64,
    pub instances_cpu_micros: f64,
    pub redis_cpu_micros: f64,
    pub mysql_cpu_micros: f64,
}

impl Work {
    pub fn for_each_request(before: Self, after: Self, requests: f64) -> Self {
        Self::from_each(|figure| (figure(&after) - figure(&before)) / requests)
    }

    pub fn servers_cpu_micros(&self) -> f64 {
        self.instances_cpu_micros + self.redis_cpu_micros + self.mysql_cpu_micros
    }

    fn from_each(of: impl Fn(fn(&Self) -> f64) -> f64) -> Self {
        Self {
            rows_written: of(|work| work.rows_written),
            commits: of(|work| work.commits),
            binlog_bytes: of(|work| work.binlog_bytes),
            instances_cpu_micros: of(|work| work.instances_cpu_micros),
            redis_cpu_micros: of(|work| work.redis_cpu_micros),
            mysql_cpu_micros: of(|work| work.mysql_cpu_micros),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub contender: Contender,
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// For each request.
    pub work: Work,
    /// For each request.
    pub load_cpu_micros: f64,
    /// Of the instance that took most.
    pub peak_mb: f64,
}

impl Figures {
    /// The median of each figure.
    pub fn medians(turns: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(turns.iter().map(figure));
        Self {
            contender: turns[0].contender,
            rate: of(|run| run.rate),
            p50_ms: of(|run| run.p50_ms),
            p99_ms: of(|run| run.p99_ms),
            work: Work::from_each(|figure| median(turns.iter().map(|run| figure(&run.work)))),
            load_cpu_micros: of(|run| run.load_cpu_micros),
            peak_mb: of(|run| run.peak_mb),
        }
    }
}

pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The CPU time that a process has used so far.
pub fn cpu_micros(process: u32) -> f64 {
    const MICROS_IN_A_TICK: f64 = 10_000.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    let user_and_system = after_name.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() * MICROS_IN_A_TICK).sum()
}

/// The most memory that a process has held, or nothing once it has ended.
pub fn peak_mb(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0)
}
