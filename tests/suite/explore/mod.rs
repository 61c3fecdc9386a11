//! Looks for faults that nobody has thought of.
//!
//! Each seed is one short episode on three new carts. `plan` draws its requests, stalls and strikes, `episode` plays
//! them on real servers, and `order` looks for one order of the recorded calls in which `model` gives the same answers.

mod client;
mod episode;
mod history;
mod model;
mod order;
mod plan;
mod request;
mod stalls;
mod venue;

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use self::order::Verdict;
use self::plan::Plan;
use self::venue::{SETTINGS, Venue};

const QUICK_RUN: Duration = Duration::from_secs(20);

#[tokio::test]
async fn every_history_fits_one_order() {
    let first_seed: u64 = std::env::var("CARTBACK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let length = std::env::var("CARTBACK_TEST_EXPLORE_FOR");
    let length = length.map_or(QUICK_RUN, |length| humantime::parse_duration(&length).unwrap());

    // An episode mostly waits, so a shop of each setting runs beside the others.
    let shops = (first_seed..).take(SETTINGS.len()).map(|seed| explore(seed, length));
    let verdicts = join_all(shops).await.concat();

    let undecided = verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::TooManyOrders).count();
    println!("{} episodes, of which {undecided} had too many orders to try", verdicts.len());
    let failed: Vec<_> = verdicts.iter().filter(|(_, verdict)| verdict.is_fault()).map(|(seed, _)| seed).collect();
    assert!(failed.is_empty(), "these seeds failed, and their histories are above: {failed:?}");
    assert!(undecided * 10 <= verdicts.len(), "too few histories were checked");
}

/// Plays the seeds that have the same setting as `first_seed`, and at least that one.
async fn explore(first_seed: u64, length: Duration) -> Vec<(u64, Verdict)> {
    let setting = &SETTINGS[first_seed as usize % SETTINGS.len()];
    let mut venue = Venue::open(setting).await;
    let started = Instant::now();
    let mut verdicts = Vec::new();
    for seed in (first_seed..).step_by(SETTINGS.len()) {
        let plan = Plan::draw(seed, setting.survives_strikes());
        let history = episode::play(&mut venue, seed, &plan).await;
        let verdict = order::check(&history.calls(), plan.has_strikes());
        if let Verdict::NoOrderExplains(call) = verdict {
            println!("Seed {seed} failed after {:.0?}, under {setting:?}:\n{}", started.elapsed(), history.tell(call));
        }
        verdicts.push((seed, verdict));
        if started.elapsed() >= length {
            break;
        }
    }
    verdicts
}
