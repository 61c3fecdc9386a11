//! Checking that a copy is still the cart, with plain commands: a script would cost Redis twice as much.

use std::collections::BTreeMap;
use std::sync::Arc;

use deadpool_redis::redis::{Cmd, Pipeline, cmd};
use futures_util::future::join_all;

use super::info::Info;
use super::keys::{Key, Shard};
use super::script::Runner;
use super::turns::Turns;
use super::url::Address;
use super::{Cached, Epoch};
use crate::batcher::Batcher;
use crate::outage::Unavailable;

/// Answers whether a copy may be served. After a no, the script finds out why.
pub type Checks = Batcher<Arc<Cached>, bool>;

pub fn batcher(runner: Arc<Runner>, turns: Turns) -> Arc<Checks> {
    Batcher::spawn(move |copies: Vec<Arc<Cached>>| {
        let (runner, reading) = (runner.clone(), turns.start_reading());
        async move {
            let _reading = reading;
            check(&runner, &copies).await
        }
    })
}

async fn check(runner: &Runner, copies: &[Arc<Cached>]) -> Vec<Result<bool, Unavailable>> {
    let (routes, mut name) = (runner.primaries.routes(), String::new());
    let mut by_primary: BTreeMap<&Address, (Pipeline, Vec<usize>)> = BTreeMap::new();
    for (index, copy) in copies.iter().enumerate() {
        let user = &copy.record.cart.user_id;
        let shard = Shard::of(user);
        runner.keys.name(Key::Cart, shard, Some(user), &mut name);
        let mut command = Cmd::with_capacity(3, 8 + name.len());
        command.arg("HGET").arg(&name).arg("head");
        let (pipeline, indexes) = by_primary.entry(&routes[shard.index()]).or_default();
        pipeline.add_command(command);
        indexes.push(index);
    }
    let ask = by_primary.into_iter().map(|(primary, (mut pipeline, indexes))| async move {
        // Last, because an epoch never comes back: if it is the copy's now, it was when the head was read.
        pipeline.add_command(cmd("INFO").arg("replication").take());
        (indexes, runner.link.query_all(primary, &pipeline).await)
    });
    let mut verdicts = vec![Ok(false); copies.len()];
    for (indexes, replies) in join_all(ask.collect::<Vec<_>>()).await {
        match replies {
            Ok(mut heads) => {
                let info = Info(heads.pop().flatten().unwrap_or_default());
                let epoch = Epoch::parse(info.get("master_replid")).filter(|_| info.get("role") == "master");
                for (index, head) in indexes.into_iter().zip(heads) {
                    let copy = &copies[index];
                    verdicts[index] = Ok(Some(copy.epoch) == epoch && head.as_deref() == Some(&copy.head));
                }
            }
            Err(error) if error.is_io_error() => {
                let error = Unavailable::redis(error);
                indexes.into_iter().for_each(|index| verdicts[index] = Err(error.clone()));
            }
            Err(_) => {}
        }
    }
    verdicts
}
