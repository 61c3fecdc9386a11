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

use std::fmt::Debug;
use std::str::FromStr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use self::order::Verdict;
use self::plan::Plan;
use self::venue::{SETTINGS, Venue};

const QUICK_RUN: Duration = Duration::from_secs(20);

#[tokio::test]
async fn every_history_fits_one_order() {
    let length = variable::<humantime::Duration>("CARTBACK_TEST_EXPLORE_FOR").map_or(QUICK_RUN, Duration::from);
    // A seed fixes the plan but not the timing, so a failure may take several tries to come back.
    let replayed_seed = variable("CARTBACK_TEST_REPLAY");
    let first_seed = variable("CARTBACK_TEST_SEED").unwrap_or(1);

    // An episode mostly waits, so a shop of each setting runs beside the others.
    let shops = (first_seed..).take(SETTINGS.len()).map(|seed| match replayed_seed {
        Some(replayed_seed) => explore(replayed_seed, 0, length),
        None => explore(seed, SETTINGS.len(), length),
    });
    let verdicts = join_all(shops).await.concat();

    let undecided = verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::TooManyOrders).count();
    println!("{} episodes, of which {undecided} had too many orders to try", verdicts.len());
    let failed: Vec<_> = verdicts.iter().filter(|(_, verdict)| verdict.is_fault()).map(|(seed, _)| seed).collect();
    assert!(failed.is_empty(), "these seeds failed, and their histories are above: {failed:?}");
    assert!(undecided * 10 <= verdicts.len(), "too few histories were checked");
}

fn variable<Value: FromStr<Err: Debug>>(name: &str) -> Option<Value> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

/// Plays every `stride`th seed on one shop, whose setting is that of the first.
async fn explore(first_seed: usize, stride: usize, length: Duration) -> Vec<(usize, Verdict)> {
    let setting = &SETTINGS[first_seed % SETTINGS.len()];
    let mut venue = Venue::open(setting).await;
    let started = Instant::now();
    let mut verdicts = Vec::new();
    for seed in (0..).map(|round| first_seed + round * stride) {
        let plan = Plan::draw(seed as u64, setting.survives_strikes());
        let history = episode::play(&mut venue, &plan).await;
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
