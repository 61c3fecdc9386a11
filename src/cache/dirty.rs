//! The dirty sets: claiming carts from them, and reporting back.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::Cache;
use super::call::Call;
use super::keys::{SHARDS, Shard};
use super::script;
use crate::cart::{UserId, Version};
use crate::outage::Unavailable;

/// How long the carts of a flusher that died wait for another.
const CLAIM: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Claimed {
    pub users: Vec<UserId>,
    pub failed_before: Vec<UserId>,
    /// Whether some shard may have more.
    pub more: bool,
}

/// What MySQL holds of a cached cart after a flush.
#[derive(Clone)]
pub struct Flushed {
    pub user: UserId,
    pub token: u64,
    /// `None` if the cart is gone from Redis, or a newer one from another load is stored.
    pub stored: Option<Version>,
    pub read_at: u64,
}

/// A walk over the carts that were dirty when it began.
pub struct DirtyCursor {
    began: Vec<u64>,
    left_dirty: [usize; SHARDS],
}

impl DirtyCursor {
    pub fn step_over(&mut self, user: &UserId) {
        self.left_dirty[Shard::of(user).index()] += 1;
    }
}

/// What MySQL does not have yet.
#[derive(Default, Serialize, ToSchema)]
pub struct Backlog {
    pub dirty_carts: u64,
    /// The age of the oldest change that is not stored; 0 if there is none.
    pub oldest_dirty_seconds: f64,
    /// How many dirty carts MySQL refused or kept locked.
    pub failing_carts: u64,
    /// Up to 64 of those.
    pub failing: Vec<FailingCart>,
}

#[derive(Serialize, ToSchema)]
pub struct FailingCart {
    pub user_id: UserId,
    pub attempts: u32,
    #[schema(example = "its row is locked")]
    pub reason: String,
}

impl Cache {
    /// Claims about `count` carts that have been dirty for `age`. Shards out of reach are left for later.
    pub async fn claim(&self, age: Duration, count: usize) -> Claimed {
        let per_shard = count.div_ceil(SHARDS);
        let settings = json!({"older_than_us": age.as_micros(), "limit": per_shard, "claim_us": CLAIM.as_micros()});
        let answers = self.runner.run(&script::CLAIM, &settings.to_string(), &Call::on_every_shard()).await;
        let mut claimed = Claimed::default();
        for reply in answers.into_iter().flatten() {
            claimed.more |= reply.text.lines().count() == per_shard;
            for line in reply.text.lines() {
                let list = if line.starts_with('!') { &mut claimed.failed_before } else { &mut claimed.users };
                list.push(UserId::stored(&line[1..]));
            }
        }
        claimed
    }

    pub async fn dirty_now(&self) -> Result<DirtyCursor, Unavailable> {
        // Each shard is timed by its own primary's clock.
        let answers = self.runner.run(&script::BACKLOG, "{}", &Call::on_every_shard()).await;
        let began =
            answers.into_iter().map(|answer| answer.map(|reply| reply.clock.micros)).collect::<Result<_, _>>()?;
        Ok(DirtyCursor { began, left_dirty: [0; SHARDS] })
    }

    /// About `count` more carts, provided that the last ones were flushed or stepped over.
    pub async fn next_dirty(&self, cursor: &DirtyCursor, count: usize) -> Result<Vec<UserId>, Unavailable> {
        let call = |shard: Shard| {
            Call::on_shard(shard, format!("{} {}", cursor.began[shard.index()], cursor.left_dirty[shard.index()]))
        };
        let calls: Vec<_> = Shard::all().map(call).collect();
        let mut users = Vec::new();
        for answer in
            self.runner.run(&script::LIST_DIRTY, &json!({"limit": count.div_ceil(SHARDS)}).to_string(), &calls).await
        {
            users.extend(answer?.text.lines().map(UserId::stored));
        }
        Ok(users)
    }

    /// Marks unchanged carts clean. Says for each whether later reads are sure to show what was stored.
    pub async fn clean(&self, flushed: impl Iterator<Item = &Flushed>) -> Vec<Result<bool, Unavailable>> {
        let call = |Flushed { user, token, stored, read_at }: &Flushed| match stored {
            Some(version) => Call::on_cart(user, format!("{token:016x} {version} {read_at} {user}")),
            None => Call::on_cart(user, format!("{token:016x} beaten {read_at} {user}")),
        };
        let calls: Vec<_> = flushed.map(call).collect();
        let answers = self.runner.run(&script::CLEAN, &self.ttl_settings(), &calls).await;
        answers.into_iter().map(|answer| Ok(answer?.text == "confirmed")).collect()
    }

    /// Backs off from carts that could not be stored. Says for each whether that is news.
    pub async fn postpone(&self, failures: &[(UserId, String)]) -> Vec<bool> {
        let call = |(user, reason): &(UserId, String)| {
            let reason = reason.replace(char::is_control, " ");
            Call::on_cart(user, json!({"user": user, "reason": reason}).to_string())
        };
        let calls: Vec<_> = failures.iter().map(call).collect();
        let answers = self.runner.run(&script::POSTPONE, "{}", &calls).await;
        answers.into_iter().map(|answer| answer.is_ok_and(|reply| reply.text == "1")).collect()
    }

    pub async fn backlog(&self) -> Result<Backlog, Unavailable> {
        let mut backlog = Backlog::default();
        for answer in self.runner.run(&script::BACKLOG, "{}", &Call::on_every_shard()).await {
            let added = backlog.add_shard(&answer?.text);
            added.ok_or_else(|| Unavailable::redis("a backlog is not in the expected form"))?;
        }
        Ok(backlog)
    }
}

impl Backlog {
    fn add_shard(&mut self, reply: &str) -> Option<()> {
        let mut lines = reply.lines();
        let mut numbers = lines.next()?.split(' ').flat_map(str::parse::<u64>);
        self.dirty_carts += numbers.next()?;
        self.oldest_dirty_seconds = self.oldest_dirty_seconds.max(numbers.next()? as f64 / 1e6);
        self.failing_carts += numbers.next()?;
        if let Some(user) = lines.next() {
            let (attempts, reason) = lines.next()?.split_once(' ')?;
            let (user_id, reason) = (UserId::stored(user), reason.to_owned());
            self.failing.push(FailingCart { user_id, attempts: attempts.parse().ok()?, reason });
        }
        Some(())
    }
}
