//! Reading carts for the cache.

use std::collections::HashMap;

use super::session::{BEGIN_SNAPSHOT, unreadable};
use super::{Store, sql};
use crate::batcher::take_until_full;
use crate::cart::{Cart, Record, UserId, Version};
use crate::outage::Unavailable;

/// One read takes no more carts once they have this many lines.
const LINES_PER_READ: usize = 5000;

impl Store {
    /// Reads the first of these carts, and as many after it as fit. A cart never stored is empty.
    pub async fn load_some(&self, users: &[&UserId]) -> Result<Vec<Record>, Unavailable> {
        let mut session = self.session().await?;
        let select = format!(
            "SELECT user_id, version, line_count, markers FROM cartback_carts WHERE user_id IN ({})",
            sql::list(users.iter().copied())
        );
        let rows: Vec<(String, Version, usize, String)> = session.begin(&BEGIN_SNAPSHOT, &[select]).await?.next()?;
        let rows: HashMap<_, _> =
            rows.iter().map(|(user, version, lines, markers)| (&**user, (*version, *lines, markers))).collect();

        let line_count = |user: &&UserId| rows.get(user.as_ref()).map_or(0, |&(_, lines, _)| lines);
        let users = take_until_full(users.iter().copied(), LINES_PER_READ, line_count);
        let select = (!rows.is_empty())
            .then(|| sql::select_lines("cartback_items", "user_id", &sql::list(users.iter().copied())));
        let mut lines = session.commit(select.into_iter().collect()).await?.next_lines()?;

        let record = |user: &UserId| {
            let (version, markers) = match rows.get(user.as_ref()) {
                Some(&(version, _, markers)) => (version, serde_json::from_str(markers).map_err(|_| unreadable())?),
                None => Default::default(),
            };
            let cart = Cart::new(user.clone(), version, lines.remove(user.as_ref()).unwrap_or_default());
            Ok(Record { cart, markers })
        };
        users.into_iter().map(record).collect()
    }
}
