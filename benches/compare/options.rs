//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum, value_parser};

use crate::contender::Contender;
use crate::load::Pace;
use crate::workload::Workload;

const FULL_SIZE: usize = 1_000_000;

/// Compares cartback with three baselines. Any CARTBACK_ setting in the environment reaches cartback.
#[derive(Parser)]
pub struct Options {
    /// What to measure
    #[arg(default_values = ["headline"])]
    pub parts: Vec<Part>,
    /// How long each timed run lasts. A multiple of the flush interval, 3 s, is fair to all
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u64).range(1..))]
    pub seconds: u64,
    /// How many seconds of load come before the first timed run
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    pub warm_up: u64,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    pub turns: u64,
    /// In place of a part's own. Of paced and wide, it picks rows
    #[arg(long, value_delimiter = ',')]
    workloads: Option<Vec<Workload>>,
    /// In place of a part's own
    #[arg(long, value_delimiter = ',')]
    contenders: Option<Vec<Contender>>,
    /// Run flat out on this many connections, in place of a part's own pace
    #[arg(long, value_delimiter = ',')]
    connections: Vec<usize>,
    /// Send this many requests a second at random times, in place of a part's own pace
    #[arg(long, value_delimiter = ',', conflicts_with = "connections")]
    rates: Vec<usize>,
    /// In place of a part's own count. Of paced, it picks rows
    #[arg(long)]
    pub instances: Option<usize>,
    /// How many carts are stored. With fewer, every part shrinks in proportion
    #[arg(long, default_value_t = FULL_SIZE)]
    pub carts: usize,
    /// The cartback to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_cartback"), value_name = "PATH")]
    pub binary: PathBuf,
    /// The earlier release, which gets a database of its own
    #[arg(long, value_name = "PATH", required_if_eq_any = [
        ("parts", "released"), ("contenders", "released"), ("contenders", "released-redis"), ("parts", "few"),
    ])]
    pub released: Option<PathBuf>,
    #[command(flatten)]
    pub variant: Variant,
    /// Where MySQL keeps the stored carts between runs. Delete it to start afresh
    #[arg(long, default_value = "target/bench", value_name = "FOLDER")]
    pub data: PathBuf,
    /// Empty cartback's database first, as a build with other migrations needs. The other contenders keep theirs
    #[arg(long)]
    pub afresh: bool,
    /// Where the headline's chart goes
    #[arg(long, default_value = "target/throughput.svg", value_name = "PATH")]
    pub chart: PathBuf,
    /// Be this baseline's server
    #[arg(long, hide = true)]
    pub serve: Option<Contender>,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// How one cartback differs from the usual one.
#[derive(Args)]
pub struct Variant {
    /// For the variant part: another build, with the same schema
    #[arg(id = "variant_binary", long = "variant-binary", value_name = "PATH")]
    pub binary: Option<PathBuf>,
    /// For the variant part: another setting. Repeat it for more
    #[arg(long = "variant-setting", value_parser = setting, value_name = "NAME=VALUE")]
    pub settings: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as in CARTBACK_COMMIT_INTERVAL=5ms")?;
    Ok((name.into(), value.into()))
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Part {
    /// Only store the carts, so that later runs start at once
    Store,
    /// What MySQL is spared when requests arrive at random, at a shop's pace
    Paced,
    /// Two instances of each contender, flat out
    Headline,
    /// One instance, beside the ceiling
    Single,
    /// 1, 4 and 16 connections, beside the earlier release
    Few,
    /// Workloads that nothing was tuned to
    Wide,
    /// cartback beside another build or other settings. With neither, it shows the machine's noise
    Variant,
    /// A click beside 200 saved lines
    Saved,
    /// With history on and off
    History,
    /// Losing Redis under full load
    Recovery,
    /// Recovering 188,000 carts from the journal
    Rebuild,
    /// The size of the journal under full load
    Journal,
    /// Small carts beside clients that ask for too much
    Overload,
    /// How fast dirty carts reach the tables
    Flush,
    /// Every route, on carts of 1 to 1,000 lines
    Routes,
    /// Each route beside the earlier release, and a cart's bytes in Redis
    Released,
    /// `import` of a million rows
    Import,
    /// `import` of a million carts from a file
    ImportFile,
    /// `purge` of idle carts, beside the earlier release if there is one
    Purge,
    /// `purge` of old checkouts
    Retention,
    /// Exporting a user
    Export,
    /// One reader of the event feed
    Feed,
    /// A product change over all the carts, beside live traffic
    Products,
}

impl Options {
    /// A count that is `full` with a million stored carts.
    pub fn scaled(&self, full: usize) -> usize {
        (full * self.carts / FULL_SIZE).max(2)
    }

    pub fn workloads_or(&self, usual: &[Workload]) -> Vec<Workload> {
        self.workloads.as_deref().unwrap_or(usual).to_vec()
    }

    pub fn wants(&self, workload: Workload) -> bool {
        self.workloads.as_ref().is_none_or(|wanted| wanted.contains(&workload))
    }

    pub fn contenders_or(&self, usual: &[Contender]) -> Vec<Contender> {
        self.contenders.as_deref().unwrap_or(usual).to_vec()
    }

    pub fn paces_or(&self, usual: &[Pace]) -> Vec<Pace> {
        let flat_out = self.connections.iter().copied().map(Pace::Connections);
        let paces: Vec<_> = flat_out.chain(self.rates.iter().copied().map(Pace::Rate)).collect();
        if paces.is_empty() { usual.to_vec() } else { paces }
    }
}
