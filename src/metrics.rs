//! Every metric, named once. Labels come from the route table, never from a request.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
pub struct Route {
    pub route: &'static str,
    pub method: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
pub struct Response {
    pub route: &'static str,
    pub method: &'static str,
    pub status: u16,
}

type Labelled<Metric> = Family<[(&'static str, &'static str); 1], Metric>;

macro_rules! metrics {
    ($($name:ident: $kind:ty = $new:expr, $help:literal;)*) => {
        pub struct Metrics {
            registry: Registry,
            $(#[doc = $help] pub $name: $kind,)*
        }

        pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
            let mut registry = Registry::with_prefix("cartback");
            $(
                let $name: $kind = $new;
                registry.register(stringify!($name), $help, $name.clone());
            )*
            Metrics { registry, $($name,)* }.started_now()
        });
    };
}

metrics! {
    requests: Family<Response, Counter> = Family::default(), "Requests answered";
    request_duration_seconds: Family<Route, Histogram> = Family::new_with_constructor(seconds), "Time to answer a request";
    requests_shed: Counter = Counter::default(), "Requests refused because too many were waiting";
    cache_hits: Counter = Counter::default(), "Reads and writes that found their cart in Redis";
    cache_misses: Counter = Counter::default(), "Reads and writes that had to wait for a load";
    changes: Counter = Counter::default(), "Line changes taken";
    rows_written: Counter = Counter::default(), "Cart and line rows that flushes wrote or deleted";
    dirty_carts: Gauge = Gauge::default(), "Carts with changes that MySQL does not have yet";
    oldest_dirty_seconds: Gauge<f64, AtomicU64> = Gauge::default(), "Age of the oldest change that MySQL does not have yet";
    failing_carts: Gauge = Gauge::default(), "Carts that MySQL refused or kept locked, or that are damaged";
    flush_carts: Histogram = Histogram::new(exponential_buckets(1.0, 2.0, 10)), "Carts in one flush transaction";
    flush_duration_seconds: Histogram = seconds(), "Time one flush transaction took";
    flush_failures: Counter = Counter::default(), "Flush transactions that failed";
    journal_rows: Gauge = Gauge::default(), "Rows in the journal";
    journal_bytes: Gauge = Gauge::default(), "Size of those rows";
    journal_oldest_seconds: Gauge<f64, AtomicU64> = Gauge::default(), "Age of the oldest of them";
    journal_carts: Histogram = Histogram::new(exponential_buckets(1.0, 2.0, 10)), "Carts in one append to the journal";
    journal_append_duration_seconds: Histogram = seconds(), "Time one append took";
    recoveries: Labelled<Counter> = Family::default(), "Recoveries that this instance finished";
    recovery_duration_seconds: Histogram = seconds(), "Time one recovery took";
    fault: Labelled<Gauge> = Family::default(), "1 while Redis or MySQL has this fault";
    ack_mode: Labelled<Gauge> = Family::default(), "1 for the ack mode in force";
    server_up: Labelled<Gauge> = Family::default(), "1 if the server answered its last probe";
    start_time_seconds: Gauge = Gauge::default(), "When this process started, in Unix time";
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.00025, 2.0, 15))
}

impl Metrics {
    fn started_now(self) -> Self {
        self.start_time_seconds.set(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64);
        self
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}
