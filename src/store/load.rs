//! Reading carts for the cache.

use std::collections::HashMap;

use super::session::{BEGIN_SNAPSHOT, unreadable};
use super::{Store, sql};
use crate::cart::{Cart, Limits, Record, UserId, Version};
use crate::outage::Unavailable;

/// Room for the largest cart, so that every read finishes at least one.
const LINES_PER_READ: usize = Limits::LINES_CEILING as usize + 1;

impl Store {
    /// Reads as many of these carts as fit in one round trip. The others are `None`. A cart never stored is empty.
    pub async fn load_some(&self, users: &[&UserId]) -> Result<Vec<Option<Record>>, Unavailable> {
        let listed = sql::list(users.iter().copied());
        let mut statements = BEGIN_SNAPSHOT.map(String::from).to_vec();
        statements.extend([
            format!(
                "SELECT user_id, version, line_count, markers {}",
                sql::rows_of("cartback_carts", "user_id", &listed)
            ),
            format!("{} LIMIT {LINES_PER_READ}", sql::select_lines("cartback_items", "user_id", &listed)),
            "COMMIT".into(),
        ]);
        let mut results = self.session().await?.finish(&statements).await?;
        let rows: Vec<(String, Version, usize, String)> = results.next()?;
        let rows: HashMap<_, _> = rows.iter().map(|row| (&*row.0, row)).collect();
        let mut lines = results.next_lines()?;
        let is_cut_short = lines.values().map(Vec::len).sum::<usize>() == LINES_PER_READ;

        let record = |user: &&UserId| {
            let lines = lines.remove(user.as_ref()).unwrap_or_default();
            let (version, markers) = match rows.get(user.as_ref()) {
                Some((_, _, line_count, _)) if is_cut_short && lines.len() < *line_count => return Ok(None),
                Some((_, version, _, markers)) => (*version, serde_json::from_str(markers).map_err(|_| unreadable())?),
                None => Default::default(),
            };
            Ok(Some(Record { cart: Cart::new((*user).clone(), version, lines), markers }))
        };
        let records: Vec<_> = users.iter().map(record).collect::<Result<_, Unavailable>>()?;
        if records.iter().any(Option::is_some) { Ok(records) } else { Err(unreadable()) }
    }
}
