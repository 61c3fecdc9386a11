//! Renames and removes products in every cart.
//!
//! A flush puts every cart in the tables, a walk finds those with an old product, and each gets an ordinary write.
//! That write counts as a decision, so of it and a checkout that races it, the second has to look again.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Carts, Error};
use crate::cart::{Actor, BeingPaid, Command, Conditions, Effect, Replacements, Rules, Timestamp, UserId, Write};
use crate::clock;
use crate::fence::Shard;
use crate::outage::Unavailable;
use crate::retry::back_off;
use crate::store::Step;

/// Reading the lines takes most of the time, and MySQL gives one statement only one core.
const STEPS_AT_ONCE: usize = 2;
const CARTS_AT_ONCE: usize = 256;
/// How long one cart may take, as when it has to be stored first and its row is locked.
const PATIENCE: Duration = Duration::from_secs(10);
/// More than the clocks of two instances differ by.
const CLOCK_MARGIN: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, ToSchema)]
pub struct Replaced {
    pub changed_carts: u64,
    /// Lines that still have an old product, usually because they are being paid for. Repeat the request later.
    pub skipped_lines: u64,
    /// Damaged, or otherwise stuck.
    #[serde(skip)]
    pub failed_carts: u64,
}

#[derive(Clone, Copy)]
struct Outcome {
    is_changed: bool,
    skipped_lines: usize,
}

/// `None` for a cart that is stuck.
type Outcomes = Vec<(UserId, Option<Outcome>)>;

#[derive(Default)]
struct Counts {
    changed_carts: u64,
    /// By user, so that a cart which is found twice counts once. `None` for one that failed.
    skipped_lines: HashMap<UserId, Option<usize>>,
}

impl Counts {
    fn add(&mut self, outcomes: Outcomes) {
        for (user, outcome) in outcomes {
            self.changed_carts += u64::from(outcome.is_some_and(|outcome| outcome.is_changed));
            match outcome.map(|outcome| outcome.skipped_lines) {
                Some(0) => self.skipped_lines.remove(&user),
                lines => self.skipped_lines.insert(user, lines),
            };
        }
    }
}

struct ProductChange<'a> {
    carts: &'a Carts,
    replacements: &'a Replacements,
    dry_run: bool,
    actor: Option<Actor>,
}

impl Carts {
    pub async fn replace_products(
        &self,
        replacements: &Replacements,
        dry_run: bool,
        actor: Option<Actor>,
    ) -> Result<Replaced, Unavailable> {
        self.faults.check_can_commit()?;
        let started = clock::now();
        let change = ProductChange { carts: self, replacements, dry_run, actor };
        let mut counts = Counts::default();
        change.walk(None, &mut counts).await?;
        if !dry_run {
            // A login may have taken a line from a cart that the walk had yet to reach into one that it had passed.
            change.walk(Some(started.minus(CLOCK_MARGIN)), &mut counts).await?;
        }
        Ok(Replaced {
            changed_carts: counts.changed_carts,
            skipped_lines: counts.skipped_lines.values().flatten().sum::<usize>() as u64,
            failed_carts: counts.skipped_lines.values().filter(|lines| lines.is_none()).count() as u64,
        })
    }
}

