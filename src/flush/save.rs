//! Stores carts in the tables, in transactions that one bad cart cannot stop.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use crate::cache::{Cache, CachedCart};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::{Store, StoreError, Unsaved, Verdicts};

/// A transaction takes no more carts once they are this large.
const TRANSACTION_BYTES: usize = 4 << 20;
const COLLISION_RETRIES: usize = 3;
/// A lock wait costs a second at each level of splitting, so the levels are few and wide.
const SPLIT_INTO: usize = 8;

/// Users must differ. A cart whose row is busy gets `Collided`.
pub async fn save(store: &Store, carts: &[&CachedCart], revision: u64) -> Verdicts {
    let carts: Vec<_> = carts.iter().map(|cached| Unsaved::new(&cached.cart, &cached.head.generation)).collect();
    let mut verdicts = Vec::with_capacity(carts.len());
    for fitting in runs_of(&carts, TRANSACTION_BYTES, |unsaved| unsaved.cart.bytes()) {
        verdicts.extend(save_or_split(store, fitting, revision).await);
    }
    verdicts
}

/// Marks the saved carts clean. A crash before that costs a repeated flush, which the stamp guard makes harmless.
pub async fn clean(cache: &Cache, carts: &[&CachedCart], verdicts: &Verdicts) -> Result<(), Unavailable> {
    let saved = carts.iter().zip(verdicts).filter(|(_, verdict)| verdict.is_ok());
    cache.clean(&saved.map(|(&cached, _)| cached).collect::<Vec<_>>()).await
}

fn save_or_split<'a>(store: &'a Store, carts: &'a [Unsaved<'a>], revision: u64) -> BoxFuture<'a, Verdicts> {
    async move {
        match save_together(store, carts, revision).await {
            Ok(verdicts) => verdicts,
            Err(error) if error.is_about_carts() && carts.len() > 1 => {
                let parts = carts.chunks(carts.len().div_ceil(SPLIT_INTO));
                join_all(parts.map(|part| save_or_split(store, part, revision)).collect::<Vec<_>>()).await.concat()
            }
            Err(error) => vec![Err(error); carts.len()],
        }
    }
    .boxed()
}

async fn save_together(store: &Store, carts: &[Unsaved<'_>], revision: u64) -> Result<Verdicts, StoreError> {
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
