//! Runs a Lua script on a batch of calls, with as few invocations as the topology allows.

use std::sync::{Arc, LazyLock};

use deadpool_redis::redis::{self, Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};
use futures_util::future::join_all;

use super::Epoch;
use super::call::{Answer, Call, Clock, Reply};
use super::keys::{Key, Keys};
use super::link::Link;
use super::primaries::Primaries;
use super::url::{Address, Topology};
use crate::batcher::take_until_full;
use crate::outage::Unavailable;

/// An invocation takes no more calls once their arguments are this large.
const ARGUMENT_BYTES: usize = 1 << 20;

pub struct Script {
    source: &'static str,
    sha: String,
    keys: &'static [Key],
}

/// Redis has no `require`, so each script is given one, which knows `shared.lua`.
macro_rules! script {
    ($name:ident, $file:literal, $flags:literal, [$($key:ident),+]) => {
        pub static $name: LazyLock<Script> = LazyLock::new(|| {
            let source = concat!(
                "#!lua", $flags, "\nlocal function require()\n", include_str!("lua/shared.lua"), "end\n",
                include_str!(concat!("lua/", $file, ".lua")),
            );
            Script { source, sha: redis::Script::new(source).get_hash().to_owned(), keys: &[$(Key::$key),+] }
        });
    };
}

// A full Redis refuses the scripts that take in more, and must still run those that drain it.
// None is flagged `no-writes`, so a demoted primary refuses them all.
script!(WRITE, "write", "", [Cart, Dirty, Turn]);
script!(LEASE, "lease", "", [Cart, Dirty]);
script!(INSTALL, "install", "", [Cart, Dirty]);
script!(READ, "read", " flags=allow-oom", [Cart]);
script!(VERSION, "version", " flags=allow-oom", [Cart]);
script!(CLAIM, "claim", " flags=allow-oom", [Dirty, Claims, Failures]);
script!(LIST_DIRTY, "list_dirty", " flags=allow-oom", [Dirty]);
script!(CLEAN, "clean", " flags=allow-oom", [Cart, Dirty, Claims, Failures]);
script!(POSTPONE, "postpone", " flags=allow-oom", [Dirty, Claims, Failures]);
script!(BACKLOG, "backlog", " flags=allow-oom", [Dirty, Failures]);
script!(EVICT, "evict", " flags=allow-oom", [Cart, Dirty]);
script!(LAYOUT, "layout", " flags=allow-oom", [Layout]);

pub struct Runner {
    pub primaries: Arc<Primaries>,
    pub keys: Keys,
    pub link: Link,
}

impl Runner {
    pub fn new(primaries: Arc<Primaries>, keys: Keys) -> Self {
        Self { link: Link::new(primaries.url.clone()), primaries, keys }
    }

    /// A connection belongs to the runtime that first uses it.
    pub fn with_own_link(&self) -> Self {
        Self::new(self.primaries.clone(), self.keys.clone())
    }

    /// Answers every call, in order.
    pub async fn run(&self, script: &Script, settings: &str, calls: &[Call]) -> Vec<Answer> {
        let mut answers = vec![None; calls.len()];
        while answers.iter().any(Option::is_none) {
            self.run_some(script, settings, calls, &mut answers).await;
        }
        answers.into_iter().flatten().collect()
    }

    /// Answers as many of the unanswered calls as fit in one round trip, and at least one.
    pub async fn run_some(&self, script: &Script, settings: &str, calls: &[Call], answers: &mut [Option<Answer>]) {
        let routes = self.primaries.routes();
        let mut waiting: Vec<_> = (0..calls.len()).filter(|&call| answers[call].is_none()).collect();
        // A Cluster runs a script on one slot only.
        let clustered = self.primaries.url.topology == Topology::Cluster;
        let group_of = |&call: &usize| if clustered { calls[call].shard.index() } else { 0 };
        waiting.sort_by_key(group_of);

        let invocations = waiting.chunk_by(|a, b| group_of(a) == group_of(b)).map(|group| {
            let batch =
                take_until_full(group.iter().map(|&call| &calls[call]), ARGUMENT_BYTES, |call| call.arguments.bytes());
            let command = self.command(script, settings, &batch);
            let primary = &routes[batch[0].shard.index()];
            async move { (group, self.invoke(primary, script, &command).await) }
        });
        for (group, replies) in join_all(invocations.collect::<Vec<_>>()).await {
            match replies {
                Ok(replies) => group.iter().zip(replies).for_each(|(&call, reply)| answers[call] = Some(Ok(reply))),
                Err(error) => group.iter().for_each(|&call| answers[call] = Some(Err(error.clone()))),
            }
        }
    }

    fn command(&self, script: &Script, settings: &str, batch: &[&Call]) -> Cmd {
        let key_count = batch.len() * script.keys.len();
        let mut command = Cmd::with_capacity(4 * key_count + 4, 128 + key_count * 128);
        command.arg("EVALSHA").arg(&script.sha).arg(key_count);
        let mut name = String::new();
        for call in batch {
            for &key in script.keys {
                self.keys.name(key, call.shard, call.user.as_ref(), &mut name);
                command.arg(&name);
            }
        }
        command.arg(settings);
        for argument in batch.iter().flat_map(|call| call.arguments.iter()) {
            command.arg(argument);
        }
        command
    }

    async fn invoke(&self, primary: &Address, script: &Script, command: &Cmd) -> Result<Vec<Reply>, Unavailable> {
        let mut values = self.invoke_on(primary, script, command).await;
        // MOVED and NOSCRIPT are the two errors that prove the script did not run.
        if let Err(error) = &values
            && error.kind() == ErrorKind::Server(ServerErrorKind::Moved)
            && let Some((host, port)) = error.redirect_node().and_then(|(node, _)| node.rsplit_once(':'))
            && let Ok(port) = port.parse()
        {
            let host = if host.is_empty() { &primary.host } else { host }.to_owned();
            values = self.invoke_on(&Address { host, port }, script, command).await;
        }
        let values = values.map_err(|error| Unavailable::redis(format_args!("{primary}: {error}")))?;
        replies(values).ok_or_else(|| Unavailable::redis("a script's reply is not in the expected form"))
    }

    async fn invoke_on(&self, node: &Address, script: &Script, command: &Cmd) -> RedisResult<Value> {
        match self.link.query(node, command).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                self.link.query::<()>(node, redis::cmd("SCRIPT").arg("LOAD").arg(script.source)).await?;
                self.link.query(node, command).await
            }
            reply => reply,
        }
    }
}

fn replies(values: Value) -> Option<Vec<Reply>> {
    let text = |value| redis::from_redis_value::<String>(value).ok();
    let mut values = values.into_sequence().ok()?.into_iter();
    let epoch = Epoch::parse(&text(values.next()?)?)?;
    let clock = Clock::showing(redis::from_redis_value(values.next()?).ok()?);
    values.map(|value| Some(Reply { epoch, clock, text: text(value)? })).collect()
}
