//! A flush: store carts in the tables, and only then mark them clean. A crash in between costs a repeated flush,
//! which the stamp guard makes harmless.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::Flusher;
use crate::batcher::runs_of;
use crate::cache::{Outcome, Stored};
use crate::cart::Cart;
use crate::fence::Load;
use crate::fence::{Fence, Shard};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::store::{Store, StoreError, Verdict};

/// A transaction takes no more carts once they are this large.
pub const TRANSACTION_BYTES: usize = 4 << 20;
const COLLISION_RETRIES: usize = 3;
/// A lock wait costs a second at each level of splitting, so the levels are few and wide.
const SPLIT_INTO: usize = 8;

type Verdicts = Vec<Result<Verdict, StoreError>>;

impl Flusher {
    /// Users must differ, and every cart must have been read at the fence's revision.
    /// The verdicts stand even if cleaning fails. The carts then stay dirty.
    pub(super) async fn save_and_clean(&self, batch: &[Outcome], fence: &Fence) -> (Verdicts, Result<(), Unavailable>) {
        let carts: Vec<_> = batch.iter().map(|outcome| (&outcome.cached.cart, outcome.cached.head.load)).collect();
        let verdicts = save(&self.store, &carts, fence.revision).await;
        let saved =
            batch.iter().zip(&verdicts).filter_map(|(outcome, verdict)| Some((outcome, *verdict.as_ref().ok()?)));
        let cleaned = self.clean(saved.collect(), fence).await;
        (verdicts, cleaned)
    }

    pub async fn clean(&self, saved: Vec<(&Outcome, Verdict)>, fence: &Fence) -> Result<(), Unavailable> {
        let mut stored = Vec::with_capacity(saved.len());
        for (Outcome { cached, read_at, .. }, verdict) in saved {
            let user = &cached.cart.user_id;
            let is_beaten = verdict == Verdict::Beaten;
            // A cart from an earlier generation is often behind, and holds nothing that the journal did not.
            if is_beaten && cached.head.generation == fence.generation(Shard::of(user)) {
                METRICS.dropped_carts.inc();
                tracing::warn!(%user, "dropped a cached cart: MySQL holds a newer one from another load");
            }
            stored.push(Stored { user, head: &cached.head, read_at: *read_at, is_beaten });
        }
        self.cache.clean(fence, &stored).await
    }
}

/// Users must differ. A cart whose row is busy gets `Collided`.
pub async fn save(store: &Store, carts: &[(&Cart, Load)], revision: u64) -> Verdicts {
    let mut verdicts = Vec::with_capacity(carts.len());
    for fitting in runs_of(carts, TRANSACTION_BYTES, |(cart, _)| cart.bytes()) {
        verdicts.extend(save_or_split(store, fitting, revision).await);
    }
    verdicts
}

/// Splits a batch that fails for its content, so that one cart holds up no other.
fn save_or_split<'a>(store: &'a Store, carts: &'a [(&'a Cart, Load)], revision: u64) -> BoxFuture<'a, Verdicts> {
    let unless_busy = |verdict| if verdict == Verdict::Busy { Err(StoreError::Collided) } else { Ok(verdict) };
    async move {
        match save_together(store, carts, revision).await {
            Ok(verdicts) => verdicts.into_iter().map(unless_busy).collect(),
            Err(StoreError::Collided | StoreError::Locked | StoreError::Refused { .. }) if carts.len() > 1 => {
                let parts = carts.chunks(carts.len().div_ceil(SPLIT_INTO));
                join_all(parts.map(|part| save_or_split(store, part, revision)).collect::<Vec<_>>()).await.concat()
            }
            Err(error) => vec![Err(error); carts.len()],
        }
    }
    .boxed()
}

async fn save_together(store: &Store, carts: &[(&Cart, Load)], revision: u64) -> Result<Vec<Verdict>, StoreError> {
    let started = Instant::now();
    let mut saved = store.save(carts, revision).await;
    for _ in 0..COLLISION_RETRIES {
        if matches!(saved, Err(StoreError::Collided)) {
            saved = store.save(carts, revision).await;
        }
    }
    METRICS.flush_carts.observe(carts.len() as f64);
    METRICS.flush_duration_seconds.observe(started.elapsed().as_secs_f64());
    METRICS.flush_failures.inc_by(matches!(&saved, Err(error) if !matches!(error, StoreError::Fenced)).into());
    saved
}
