//! The names of the workloads. `workload.lua` makes their requests.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// A crowd drifts through the carts: each shopper starts cold and makes about ten requests, 80% reads
    Shop,
    /// Sets a quantity in a random cart
    Set,
    /// Reads a random cart
    Get,
    /// As set, with an idempotency key
    Keyed,
    /// As set, with metadata on the line
    Metadata,
    /// As set, with `Prefer: return=minimal`
    Minimal,
    /// Sets a quantity in one cold cart after another
    Spread,
    /// Reads one cold cart after another
    Crawl,
    /// Lists a random cart's checkouts
    #[value(hide = true)]
    Checkouts,
}

impl Workload {
    pub fn name(self) -> String {
        self.to_possible_value().unwrap().get_name().to_owned()
    }

    /// Whether it keeps moving on to carts that are not cached.
    pub fn roams(self) -> bool {
        matches!(self, Self::Shop | Self::Spread | Self::Crawl)
    }

    /// Whether it leaves something in a cart that would slow a later run.
    pub fn leaves_traces(self) -> bool {
        matches!(self, Self::Keyed | Self::Metadata)
    }
}
