//! Runs entrants in alternating turns, and prints their medians side by side.

use crate::contender::Contender;
use crate::figures::Figures;
use crate::rig::Rig;
use crate::table;
use crate::turn::{self, Trial};

/// A contender on a trial. The entrants of one comparison have the same paces.
pub struct Entrant<'a> {
    name: String,
    contender: Contender,
    trial: Trial<'a>,
    /// The place of the entrant that it is measured against.
    peer: Option<usize>,
}

impl<'a> Entrant<'a> {
    /// Each is measured against the baseline that is its peer, if that one takes part.
    pub fn each(contenders: &[Contender], trial: Trial<'a>) -> Vec<Self> {
        let entrant = |&contender: &Contender| {
            let peer = contenders.iter().position(|&other| contender.peer() == Some(other));
            Self { name: contender.name().into(), contender, trial, peer }
        };
        contenders.iter().map(entrant).collect()
    }

    /// Each is measured against the first.
    pub fn against_the_first(entrants: impl IntoIterator<Item = (String, Contender, Trial<'a>)>) -> Vec<Self> {
        let entrant =
            |(place, (name, contender, trial))| Self { name, contender, trial, peer: (place > 0).then_some(0) };
        entrants.into_iter().enumerate().map(entrant).collect()
    }
}

pub fn start_table(title: &str) {
    let columns = [
        "Load",
        "Server",
        "Requests/s",
        "× peer",
        "p50 ms",
        "p99 ms",
        "Rows",
        "Commits",
        "Binlog kB",
        "MySQL µs",
        "Of peer's",
        "Redis µs",
        "Instances µs",
        "All three, of peer's",
        "Load tool µs",
        "Peak MB",
    ];
    table::start(&format!("{title}. Rows, commits and binlog are for 1,000 requests, and CPU is for one"), &columns);
}

/// Prints a row for each pace and entrant, and returns the medians at the first pace.
pub async fn compare(rig: &Rig, load: &str, entrants: &[Entrant<'_>]) -> Vec<Figures> {
    let paces = entrants[0].trial.paces;
    // By pace, then by entrant, then by turn.
    let mut runs = vec![vec![Vec::new(); entrants.len()]; paces.len()];
    let mut order: Vec<_> = entrants.iter().enumerate().collect();
    for _ in 0..rig.options.turns {
        for &(place, entrant) in &order {
            for (pace, run) in turn::take(rig, entrant.trial, entrant.contender).await.into_iter().enumerate() {
                log(&format!("{load}, {}, {}", paces[pace], entrant.name), &run);
                runs[pace][place].push(run);
            }
        }
        // A machine that is slowing down then favours nobody.
        order.reverse();
    }

    let medians_of = |entrants: &Vec<Vec<Figures>>| entrants.iter().map(|turns| Figures::medians(turns)).collect();
    let mut medians: Vec<Vec<_>> = runs.iter().map(medians_of).collect();
    for (pace, medians) in paces.iter().zip(&medians) {
        for (entrant, figures) in entrants.iter().zip(medians) {
            print_row(&format!("{load}, {pace}"), &entrant.name, figures, entrant.peer.map(|peer| &medians[peer]));
        }
    }
    medians.swap_remove(0)
}

fn print_row(load: &str, server: &str, run: &Figures, peer: Option<&Figures>) {
    let ratio = |figure: fn(&Figures) -> f64| peer.map(|peer| figure(run) / figure(peer)).filter(|it| it.is_finite());
    let times = |figure| ratio(figure).map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
    let share = |figure| ratio(figure).map(|ratio| format!("{:.0}%", ratio * 100.0)).unwrap_or_default();
    table::row(&[
        load.into(),
        server.into(),
        format!("{:.0}", run.rate),
        times(|run| run.rate),
        format!("{:.2}", run.p50_ms),
        format!("{:.1}", run.p99_ms),
        format!("{:.0}", run.work.rows_written * 1000.0),
        format!("{:.1}", run.work.commits * 1000.0),
        // Bytes for one request are kB for a thousand.
        format!("{:.0}", run.work.binlog_bytes),
        format!("{:.1}", run.work.mysql_cpu_micros),
        share(|run| run.work.mysql_cpu_micros),
        format!("{:.1}", run.work.redis_cpu_micros),
        format!("{:.1}", run.work.instances_cpu_micros),
        share(|run| run.work.servers_cpu_micros()),
        format!("{:.1}", run.load_cpu_micros),
        format!("{:.0}", run.peak_mb),
    ]);
}

fn log(name: &str, run: &Figures) {
    eprintln!(
        "{name}: {:.0}/s, p99 {:.1} ms; CPU µs: MySQL {:.1}, Redis {:.1}, instances {:.1}, load tool {:.1}",
        run.rate,
        run.p99_ms,
        run.work.mysql_cpu_micros,
        run.work.redis_cpu_micros,
        run.work.instances_cpu_micros,
        run.load_cpu_micros,
    );
}
