//! What MySQL is spared when requests arrive at random, at the pace of a real shop.

use crate::comparison::{Entrant, compare, start_table};
use crate::contender::Contender::{self, Default, Direct, Replicated};
use crate::load::Pace::{self, Rate};
use crate::rig::Rig;
use crate::turn::Trial;
use crate::workload::Workload;

/// A workload, a count of instances, its paces and its contenders.
const ROWS: [(Workload, usize, &[Pace], &[Contender]); 3] = [
    (Workload::Set, 2, &[Rate(500), Rate(2000)], &[Direct, Default, Replicated]),
    (Workload::Shop, 2, &[Rate(5000)], &[Direct, Default]),
    (Workload::Set, 6, &[Rate(2000)], &[Direct, Default]),
];

pub async fn run(rig: &Rig) {
    start_table("Random arrivals");
    for (workload, instances, paces, contenders) in ROWS {
        if !rig.options.wants(workload) || rig.options.instances.is_some_and(|wanted| wanted != instances) {
            continue;
        }
        let paces = rig.options.paces_or(paces);
        let trial = Trial { instances, ..Trial::new(rig, workload, &paces) };
        let entrants = Entrant::each(&rig.options.contenders_or(contenders), trial);
        compare(rig, &format!("{}, {instances} instances", workload.name()), &entrants).await;
    }
}