impl ProductChange<'_> {
    async fn walk(&self, active_since: Option<Timestamp>, counts: &mut Counts) -> Result<(), Unavailable> {
        let Carts { flusher, store, .. } = self.carts;
        let unstored = match flusher.drain(|_| {}).await?.failed_carts {
            0 => Vec::new(),
            _ => self.dirty_users().await?,
        };
        // The tables cannot say what is in those, so each is asked.
        counts.add(self.change_carts(&unstored).await?);

        let change_step = async |step: Step| {
            let mut users = store.users_with_products(self.replacements, active_since, &step).await?;
            users.retain(|user| unstored.binary_search(user).is_err());
            self.change_carts(&users).await
        };
        let mut changed_steps = pin!(store.steps_of_carts().map_ok(&change_step).try_buffer_unordered(STEPS_AT_ONCE));
        while let Some(outcomes) = changed_steps.try_next().await? {
            counts.add(outcomes);
        }
        Ok(())
    }

    /// Sorted.
    async fn dirty_users(&self) -> Result<Vec<UserId>, Unavailable> {
        let shards: Vec<_> = Shard::all().collect();
        let mut users = pin!(self.carts.cache.scripts.list_marks(&shards)).try_concat().await?;
        users.sort_unstable();
        users.dedup();
        Ok(users)
    }

    async fn change_carts(&self, users: &[UserId]) -> Result<Outcomes, Unavailable> {
        let mut outcomes = Vec::with_capacity(users.len());
        for users in users.chunks(CARTS_AT_ONCE) {
            let being_paid = self.carts.store.being_paid(&users.iter().collect::<Vec<_>>(), clock::now()).await?;
            let tries = users.iter().zip(being_paid).map(|(user, being_paid)| self.try_cart(user, being_paid));
            for (user, outcome) in users.iter().zip(join_all(tries).await) {
                outcomes.push((user.clone(), outcome?));
            }
            self.carts.flusher.flush(users.to_vec(), 1).await?;
            // Most of these carts are old, and should not crowd the live ones out of Redis.
            self.carts.cache.evict(users).await?;
        }
        Ok(outcomes)
    }

    /// `None` if this cart is stuck, which must not stop the others.
    async fn try_cart(&self, user: &UserId, being_paid: Option<BeingPaid>) -> Result<Option<Outcome>, Unavailable> {
        match tokio::time::timeout(PATIENCE, self.change_cart(user, being_paid)).await {
            Ok(Ok(outcome)) => Ok(Some(outcome)),
            Err(_) | Ok(Err(Error::Refused(_) | Error::Unavailable(Unavailable::Damaged | Unavailable::Refused))) => {
                Ok(None)
            }
            Ok(Err(Error::Unavailable(outage))) => Err(outage),
        }
    }

    async fn change_cart(&self, user: &UserId, mut being_paid: Option<BeingPaid>) -> Result<Outcome, Error> {
        let mut attempt = 0;
        loop {
            if let Some(outcome) = self.attempt(user, being_paid.ok_or(Unavailable::Damaged)?).await? {
                return Ok(outcome);
            }
            back_off(attempt).await;
            attempt += 1;
            being_paid = self.carts.store.being_paid(&[user], clock::now()).await?.remove(0);
        }
    }

    /// `None` if the cart's checkouts have to be read again.
    async fn attempt(&self, user: &UserId, being_paid: BeingPaid) -> Result<Option<Outcome>, Error> {
        let carts = self.carts;
        let decisions = being_paid.decisions;
        let command = Command::ReplaceProducts { replacements: self.replacements.clone(), being_paid };
        let write = Write { command, conditions: Conditions { actor: self.actor.clone(), ..Conditions::default() } };
        let seen = carts.look_thawed(user).await?;
        let unchanged = Outcome { is_changed: false, skipped_lines: self.replacements.old_lines_in(seen.cart()) };
        if unchanged.skipped_lines == 0 {
            return Ok(Some(unchanged));
        }
        let rules = Rules { cart: seen.cart(), limits: carts.cache.limits(), now: clock::now() };
        let rehearsed = match rules.apply(&write) {
            Ok((Effect::Applied, Some(next))) => next,
            Ok((Effect::Applied, None)) | Err(_) => return Ok(Some(unchanged)),
            Ok(_) => {
                carts.finish_decision(&seen).await?;
                return Ok(None);
            }
        };
        if self.dry_run {
            return Ok(Some(Outcome { is_changed: true, skipped_lines: self.replacements.old_lines_in(&rehearsed) }));
        }

        match carts.write(user, write).await {
            Ok(written) if written.effect == Effect::Applied => Ok(Some(Outcome {
                is_changed: written.seen.cart().markers.decisions > decisions,
                skipped_lines: self.replacements.old_lines_in(written.seen.cart()),
            })),
            // The cart has moved on since the rehearsal.
            Ok(_) | Err(Error::Refused(_) | Error::Unavailable(Unavailable::Unconfirmed)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
