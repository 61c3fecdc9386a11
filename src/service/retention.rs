//! Deleting old checkouts, whatever their carts are doing. The carts themselves do not change.

use std::time::{Duration, Instant};

use super::{Carts, Purged};
use crate::clock;
use crate::outage::Unavailable;
use crate::retry::back_off;
use crate::runs::runs_of;
use crate::store::{OldCheckout, Retention, Scope, StoreError};

/// How long a cart's row may stay locked before its checkouts are left for the next run.
const PATIENCE: Duration = Duration::from_secs(2);

impl Carts {
    pub async fn purge_checkouts(
        &self,
        older_than: Duration,
        prefix: &str,
        dry_run: bool,
        progress: impl Fn(Purged),
    ) -> Result<Purged, Unavailable> {
        let now = clock::now();
        let retention = Retention { opened_before: now.minus(older_than), now, prefix: prefix.into() };
        let mut purged = Purged::default();
        let mut next = Some(String::new());
        while let Some(after) = next {
            let (mut checkouts, last) = self.store.old_checkouts(&retention, &after).await?;
            let found = checkouts.len() as u64;
            checkouts.retain(|checkout| !checkout.is_held);
            let deleted =
                if dry_run { checkouts.len() as u64 } else { self.delete_checkouts(checkouts, &retention).await? };
            purged.deleted += deleted;
            purged.kept += found - deleted;
            progress(purged);
            next = last;
        }
        Ok(purged)
    }

    /// Returns how many it deleted.
    async fn delete_checkouts(&self, mut pending: Vec<OldCheckout>, retention: &Retention) -> Result<u64, Unavailable> {
        let mut deleted = 0;
        let mut first_try_ended = None;
        for attempt in 0.. {
            let untried = std::mem::take(&mut pending);
            for checkouts in runs_of(&untried, Scope::LINES_PER_STEP, |checkout| checkout.line_count) {
                match self.store.delete_old_checkouts(checkouts, retention).await {
                    Ok((count, busy)) => {
                        deleted += count;
                        pending.extend(busy);
                    }
                    Err(StoreError::Collided | StoreError::Locked) => pending.extend_from_slice(checkouts),
                    Err(error) => return Err(error.into()),
                }
            }
            if pending.is_empty() || first_try_ended.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                break;
            }
            back_off(attempt).await;
        }
        Ok(deleted)
    }
}
