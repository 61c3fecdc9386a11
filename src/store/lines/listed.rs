//! The rows of listed lines. A load reads them only for carts that have some, and a flush only if they have changed.

use std::collections::HashMap;

use crate::cart::{ListedLine, Stamp, UserId};
use crate::outage::Unavailable;
use crate::store::results::Results;
use crate::store::save_plan::{Found, Unsaved};
use crate::store::session::Session;
use crate::store::sql::{self, Literal, Statement};
use crate::store::stored::{RowState, STAMP, StoredCart};
use crate::store::{StoreError, lines};

pub struct StoredLists {
    /// The cart's, when its lines were read.
    pub stamp: Stamp,
    /// In the order of their ids. `None` if any is damaged.
    pub lines: Option<Vec<ListedLine>>,
}

pub fn values(user: &UserId, ListedLine { list, line }: &ListedLine) -> String {
    lines::values(format_args!("{},{}", Literal(user), Literal(list)), line)
}

/// One statement, so that the lines are those of the stamp.
pub fn of_carts(users: &[&UserId]) -> Statement {
    let select = format!(
        "SELECT cart.user_id, {STAMP}, list_name, {} FROM cartback_carts AS cart FORCE INDEX (PRIMARY) \
         LEFT JOIN cartback_list_items AS item FORCE INDEX (PRIMARY) ON item.user_id = cart.user_id \
         WHERE cart.user_id IN ({})",
        lines::selected_columns("item.metadata"),
        sql::list(users.iter().copied()),
    );
    sql::query("read_lists", select)
}

impl Results {
    /// The result of [`of_carts`], for each cart that has a row.
    pub fn next_lists(&mut self) -> Result<HashMap<UserId, StoredLists>, Unavailable> {
        let mut by_user = HashMap::new();
        for mut row in self.next_columns()? {
            let user = UserId::stored(row.require::<String>()?);
            let stored = by_user.entry(user).or_insert(StoredLists { stamp: row.require()?, lines: Some(Vec::new()) });
            let Some(list) = row.require::<Option<String>>()? else { continue };
            match (&mut stored.lines, list.parse(), lines::parse(row)) {
                (Some(lines), Ok(list), Some(line)) => lines.push(ListedLine { list, line }),
                _ => stored.lines = None,
            }
        }
        for lines in by_user.values_mut().filter_map(|stored| stored.lines.as_mut()) {
            lines.sort_by_key(|listed| listed.line.id());
        }
        Ok(by_user)
    }
}

impl Session {
    /// Reads the listed lines of the carts whose locked rows have the digest of other lists. A state that is
    /// stored a second time, as by a resync, has its lists compared too.
    pub(in crate::store) async fn read_changed_lists(
        &mut self,
        carts: &[Unsaved<'_>],
        found: &mut Found,
    ) -> Result<(), StoreError> {
        let mut users = Vec::new();
        for Unsaved { cart, .. } in carts.iter().filter(|unsaved| !unsaved.cart.is_erased()) {
            let row = found.carts.get(&cart.user_id).filter(|stored| stored.row == RowState::Locked);
            let is_stored_again = |stored: &StoredCart| stored.stamp == cart.stamp && !cart.lists.is_empty();
            if row.is_some_and(|stored| stored.lists_digest != cart.lists.digest() || is_stored_again(stored)) {
                users.push(&cart.user_id);
            }
        }
        if !users.is_empty() {
            found.lists = self.send(&[of_carts(&users)]).await?.next_lists()?;
        }
        Ok(())
    }
}
