//! What an operator asks about.

use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use super::{Ack, AckPolicy, Carts};
use crate::cache::{Backlog, Cache};
use crate::cart::{Timestamp, UserId};
use crate::outage::Unavailable;
use crate::store::{IdleCart, IdleFilter, IdlePage};

/// A search for abandoned carts answers with what it has after this long.
const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
pub struct Status {
    /// `standalone`, `sentinel` or `cluster`.
    #[schema(example = "standalone")]
    pub topology: &'static str,
    pub ack: Ack,
    pub ack_reason: String,
    #[serde(flatten)]
    #[schema(inline)]
    pub backlog: Backlog,
}

impl Status {
    /// Needs no MySQL, since it is most wanted while MySQL is down.
    pub async fn of(cache: &Cache, policy: &AckPolicy) -> Result<Self, Unavailable> {
        let (ack, ack_reason) = policy.current();
        Ok(Self { topology: cache.topology(), ack, ack_reason, backlog: cache.backlog().await? })
    }
}

impl Carts {
    pub async fn status(&self) -> Result<Status, Unavailable> {
        Status::of(&self.cache, &self.ack).await
    }

    /// Carts that have lines and have not changed for `idle_for`, in the order of user ids.
    pub async fn abandoned(
        &self,
        idle_for: Duration,
        after: Option<UserId>,
        limit: usize,
    ) -> Result<IdlePage, Unavailable> {
        let filter = IdleFilter { unchanged_since: Timestamp::ago(idle_for), prefix: "", include_empty: false };
        let mut page = IdlePage { carts: Vec::new(), next: after };
        let started = Instant::now();
        loop {
            let step = self.store.idle_carts(&filter, page.next.as_ref(), limit - page.carts.len()).await?;
            page.carts.extend(self.without_changed(step.carts).await?);
            page.next = step.next;
            if page.next.is_none() || page.carts.len() == limit || started.elapsed() > SEARCH_TIME {
                return Ok(page);
            }
        }
    }

    /// Leaves out the carts that only look idle because their latest change is not flushed yet.
    pub(super) async fn without_changed(&self, carts: Vec<IdleCart>) -> Result<Vec<IdleCart>, Unavailable> {
        let users: Vec<_> = carts.iter().map(|cart| cart.user_id.clone()).collect();
        let versions = self.cache.versions(&users).await?;
        let unchanged = carts.into_iter().zip(versions).filter(|(cart, cached)| *cached <= cart.version);
        Ok(unchanged.map(|(cart, _)| cart).collect())
    }
}
