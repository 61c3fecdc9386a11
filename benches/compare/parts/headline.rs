//! The contenders side by side and flat out, on a million stored carts of 8 lines.

use crate::chart;
use crate::comparison::{Entrant, compare, start_table};
use crate::contender::Contender::{self, Ceiling, Default, Direct, Redis, Released, Textbook};
use crate::load::Pace::Connections;
use crate::rig::Rig;
use crate::turn::Trial;
use crate::workload::Workload;

pub async fn two_instances(rig: &Rig) {
    let paces = rig.options.paces_or(&[Connections(64), Connections(256)]);
    let mut groups = Vec::new();
    start_table("Two instances");
    for workload in rig.options.workloads_or(&[Workload::Shop, Workload::Set, Workload::Keyed, Workload::Spread]) {
        let contenders = rig.options.contenders_or(&[Direct, Default, Textbook, Redis]);
        let entrants = Entrant::each(&contenders, Trial::new(rig, workload, &paces));
        groups.push((workload.name(), compare(rig, &workload.name(), &entrants).await));
    }
    let title = format!("Requests per second: two instances, {} carts, {}", rig.options.carts, paces[0]);
    chart::draw(&rig.options.chart, &title, &groups);
}

pub async fn one_instance(rig: &Rig) {
    let paces = rig.options.paces_or(&[Connections(64)]);
    start_table("One instance");
    for workload in rig.options.workloads_or(&[Workload::Set, Workload::Get]) {
        let contenders: &[Contender] = match workload {
            // Every ack reads in the same way.
            Workload::Get => &[Ceiling, Textbook, Redis],
            _ => &[Ceiling, Direct, Default, Textbook, Redis],
        };
        let trial = Trial { instances: 1, ..Trial::new(rig, workload, &paces) };
        compare(rig, &workload.name(), &Entrant::each(&rig.options.contenders_or(contenders), trial)).await;
    }
}

/// Callers who only wait for each other should not be held up by paced commits.
pub async fn few_connections(rig: &Rig) {
    let paces = rig.options.paces_or(&[Connections(1), Connections(4), Connections(16)]);
    start_table("Few connections, against the first server");
    for workload in rig.options.workloads_or(&[Workload::Set]) {
        let trial = Trial::new(rig, workload, &paces);
        let contenders = rig.options.contenders_or(&[Released, Default]);
        let entrants = contenders.into_iter().map(|contender| (contender.name().into(), contender, trial));
        compare(rig, &workload.name(), &Entrant::against_the_first(entrants)).await;
    }
}
