//! Reading cached carts.

use std::sync::Arc;
use std::time::Duration;

use deadpool_redis::redis::cmd;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::Cache;
use super::call::{Call, Reply};
use super::hash::{self, Cached};
use super::keys::Keys;
use super::load::UNSETTLED;
use super::script::{self, Runner};
use super::turns::Turns;
use crate::batcher::{Batcher, OnCart};
use crate::cart::{ProductId, UserId, Version};
use crate::outage::Unavailable;

/// What a flush finds in Redis: the whole cart, of whatever epoch.
#[derive(Clone)]
pub struct Found {
    pub user: UserId,
    pub cached: Option<Arc<Cached>>,
    /// An earlier version of it that MySQL is likely to hold.
    pub before: Option<Arc<Cached>>,
    /// By Redis's clock, in µs.
    pub read_at: u64,
}

impl Found {
    /// Spares a flush its read, when the caller already has every line.
    pub fn if_whole(cached: &Arc<Cached>, before: Option<&Arc<Cached>>) -> Option<Self> {
        let cart = &cached.record.cart;
        let (user, before) = (cart.user_id.clone(), before.cloned());
        cached.is_whole().then(|| Self { user, cached: Some(cached.clone()), before, read_at: cart.version })
    }

    pub fn version(&self) -> Version {
        self.cached.as_ref().map_or(0, |cached| cached.record.cart.version)
    }
}

impl OnCart for Found {
    fn user(&self) -> &UserId {
        &self.user
    }
}

pub fn batcher(runner: Arc<Runner>, ttl: Duration, turns: Turns) -> Arc<Batcher<Call, Reply>> {
    let renewing: Arc<str> = format!(r#"{{"ttl_ms":{}}}"#, ttl.as_millis()).into();
    Batcher::spawn(move |calls: Vec<Call>| {
        let (runner, renewing, reading) = (runner.clone(), renewing.clone(), turns.start_reading());
        async move {
            let _reading = reading;
            // Twice as long as we give short TTLs, since other instances may have started later.
            let settings = if runner.primaries.changed_within(2 * UNSETTLED) { "{}" } else { &renewing };
            runner.run(&script::READ, settings, &calls).await
        }
    })
}

impl Cache {
    /// The cart, if Redis holds a copy that may be served. With `only`, perhaps just its version and that line.
    pub async fn read(&self, user: &UserId, only: Option<&ProductId>) -> Result<Option<Arc<Cached>>, Unavailable> {
        if let Some(copy) = self.copies.whole(user)
            && self.checks.submit(copy.clone()).await?
        {
            return Ok(Some(copy));
        }
        let (cached, reply) = Box::pin(self.read_any_epoch(user, only)).await?;
        Ok(cached.filter(|cached| cached.epoch == reply.epoch))
    }

    pub async fn find(&self, user: &UserId) -> Result<Found, Unavailable> {
        let (cached, reply) = self.read_any_epoch(user, None).await?;
        Ok(Found { user: user.clone(), cached, before: None, read_at: reply.clock.micros })
    }

    /// Finds as many of the carts as fit in one round trip. The others are `None`.
    pub async fn find_some(&self, users: &[UserId]) -> Vec<Option<Result<Found, Unavailable>>> {
        let (calls, copies): (Vec<_>, Vec<_>) = users.iter().map(|user| self.ask_for(user, None)).unzip();
        let mut answers = vec![None; calls.len()];
        self.runner.run_some(&script::READ, "{}", &calls, &mut answers).await;
        let found = |user: &UserId, copy, reply: Reply| {
            let cached = if reply.text == "same" { copy } else { hash::decode(user, &reply.text)? };
            Ok(Found { user: user.clone(), cached, before: None, read_at: reply.clock.micros })
        };
        let answers = users.iter().zip(copies).zip(answers);
        answers.map(|((user, copy), answer)| Some(answer?.and_then(|reply| found(user, copy, reply)))).collect()
    }

    async fn read_any_epoch(
        &self,
        user: &UserId,
        only: Option<&ProductId>,
    ) -> Result<(Option<Arc<Cached>>, Reply), Unavailable> {
        let (call, copy) = self.ask_for(user, only);
        let reply = self.reads.submit(call).await?;
        if reply.text == "same" {
            return Ok((copy, reply));
        }
        let cached = hash::decode(user, &reply.text)?;
        if let Some(whole) = cached.as_ref().filter(|cached| cached.is_whole()) {
            self.copies.keep(whole, reply.clock);
        }
        Ok((cached, reply))
    }

    /// The call for a cart, and the copy that the answer "same" stands for.
    fn ask_for(&self, user: &UserId, only: Option<&ProductId>) -> (Call, Option<Arc<Cached>>) {
        let copy = self.copies.whole(user);
        let mut argument = copy.as_ref().map_or("", |copy| &copy.head).to_owned();
        if let Some(product) = only {
            argument.push('\t');
            argument.extend(hash::line_field((product.as_ref(), "")));
        }
        (Call::on_cart(user, argument), copy)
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
