//! Deleting checkouts. Their lines, keys and merges go with them.

use crate::cart::{Timestamp, UserId};
use crate::outage::Unavailable;
use crate::runs::runs_of;
use crate::store::Store;
use crate::store::sql::{self, Literal, Statement};

const CHECKOUTS_PER_READ: usize = 1000;

/// Which of a user's checkouts.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Those that the user opened, or that have ever been merged into the user's cart.
    Named,
    /// Those whose lines are in the user's cart now; and of them, perhaps only those with no activity since a time.
    Owned { idle_since: Option<Timestamp> },
}

impl Scope {
    /// As many lines as one transaction deletes quickly.
    pub const LINES_PER_STEP: usize = 5000;

    /// `FROM` clauses that find them, as `checkout`.
    fn sources(self, user: &UserId) -> Vec<String> {
        let user = Literal(user);
        match self {
            Self::Named => vec![
                format!("FROM cartback_checkouts AS checkout FORCE INDEX (by_user) WHERE user_id = {user}"),
                format!(
                    "FROM cartback_checkout_merges AS merged FORCE INDEX (PRIMARY) \
                     STRAIGHT_JOIN cartback_checkouts AS checkout FORCE INDEX (PRIMARY) \
                     ON checkout.checkout_id = merged.checkout_id WHERE merged.user_id = {user}"
                ),
            ],
            Self::Owned { idle_since } => {
                let idle =
                    idle_since.map(|since| format!("AND COALESCE(held_until, created_at) <= {}", Literal(since)));
                let owned = format!("FROM cartback_checkouts AS checkout FORCE INDEX (by_owner) WHERE owner = {user}");
                vec![format!("{owned} {}", idle.unwrap_or_default())]
            }
        }
    }
}

pub fn statements(user: &UserId, scope: Scope) -> Vec<Statement> {
    scope
        .sources(user)
        .into_iter()
        .map(|source| sql::change("delete_checkouts", format!("DELETE checkout {source}")))
        .collect()
}

impl Store {
    /// Deletes checkouts in steps, until so few are left that they can go in the transaction that stores their cart.
    pub async fn thin_out_checkouts(&self, user: &UserId, scope: Scope) -> Result<(), Unavailable> {
        for source in scope.sources(user) {
            let select = format!("SELECT checkout.checkout_id, line_count {source} LIMIT {CHECKOUTS_PER_READ}");
            loop {
                let checkouts: Vec<(String, usize)> =
                    self.read(vec![sql::query("list_checkouts", &select)]).await?.next()?;
                let lines: usize = checkouts.iter().map(|(_, line_count)| line_count).sum();
                if lines < Scope::LINES_PER_STEP && checkouts.len() < CHECKOUTS_PER_READ {
                    break;
                }
                for step in runs_of(&checkouts, Scope::LINES_PER_STEP, |&(_, line_count)| line_count) {
                    let ids = sql::list(step.iter().map(|(id, _)| id));
                    self.write(sql::delete_rows("thin_out", "cartback_checkouts", "checkout_id", &ids)).await?;
                }
            }
        }
        Ok(())
    }
}
