//! Compares cartback with three baselines, in turns, on servers that it starts itself.
//! Run it with `scripts/bench`. docs/performance.md explains the method.

mod baselines;
mod chart;
mod flush;
mod headline;
mod rig;
mod routes;
#[allow(dead_code, unused_imports, reason = "the tests use all of it")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod wide;
mod wrk;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use self::rig::Rig;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// What to measure
    #[arg(default_values = ["headline", "flush", "routes", "wide"])]
    parts: Vec<Part>,
    /// How long each timed run lasts
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3)]
    turns: usize,
    /// Where the headline's chart goes
    #[arg(long, default_value = "target/throughput.svg")]
    chart: PathBuf,
    /// Be this baseline's server
    #[arg(long, hide = true)]
    serve: Option<String>,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Headline,
    Flush,
    Routes,
    Wide,
}

#[actix_web::main]
async fn main() {
    let options = Options::parse();
    if let Some(baseline) = options.serve {
        return baselines::serve(&baseline).await;
    }
    for part in options.parts {
        let rig = Rig::start(options.seconds, options.turns).await;
        match part {
            Part::Headline => headline::run(&rig, &options.chart).await,
            Part::Flush => flush::run(&rig).await,
            Part::Routes => routes::run(&rig).await,
            Part::Wide => wide::run(&rig).await,
        }
    }
}

fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// Starts a Markdown table.
fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}
