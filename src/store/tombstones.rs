//! What MySQL keeps of an erased or purged cart in place of its row: enough for its history to go on, under a digest
//! of the user id.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::results::{Columns, Results};
use super::sql::{self, Check, Literal, Statement};
use super::{Store, StoreError};
use crate::cart::{Cart, TOMBSTONE_LIFE, UserId};
use crate::clock;
use crate::outage::Unavailable;

const ROWS_PER_DELETE: u64 = 2000;

fn digest(user: &UserId) -> [u8; 16] {
    *Sha256::digest(user.as_ref()).first_chunk().expect("a digest has 32 bytes")
}

fn digest_literal(user: &UserId) -> String {
    format!("X'{}'", hex::encode(digest(user)))
}

fn rows_of(users: &[&UserId]) -> String {
    let digests: Vec<_> = users.iter().map(|user| digest_literal(user)).collect();
    sql::rows_of("cartback_tombstones", "user_digest", &digests.join(","))
}

/// [`Results::next_tombstones`] reads its result.
pub fn select(columns: &str, users: &[&UserId]) -> Statement {
    sql::query("load_tombstones", format!("SELECT user_digest, {columns} {}", rows_of(users)))
}

/// Fails if any of these users' tombstones has changed. Stamps only rise, so their sum shows that.
pub fn check_unchanged(users: &[&UserId], sum_of_stamps: u128) -> Statement {
    Check::Tombstones.fail_if(&format!("COALESCE(SUM(stamp), 0) <> {sum_of_stamps}"), &rows_of(users))
}

pub fn values(cart: &Cart, generation: u64, markers: &str) -> String {
    let digest = digest_literal(&cart.user_id);
    let now = Literal(clock::now());
    format!("({digest},{},{generation},{},{},{now})", cart.stamp, cart.markers.decisions, Literal(markers))
}

pub fn upsert(values: &[String]) -> Vec<Statement> {
    let insert =
        "INSERT INTO cartback_tombstones (user_digest, stamp, generation, decisions, markers, erased_at) VALUES";
    let update = sql::update_on_duplicate("stamp, generation, decisions, markers, erased_at");
    sql::multi_row("upsert_tombstones", insert, ",", &update, values)
}

impl Results {
    /// The columns that [`select`] asked for, of those users who have a tombstone.
    pub fn next_tombstones<'a>(&mut self, users: &[&'a UserId]) -> Result<Vec<(&'a UserId, Columns)>, Unavailable> {
        let mut found = HashMap::new();
        for mut row in self.next_columns()? {
            found.insert(row.require::<[u8; 16]>()?, row);
        }
        if found.is_empty() {
            return Ok(Vec::new());
        }
        Ok(users.iter().filter_map(|&user| Some((user, found.remove(&digest(user))?))).collect())
    }
}

impl Store {
    pub async fn delete_old_tombstones(&self) -> Result<(), StoreError> {
        let before = Literal(clock::now().minus(TOMBSTONE_LIFE));
        let delete = format!(
            "DELETE FROM cartback_tombstones WHERE erased_at < {before} ORDER BY erased_at LIMIT {ROWS_PER_DELETE}"
        );
        while self.write(sql::change("expire_tombstones", &delete)).await? == ROWS_PER_DELETE {}
        Ok(())
    }
}
