//! The steps that must be atomic. Each Lua script has one typed function, which alone knows its arguments and
//! replies. This file sends a batch of calls with as few invocations as the topology allows.

mod backlog;
mod flushing;
mod marks;
mod rebuilding;
mod seals;
mod swap;

use std::collections::HashMap;

use deadpool_redis::redis::{self, Cmd, ErrorKind, RedisError, RedisResult, ServerErrorKind};
use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::backlog::Backlog;
pub use self::flushing::Taken;
pub use self::rebuilding::{Peeked, Rebuild, Rebuilt};
pub use self::seals::{DATABASE_CLAIM, RecoveryLease, Seal};
pub use self::swap::{Swap, Swapped};

use super::layout::{Key, KeyNames, new_token};
use super::topology::{Address, Servers, Topology};
use crate::cart::UserId;
use crate::fence::Shard;
use crate::outage::{REDIS, Unavailable};

/// An invocation takes no more calls once it has this many keys, or its argument is this large.
const KEYS_PER_INVOCATION: usize = 1024;
const ARGUMENT_BYTES: usize = 1 << 20;

/// Redis runs the script even when it is full. These drain it.
const EVEN_WHEN_FULL: &str = "#!lua flags=allow-oom";
/// Redis runs the script even when it refuses writes.
const ONLY_READS: &str = "#!lua flags=no-writes";
/// Redis refuses the script whenever it refuses writes.
const WRITES: &str = "#!lua";
/// Redis refuses only the commands that write, so the reads in a batch go on.
const READS_AND_WRITES: &str = "";

struct Script {
    /// For whoever reads a slow log.
    name: &'static str,
    source: String,
    sha: String,
    keys: &'static [Key],
}

impl Script {
    /// Redis has no `require`, so each script is given one, which knows `shared.lua`.
    fn new(name: &'static str, shebang: &str, body: &str, keys: &'static [Key]) -> Self {
        let source = format!("{shebang}\nlocal function require()\n{}end\n{body}", include_str!("lua/shared.lua"));
        let sha = redis::Script::new(&source).get_hash().to_owned();
        Self { name, source, sha, keys }
    }
}

/// The script in `lua/`, with its flags and the keys of each call.
macro_rules! script {
    ($name:literal, $shebang:expr, $keys:expr) => {
        script!($name in $name, $shebang, $keys)
    };
    ($name:literal in $file:literal, $shebang:expr, $keys:expr) => {{
        static SCRIPT: std::sync::LazyLock<super::Script> = std::sync::LazyLock::new(|| {
            let body = include_str!(concat!("lua/", $file, ".lua"));
            super::Script::new(concat!("cartback:", $name), $shebang, body, &$keys)
        });
        &*SCRIPT
    }};
}
use script;

/// One cart's or one shard's part in a batch.
struct Call<'a, Arguments> {
    shard: Shard,
    user: Option<&'a UserId>,
    arguments: Arguments,
}

impl<'a, Arguments> Call<'a, Arguments> {
    fn on_cart(user: &'a UserId, arguments: Arguments) -> Self {
        Self { shard: Shard::of(user), user: Some(user), arguments }
    }

    fn on_shard(shard: Shard, arguments: Arguments) -> Self {
        Self { shard, user: None, arguments }
    }
}

/// For a script that needs no settings, or no arguments.
#[derive(Serialize)]
struct Nothing {}

type Replies<Reply> = Vec<Result<Reply, Unavailable>>;

pub struct Scripts {
    pub(super) servers: Servers,
    pub(super) keys: KeyNames,
    /// Names this thread to the others, when it holds a claim or it is its turn at a cart.
    holder: String,
}

impl Scripts {
    pub(super) fn new(servers: Servers, keys: KeyNames) -> Self {
        Self { servers, keys, holder: new_token() }
    }

