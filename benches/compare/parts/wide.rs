//! Workloads that nothing was tuned to, on two instances.

use crate::carts::Carts;
use crate::comparison::{Entrant, compare, start_table};
use crate::contender::Contender;
use crate::deployment::REDIS_SETTINGS;
use crate::load::Pace;
use crate::rig::Rig;
use crate::support::Redis;
use crate::turn::Trial;
use crate::workload::Workload;

pub async fn run(rig: &Rig) {
    let mut contenders = rig.options.contenders_or(&[Contender::Default, Contender::Textbook, Contender::Redis]);
    let paces = rig.options.paces_or(&[Pace::Connections(64)]);
    let usual = |workload| Trial::new(rig, workload, &paces);
    let on = |workload, carts| Trial { carts, ..usual(workload) };
    let busy = rig.carts_for(Workload::Set);
    let huge = Carts::new("huge", rig.options.scaled(100), 1000);

    start_table("Other workloads");
    for (name, trial) in [
        ("set, 1 line", on(Workload::Set, Carts::new("small", busy.users, 1))),
        ("set, 100 lines", on(Workload::Set, Carts::new("large", rig.options.scaled(1000), 100))),
        ("set, 1,000 lines", on(Workload::Set, huge)),
        ("get, 1,000 lines", on(Workload::Get, huge)),
        ("set, one hot cart", on(Workload::Set, Carts { users: 1, ..busy })),
        ("set", Trial { paces: &[Pace::Connections(1000)], ..usual(Workload::Set) }),
        ("get, every cart cold", usual(Workload::Crawl)),
        ("set, with metadata", usual(Workload::Metadata)),
    ] {
        if rig.options.wants(trial.workload) {
            compare(rig, name, &Entrant::each(&contenders, trial)).await;
        }
    }

    // The textbook's client knows only a single Redis.
    contenders.retain(|&contender| contender != Contender::Textbook);
    if rig.options.wants(Workload::Shop) && !contenders.is_empty() {
        let cluster = Redis::cluster(REDIS_SETTINGS, false).await;
        let trial = Trial { redis: &cluster, ..usual(Workload::Shop) };
        compare(rig, "shop, Cluster of 3 on the same cores", &Entrant::each(&contenders, trial)).await;
    }
}
