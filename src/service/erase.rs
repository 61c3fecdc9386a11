//! Erasing a user.
//!
//! It is a write that empties the cart, so it is ordered with every other write. The flush that stores it deletes the
//! cart's rows and checkouts, and leaves a tombstone.

use std::time::Duration;

use super::{Carts, Error};
use crate::cart::{Actor, Cart, Command, Conditions, Stamp, UserId, Write};
use crate::outage::Unavailable;
use crate::store::Scope;

/// How long a cart's row may stay locked before an erasure gives up.
const PATIENCE: Duration = Duration::from_secs(4);

impl Carts {
    /// Removes the cart's lines, metadata, keys, checkouts and events from both stores.
    pub async fn erase(&self, user: &UserId, actor: Option<&Actor>) -> Result<(), Error> {
        self.faults.check_can_commit()?;
        self.store.thin_out_checkouts(user, Scope::Named).await?;
        let erased = tokio::time::timeout(PATIENCE, self.erase_cart(user, actor)).await;
        self.erase_events(user, erased.map_err(|_| Unavailable::TimedOut)??, actor).await
    }

    /// Returns the stamp of the erasure.
    async fn erase_cart(&self, user: &UserId, actor: Option<&Actor>) -> Result<Stamp, Error> {
        let is_stuck = |error: &Error| matches!(error, Error::Unavailable(Unavailable::Damaged | Unavailable::Refused));
        loop {
            // A merge that is under way comes first, so that the checkouts it brings are erased too. But a cart that
            // is damaged, or that MySQL refuses, can be erased all the same.
            let even_if_frozen = match self.finish_merges(user).await {
                Err(error) if is_stuck(&error) => true,
                finished => finished.map(|()| false)?,
            };
            let conditions = Conditions { actor: actor.cloned(), ..Conditions::default() };
            let erased = self.apply(user, Write { command: Command::Erase { even_if_frozen }, conditions }).await?;
            match self.checkout_committer.commit(&erased.seen).await {
                Err(Unavailable::Unconfirmed) => {}
                committed => return Ok(committed.map(|()| erased.seen.cart().stamp)?),
            }
        }
    }

    async fn finish_merges(&self, user: &UserId) -> Result<(), Error> {
        let seen = self.look_thawed(user).await?;
        if seen.cart().names_guest() {
            self.finish_decision(&seen).await?;
        }
        Ok(())
    }
}

/// Whether the command is sure to erase this cart, so that its lines need not be read.
pub fn erases(command: &Command, cart: &Cart) -> bool {
    let is_frozen = cart.markers.pending_merge.is_some();
    match *command {
        Command::Erase { even_if_frozen } => even_if_frozen || !is_frozen,
        Command::Purge { stamp } => stamp == cart.stamp && !is_frozen,
        _ => false,
    }
}