    /// Answers every call, in order.
    async fn run<Arguments: Serialize + Sync, Reply: DeserializeOwned>(
        &self,
        script: &Script,
        settings: impl Serialize,
        calls: &[Call<'_, Arguments>],
    ) -> Replies<Reply> {
        let settings = rmp_serde::to_vec_named(&settings).expect("plain data");
        let mut calls: Vec<_> = calls.iter().collect();
        if self.servers.primaries.url.topology != Topology::Cluster {
            return self.run_on_one_primary(script, &settings, &calls).await;
        }

        // A Cluster runs a script on one slot only.
        let mut places: Vec<_> = (0..calls.len()).collect();
        places.sort_by_key(|&place| calls[place].shard);
        calls.sort_by_key(|call| call.shard);
        let slots = calls.chunk_by(|a, b| a.shard == b.shard);
        let runs: Vec<_> = slots.map(|calls| self.run_on_one_primary(script, &settings, calls)).collect();
        let mut replies: Vec<_> = join_all(runs).await.into_iter().flatten().zip(places).collect();
        replies.sort_by_key(|&(_, place)| place);
        replies.into_iter().map(|(reply, _)| reply).collect()
    }

    async fn run_on_one_primary<Arguments: Serialize + Sync, Reply: DeserializeOwned>(
        &self,
        script: &Script,
        settings: &[u8],
        calls: &[&Call<'_, Arguments>],
    ) -> Replies<Reply> {
        let routes = self.servers.primaries.routes();
        let mut replies = Vec::with_capacity(calls.len());
        while let Some(first) = calls.get(replies.len()) {
            let (command, count) = self.command(script, settings, &calls[replies.len()..]);
            let packed = self.invoke(routes.primary_of(first.shard), script, &command).await;
            if let Err(error) = packed.and_then(|packed| unpack(&packed, count, &mut replies)) {
                replies.resize_with(calls.len(), || Err(error.clone()));
            }
        }
        replies
    }

    /// The invocation for as many of the calls as fit, and how many those are.
    fn command(&self, script: &Script, settings: &[u8], calls: &[&Call<'_, impl Serialize>]) -> (Cmd, usize) {
        let mut argument = Vec::with_capacity(settings.len() + 192 * calls.len());
        argument.extend(settings);
        let mut count = 0;
        while count < calls.len() && count * script.keys.len() < KEYS_PER_INVOCATION && argument.len() < ARGUMENT_BYTES
        {
            rmp_serde::encode::write_named(&mut argument, &calls[count].arguments).expect("plain data");
            count += 1;
        }

        let key_count = count * script.keys.len();
        let mut command = Cmd::with_capacity(key_count + 5, 64 + 48 * key_count + argument.len());
        command.arg("EVALSHA").arg(&script.sha).arg(key_count);
        let mut name = String::new();
        for call in &calls[..count] {
            for &key in script.keys {
                self.keys.name(key, call.shard, call.user, &mut name);
                command.arg(&name);
            }
        }
        command.arg(argument).arg(script.name);
        (command, count)
    }

    /// A script is sent again only after MOVED or NOSCRIPT, the two errors which prove that it did not run.
    async fn invoke(&self, primary: &Address, script: &Script, command: &Cmd) -> Result<Vec<u8>, Unavailable> {
        let mut reply = self.invoke_on(primary, script, command).await;
        if let Some(moved_to) = reply.as_ref().err().and_then(|error| moved_to(error, primary)) {
            reply = self.invoke_on(&moved_to, script, command).await;
        }
        reply.map_err(|error| {
            let code = error.code().unwrap_or_default();
            REDIS.record(format_args!("{primary}: {code} {error}"))
        })
    }

    async fn invoke_on(&self, node: &Address, script: &Script, command: &Cmd) -> RedisResult<Vec<u8>> {
        let link = &self.servers.link;
        match link.query(node, command).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                link.query::<()>(node, redis::cmd("SCRIPT").arg("LOAD").arg(&script.source)).await?;
                link.query(node, command).await
            }
            reply => reply,
        }
    }
}

fn moved_to(error: &RedisError, from: &Address) -> Option<Address> {
    let (node, _) = error.redirect_node().filter(|_| error.kind() == ErrorKind::Server(ServerErrorKind::Moved))?;
    let (host, port) = node.rsplit_once(':')?;
    Some(Address { host: if host.is_empty() { &from.host } else { host }.to_owned(), port: port.parse().ok()? })
}

/// Reads what `shared.each_call` made of `count` calls.
fn unpack<Reply: DeserializeOwned>(
    packed: &[u8],
    count: usize,
    replies: &mut Replies<Reply>,
) -> Result<(), Unavailable> {
    let unexpected = || REDIS.record("a script's reply is not in the expected form");
    let unpacked: (Vec<Reply>, Vec<(usize, String)>) = rmp_serde::from_slice(packed).map_err(|_| unexpected())?;
    let mut successes = unpacked.0.into_iter();
    let failures: HashMap<_, _> = unpacked.1.into_iter().collect();
    for call in 0..count {
        replies.push(match failures.get(&call) {
            // Someone has put another kind of value in one cart's place. Redis itself is fine.
            Some(error) if error.contains("WRONGTYPE") => Err(Unavailable::Damaged),
            Some(error) => Err(REDIS.record(error)),
            None => Ok(successes.next().ok_or_else(unexpected)?),
        });
    }
    Ok(())
}
