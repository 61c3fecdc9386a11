//! Compares cartback with three baselines, in turns, on servers that it starts itself.
//! Run it with `scripts/bench`. docs/performance.md explains the method.

mod arrivals;
mod baselines;
mod carts;
mod chart;
mod comparison;
mod contender;
mod copies;
mod deployment;
mod figures;
mod load;
mod mysql;
mod options;
mod parts;
mod rig;
#[allow(dead_code, unused_imports, reason = "the tests use all of it")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod table;
mod turn;
mod workload;

use std::time::Instant;

use clap::Parser;

use self::options::Options;
use self::rig::Rig;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    actix_web::rt::System::new().block_on(run(Options::parse()));
}

async fn run(options: Options) {
    if let Some(baseline) = options.serve {
        return baselines::serve(baseline).await;
    }
    let rig = Rig::start(options).await;
    for &part in &rig.options.parts {
        let started = Instant::now();
        parts::run(part, &rig).await;
        eprintln!("{part:?} took {:.0} s", started.elapsed().as_secs_f64());
    }
    rig.mysql.stop().await;
}
