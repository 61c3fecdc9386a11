//! Reading cached carts.

use std::sync::Arc;
use std::time::Duration;

use deadpool_redis::redis::cmd;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::Cache;
use super::hash::{self, Cached};
use super::keys::Keys;
use super::load::UNSETTLED;
use super::script::{self, Call, Reply, Runner};
use crate::batcher::Batcher;
use crate::cart::{ProductId, UserId, Version};
use crate::outage::Unavailable;

/// What a flush finds in Redis, of whatever epoch.
pub struct Found {
    pub cached: Option<Cached>,
    /// Redis's clock, in µs.
    pub read_at: u64,
}

pub fn batcher(runner: Arc<Runner>, ttl: Duration) -> Batcher<Call, Reply> {
    let renewing: Arc<str> = format!(r#"{{"ttl_ms":{}}}"#, ttl.as_millis()).into();
    Batcher::spawn(1, move |calls| {
        let (runner, renewing) = (runner.clone(), renewing.clone());
        async move {
            // Twice as long as we give short TTLs, since other instances may have started later.
            let settings = if runner.primaries.changed_within(2 * UNSETTLED) { "{}" } else { &renewing };
            runner.run(&script::READ, settings, &calls).await
        }
    })
}

impl Cache {
    /// The cart, if Redis holds a copy that may be served. With `only`, just its version and that line.
    pub async fn read(&self, user: &UserId, only: Option<&ProductId>) -> Result<Option<Cached>, Unavailable> {
        let line = only.map(|product| hash::line_field(product, None));
        let reply = self.reads.submit(Call::on_cart(user, line.unwrap_or_default())).await?;
        Ok(hash::decode(user, &reply.text)?.filter(|cached| cached.epoch == reply.epoch))
    }

    /// Reads as many of the carts as fit in one round trip. The others are `None`.
    pub async fn read_some(&self, users: &[UserId]) -> Vec<Option<Result<Found, Unavailable>>> {
        let calls: Vec<_> = users.iter().map(|user| Call::on_cart(user, "")).collect();
        let mut answers = vec![None; calls.len()];
        self.runner.run_some(&script::READ, "{}", &calls, &mut answers).await;
        let found = |user, reply: Reply| Ok(Found { cached: hash::decode(user, &reply.text)?, read_at: reply.now });
        users.iter().zip(answers).map(|(user, answer)| Some(answer?.and_then(|reply| found(user, reply)))).collect()
    }

    /// The version of each cached cart, of whatever epoch; 0 for the others.
    pub async fn versions(&self, users: &[UserId]) -> Result<Vec<Version>, Unavailable> {
        let answers = self.runner.run(&script::VERSION, "{}", &Call::naming(users)).await;
        answers.into_iter().map(|answer| answer?.text.parse().map_err(Unavailable::redis)).collect()
    }

    /// Every cached cart's user, a page at a time, some perhaps twice.
    pub fn scan(&self) -> impl Stream<Item = Result<Vec<UserId>, Unavailable>> {
        let Runner { primaries, keys, link } = &*self.runner;
        let pages = stream::iter(primaries.nodes()).flat_map(move |node| {
            stream::try_unfold(Some(0_u64), move |cursor| {
                let node = node.clone();
                async move {
                    let Some(cursor) = cursor else { return Ok(None) };
                    let scan =
                        cmd("SCAN").arg(cursor).arg("MATCH").arg(keys.every_cart()).arg("COUNT").arg(500).clone();
                    let (next, names): (u64, Vec<String>) =
                        link.query(&node, &scan).await.map_err(Unavailable::redis)?;
                    Ok(Some((names, (next != 0).then_some(next))))
                }
            })
        });
        pages.map_ok(|names| names.iter().filter_map(|name| Keys::user_of(name)).collect())
    }
}
