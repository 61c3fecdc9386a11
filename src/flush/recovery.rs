//! Makes sure that Redis serves a shard only in the generation that MySQL names.
//!
//! Whoever finds a shard without such a seal recovers it, in four steps:
//!
//! 1. Take a lease in Redis, which names a new generation.
//! 2. Record that generation in the fence. From then on, nothing from an earlier one can be committed.
//! 3. Replay the journal into the tables.
//! 4. Seal the shard, if the lease is still there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::back_off;
use super::replay::Replay;
use crate::batcher::{Batcher, Job, Lane};
use crate::cache::{Cache, Seal, SealState};
use crate::fault::Fault;
use crate::fence::{Fence, Generation, Shard};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::store::{LastRecovery, Store};

/// A recovery ticks its shards' clocks this often. One that has not for `PRESUMED_DEAD` is taken over.
const HEARTBEAT: Duration = Duration::from_millis(400);
const PRESUMED_DEAD: Duration = Duration::from_secs(2);
/// Before taking shards back from another Redis. Without a pause, two of them would only ever recover.
const DEPOSED_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Empty,
    Restarted,
    Evicted,
    Deposed,
    Interrupted,
}

impl Cause {
    pub const ALL: [Self; 5] = [Self::Empty, Self::Restarted, Self::Evicted, Self::Deposed, Self::Interrupted];

    /// `None` if the shard is sealed in the fence's generation.
    fn of(seal: Option<&Seal>, generation: Generation) -> Option<Self> {
        let Some(seal) = seal else { return Some(Self::Empty) };
        match seal.state {
            SealState::Sealed if seal.generation == *generation => None,
            SealState::Sealed => Some(Self::Deposed),
            SealState::Restarted => Some(Self::Restarted),
            SealState::Broken => Some(Self::Evicted),
            SealState::Recovering => Some(Self::Interrupted),
        }
    }

    pub fn name(self) -> &'static str {
        self.name_and_meaning().0
    }

    fn name_and_meaning(self) -> (&'static str, &'static str) {
        match self {
            Self::Empty => ("empty", "Redis had no seal: it is new, or was wiped, or evicted a dirty set"),
            Self::Restarted => ("restarted", "Redis has another replication id: it restarted or failed over"),
            Self::Evicted => ("evicted", "Redis evicted a dirty cart: set `maxmemory-policy volatile-lru`"),
            Self::Deposed => (
                "deposed",
                "MySQL named another generation: it was restored, or another Redis has served these carts. \
                 If this repeats, two Redises share one database: give every instance the same Redis and prefix",
            ),
            Self::Interrupted => ("interrupted", "an earlier recovery died"),
        }
    }
}

/// A shard that is not sealed in the fence's generation.
struct Unsealed {
    shard: Shard,
    seal: Option<Seal>,
    cause: Cause,
}

/// Someone else's recovery, as it was last seen.
struct OtherRecovery {
    leases: Vec<Seal>,
    unchanged_since: Instant,
}

impl OtherRecovery {
    /// Its heartbeat changes its leases.
    fn is_alive(&mut self, unsealed: &[Unsealed]) -> bool {
        let leased = unsealed.iter().filter(|shard| shard.cause == Cause::Interrupted);
        let leases: Vec<_> = leased.filter_map(|shard| shard.seal.clone()).collect();
        if leases != self.leases {
            *self = Self { leases, unchanged_since: Instant::now() };
        }
        !self.leases.is_empty() && self.unchanged_since.elapsed() < PRESUMED_DEAD
    }
}

#[derive(Clone)]
pub struct Recovery {
    steps: Arc<Steps>,
    checks: Arc<Batcher<Shard, Result<(), Unavailable>>>,
}

impl Recovery {
    pub fn new(cache: Cache, store: Store) -> Self {
        let steps = Arc::new(Steps { cache, store, reading_fence: tokio::sync::Mutex::default() });
        let shared = steps.clone();
        Self { steps, checks: Batcher::new(move |jobs| shared.clone().check(jobs)) }
    }

    /// Brings the known fence up to date, and recovers whichever shards of this one's primary need it.
    pub async fn ensure_sealed(&self, shard: Shard) -> Result<(), Unavailable> {
        let lane = self.steps.primary_of(shard).0;
        self.checks.submit(lane, shard).await?
    }

    pub async fn ensure_all_sealed(&self) -> Result<(), Unavailable> {
        let primaries = self.steps.cache.shards_by_primary();
        join_all(primaries.iter().map(|(_, shards)| self.ensure_sealed(shards[0]))).await.into_iter().collect()
    }

    /// Reads the fence from MySQL, and makes it the known one.
    pub async fn read_fence(&self) -> Result<Arc<Fence>, Unavailable> {
        self.steps.read_fence().await
    }
}

pub struct Steps {
    pub cache: Cache,
    pub store: Store,
    /// One reading at a time, so that an older one never replaces a newer.
    reading_fence: tokio::sync::Mutex<()>,
}

impl Steps {
    pub async fn read_fence(&self) -> Result<Arc<Fence>, Unavailable> {
        let _only_reader = self.reading_fence.lock().await;
        let fence = Arc::new(self.store.fence().await?);
        self.cache.fence.set(fence.clone());
        Ok(fence)
    }

    fn primary_of(&self, shard: Shard) -> (Lane, Vec<Shard>) {
        let mut primaries = self.cache.shards_by_primary().into_iter();
        primaries.find(|(_, shards)| shards.contains(&shard)).expect("every shard has a primary")
    }

