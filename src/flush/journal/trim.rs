//! Trimming: deletes the journal's rows once the tables have what they hold. Redis has no say in it.

use std::time::Duration;

use futures_util::TryStreamExt;

use super::row::Entry;
use super::{Listing, append_entries};
use crate::cache::StoredNote;
use crate::flush::save::save;
use crate::store::{Store, StoreError, Verdict};

/// Trims the rows that are at least so old, and then the tombstones. Returns how many carts it had to store.
pub async fn trim(store: &Store, age: Duration) -> Result<u64, StoreError> {
    let revision = store.fence().await?.revision;
    let mut view = store.view(revision).await?;
    let listing = Listing::read(&mut view, age, |_| true).await?;
    let mut stored_carts = 0;
    let mut pages = listing.carts(&mut view);
    while let Some(carts) = pages.try_next().await? {
        let (mut kept, mut whole): (Vec<_>, Vec<_>) = carts.iter().partition(|cached| cached.is_lost());
        whole.sort_unstable_by_key(|cached| &cached.cart.user_id);
        for (verdict, cached) in save(store, &whole, revision).await.into_iter().zip(whole) {
            match verdict {
                Ok(verdict) => stored_carts += u64::from(verdict == Verdict::Written),
                Err(error) if error.is_about_carts() => kept.push(cached),
                Err(error) => return Err(error),
            }
        }
        // Nothing else holds these carts safely, so their entries move to a new row.
        let kept: Vec<_> = kept.into_iter().map(|cached| Entry::new(cached, StoredNote::default())).collect();
        append_entries(store, &kept, revision).await?;
    }
    drop(pages);
    view.close().await?;
    store.delete_journal_rows(&listing.row_ids, revision).await?;
    store.delete_old_tombstones().await?;
    Ok(stored_carts)
}
