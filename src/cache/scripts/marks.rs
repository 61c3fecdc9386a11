//! Finding dirty carts by their marks: `claim.lua` and `list_marks.lua`.

use std::time::Duration;

use futures_util::{Stream, stream};
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::json;

use super::{Call, EVEN_WHEN_FULL, ONLY_READS, Scripts, script};
use crate::cache::layout::Key;
use crate::cart::UserId;
use crate::fence::{Fence, Shard};
use crate::outage::Unavailable;

/// How long the shards of a flusher that died wait for another.
const CLAIM_MS: u64 = 4000;
const MARKS_PER_PAGE: usize = 2048;

#[derive(Default)]
pub struct DueCarts {
    pub waiting: Vec<UserId>,
    /// MySQL would not take these at the last try.
    pub failing: Vec<UserId>,
    /// The shards that were claimed for them.
    pub shards: Vec<Shard>,
    /// Whether some shard may have more.
    pub more: bool,
}

#[derive(Deserialize)]
struct DueInShard {
    waiting: Vec<String>,
    failing: Vec<String>,
}

impl Scripts {
    /// Up to `limit` carts of each shard that have been dirty for `age`. A shard that has none, as under a limit of
    /// 0, is given up. Shards out of reach are left for later.
    pub async fn claim(&self, fence: &Fence, shards: &[Shard], age: Duration, limit: usize) -> DueCarts {
        let settings = json!({"age_us": age.as_micros(), "limit": limit, "holder": self.holder, "claim_ms": CLAIM_MS});
        let calls: Vec<_> =
            shards.iter().map(|&shard| Call::on_shard(shard, fence.generation(shard).as_str())).collect();
        let script = script!("claim", EVEN_WHEN_FULL, [Key::Dirty, Key::Failures, Key::Claim]);
        let mut due = DueCarts::default();
        for (reply, &shard) in self.run(script, settings, &calls).await.into_iter().zip(shards) {
            let Ok(DueInShard { waiting, failing }) = reply else { continue };
            let count = waiting.len() + failing.len();
            due.shards.extend((count > 0).then_some(shard));
            due.more |= count >= limit;
            due.waiting.extend(waiting.into_iter().map(UserId::stored));
            due.failing.extend(failing.into_iter().map(UserId::stored));
        }
        due
    }

    /// The user of every cart that stays dirty meanwhile, a page at a time, some perhaps twice.
    pub fn list_marks(&self, shards: &[Shard]) -> impl Stream<Item = Result<Vec<UserId>, Unavailable>> {
        let first: Vec<_> = shards.iter().map(|&shard| Call::on_shard(shard, "0".to_owned())).collect();
        stream::try_unfold(first, move |calls| async move {
            if calls.is_empty() {
                return Ok(None);
            }
            let settings = json!({"count": MARKS_PER_PAGE / calls.len()});
            let replies = self.run(script!("list_marks", ONLY_READS, [Key::Dirty]), settings, &calls).await;
            let mut users = Vec::new();
            let mut next = Vec::new();
            for (reply, call) in replies.into_iter().zip(calls) {
                let (cursor, members): (String, Vec<ByteBuf>) = reply?;
                let marks = members.chunks(2).filter(|member| member[1][..] != *b"inf");
                users.extend(marks.map(|mark| UserId::stored(String::from_utf8_lossy(&mark[0]))));
                next.extend((cursor != "0").then(|| Call::on_shard(call.shard, cursor)));
            }
            Ok(Some((users, next)))
        })
    }
}