    async fn check<Unanswered>(self: Arc<Self>, jobs: Vec<Job<Shard, Result<(), Unavailable>>>) -> Vec<Unanswered> {
        let checked = self.seal_all(&self.primary_of(jobs[0].request).1).await;
        jobs.into_iter().for_each(|job| job.answer(checked.clone()));
        Vec::new()
    }

    async fn seal_all(&self, shards: &[Shard]) -> Result<(), Unavailable> {
        let mut has_reconnected = false;
        let mut other_recovery = OtherRecovery { leases: Vec::new(), unchanged_since: Instant::now() };
        for attempt in 0.. {
            let (fence, mut unsealed) = self.find_unsealed(shards).await?;
            if !has_reconnected && unsealed.iter().any(|shard| shard.cause == Cause::Deposed) {
                self.look_for_primary_again(shards).await?;
                has_reconnected = true;
                continue;
            }

            let waits_for_others = other_recovery.is_alive(&unsealed);
            if waits_for_others {
                unsealed.retain(|shard| shard.cause != Cause::Interrupted);
            }

            let sealed_them_all = unsealed.is_empty() || self.recover(&fence, &unsealed).await?;
            if sealed_them_all && !waits_for_others {
                break;
            }
            back_off(attempt).await;
        }
        Ok(())
    }

    /// A shard that is out of reach, as while its slot moves, is left for later.
    async fn find_unsealed(&self, shards: &[Shard]) -> Result<(Arc<Fence>, Vec<Unsealed>), Unavailable> {
        let seals = self.cache.scripts.inspect(shards).await;
        if seals.iter().all(Result::is_err) {
            seals[0].clone()?;
        }
        // After the seals, so that the fence is at least as new as they are.
        let fence = self.read_fence().await?;
        let mut unsealed = Vec::new();
        for (&shard, seal) in shards.iter().zip(seals) {
            let Ok(seal) = seal else { continue };
            if seal.as_ref().is_some_and(|seal| seal.shop_id != fence.shop_id) {
                return Err(Unavailable::redis(Fault::OTHER_SHOP));
            }
            let cause = Cause::of(seal.as_ref(), fence.generation(shard));
            unsealed.extend(cause.map(|cause| Unsealed { shard, seal, cause }));
        }
        Ok((fence, unsealed))
    }

    /// The seal that MySQL does not name may be that of a former primary.
    async fn look_for_primary_again(&self, shards: &[Shard]) -> Result<(), Unavailable> {
        self.cache.reconnect();
        self.cache.find_primaries().await?;
        let (_, unsealed) = self.find_unsealed(shards).await?;
        if unsealed.iter().any(|shard| shard.cause == Cause::Deposed) {
            tokio::time::sleep(DEPOSED_PAUSE).await;
        }
        Ok(())
    }

    /// Says whether it sealed them all. Otherwise someone else has taken some of them on.
    async fn recover(&self, fence: &Fence, unsealed: &[Unsealed]) -> Result<bool, Unavailable> {
        let started = Instant::now();
        let found: Vec<_> = unsealed.iter().map(|unsealed| (unsealed.shard, unsealed.seal.as_ref())).collect();
        let leased = self.cache.scripts.begin_recovery(fence, &found).await?;
        if leased.is_empty() {
            return Ok(false);
        }
        // Redis has seen a later revision than MySQL has, so MySQL was restored.
        let went_back = found.iter().any(|(_, seal)| seal.is_some_and(|seal| seal.revision > fence.revision));
        let replayed = tokio::select! {
            replayed = self.begin_generations_and_replay(fence, &leased, went_back) => replayed?,
            () = self.heartbeat(&leased) => None,
        };
        let Some(fence) = replayed else { return Ok(false) };
        if !self.cache.scripts.continue_recovery(&leased, Some(&fence)).await? {
            return Ok(false);
        }
        self.report(unsealed[0].cause, leased.len(), started.elapsed()).await;
        Ok(leased.len() == unsealed.len())
    }

    /// Returns the fence, or `None` if another recovery has moved any of these shards on since `before`.
    async fn begin_generations_and_replay(
        &self,
        before: &Fence,
        leased: &[(Shard, Generation)],
        went_back: bool,
    ) -> Result<Option<Arc<Fence>>, Unavailable> {
        let mut fence = Arc::new(before.clone());
        while !self.store.begin_generations(&fence, leased, went_back).await? {
            fence = self.read_fence().await?;
            if leased.iter().any(|&(shard, _)| fence.generation(shard) != before.generation(shard)) {
                return Ok(None);
            }
        }
        Replay::run(self, leased).await
    }

    /// Returns if a lease is lost.
    async fn heartbeat(&self, leased: &[(Shard, Generation)]) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Ok(false) = self.cache.scripts.continue_recovery(leased, None).await {
                return;
            }
        }
    }

    async fn report(&self, cause: Cause, shards: usize, took: Duration) {
        let (name, meaning) = cause.name_and_meaning();
        let seconds = took.as_secs_f64();
        METRICS.recoveries.get_or_create(&[("cause", name)]).inc();
        METRICS.recovery_duration_seconds.observe(seconds);
        tracing::info!(cause = name, shards, seconds, "recovered. {meaning}");
        // The shards are served whether or not `status` gets to show this.
        let _ =
            self.store.record_recovery(&LastRecovery { cause: name.into(), seconds, at: crate::clock::now() }).await;
    }
}
