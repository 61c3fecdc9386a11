//! cartback against itself, with one thing changed.

use crate::carts::Carts;
use crate::comparison::{Entrant, compare, start_table};
use crate::contender::Contender;
use crate::load::Pace;
use crate::options::Variant;
use crate::rig::Rig;
use crate::turn::Trial;
use crate::workload::Workload;

/// One side of a comparison: what it adds to the contender's name, and how its trial differs from the usual one.
#[derive(Clone, Copy, Default)]
struct Side<'a> {
    name: &'a str,
    variant: Option<&'a Variant>,
    carts: Option<Carts>,
}

pub async fn from_the_command_line(rig: &Rig) {
    let variant = Side { name: ", variant", variant: Some(&rig.options.variant), ..Side::default() };
    side_by_side(rig, "A variant", &[Workload::Set], &[Side::default(), variant]).await;
}

pub async fn beside_saved_lines(rig: &Rig) {
    let plain = Carts::new("plain", rig.options.scaled(1000), 8);
    let savers = Carts { prefix: "saver", saved_lines: 200, ..plain };
    let without = Side { carts: Some(plain), ..Side::default() };
    let with = Side { name: ", 200 saved lines", carts: Some(savers), ..Side::default() };
    side_by_side(rig, "A click beside saved lines", &[Workload::Set], &[without, with]).await;
}

pub async fn with_history(rig: &Rig) {
    let history = Variant { binary: None, settings: vec![("CARTBACK_HISTORY".into(), "7d".into())] };
    let on = Side { name: ", history", variant: Some(&history), ..Side::default() };
    side_by_side(rig, "History", &[Workload::Shop, Workload::Set], &[Side::default(), on]).await;
}

/// Measures each side against the first.
async fn side_by_side(rig: &Rig, title: &str, workloads: &[Workload], sides: &[Side<'_>]) {
    let paces = rig.options.paces_or(&[Pace::Connections(64)]);
    start_table(title);
    for workload in rig.options.workloads_or(workloads) {
        for contender in rig.options.contenders_or(&[Contender::Default]) {
            let usual = Trial::new(rig, workload, &paces);
            let entrants = sides.iter().map(|&Side { name, variant, carts }| {
                let trial = Trial { variant, carts: carts.unwrap_or(usual.carts), ..usual };
                (format!("{}{name}", contender.name()), contender, trial)
            });
            compare(rig, &workload.name(), &Entrant::against_the_first(entrants)).await;
        }
    }
}
