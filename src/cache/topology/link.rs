//! Held connections, one to each Redis node.
//!
//! Checking a connection out of a pool costs a round trip, so a busy link keeps its own and
//! shares it between requests. Nothing here sends a command twice: a change whose reply was
//! lost is reported as unknown, and only its caller's idempotency key can make a retry safe.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use deadpool_redis::redis::aio::MultiplexedConnection;
use deadpool_redis::redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult, ServerErrorKind, cmd,
};
use deadpool_redis::{Connection, Manager, Pool, PoolError, Runtime};
use futures_util::FutureExt;

use super::url::{Address, RedisUrl};

/// The longest wait for a connection, and for a reply.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Redis cannot have restarted under a connection that was used this recently.
const BUSY: Duration = Duration::from_millis(5);
/// After this long unused, a connection goes back through its pool, which checks it.
const IDLE: Duration = Duration::from_secs(1);

struct Node {
    pool: Pool,
    held: tokio::sync::Mutex<Option<(Connection, Instant)>>,
    /// What `Link::reconnects` stood at when this was opened.
    reconnects: u64,
}

pub struct Link {
    url: Arc<RedisUrl>,
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
    /// Shared by all links. Raising it makes each of them connect anew.
    reconnects: Arc<AtomicU64>,
}

impl Link {
    pub fn new(url: Arc<RedisUrl>, reconnects: Arc<AtomicU64>) -> Self {
        Self { url, nodes: Mutex::default(), reconnects }
    }

    pub async fn query<T: FromRedisValue>(&self, address: &Address, command: &Cmd) -> RedisResult<T> {
        self.on_connection(address, |mut connection| async move { command.query_async(&mut connection).await }).await
    }

    /// Sends the commands together, on one connection.
    pub async fn pipeline<T: FromRedisValue>(&self, address: &Address, commands: &Pipeline) -> RedisResult<T> {
        self.on_connection(address, |mut connection| async move { commands.query_async(&mut connection).await }).await
    }

    async fn on_connection<T, Reply: Future<Output = RedisResult<T>>>(
        &self,
        address: &Address,
        send: impl FnOnce(MultiplexedConnection) -> Reply,
    ) -> RedisResult<T> {
        let node = self.node(address)?;
        let connection = tokio::time::timeout(TIMEOUT, node.connection()).await;
        let connection = connection.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
        let reply = send(connection).await;
        if reply.as_ref().is_err_and(needs_new_connection) {
            self.nodes.lock().unwrap().retain(|_, other| !Arc::ptr_eq(other, &node));
        }
        reply
    }

    fn node(&self, address: &Address) -> RedisResult<Arc<Node>> {
        let reconnects = self.reconnects.load(Ordering::Relaxed);
        let mut nodes = self.nodes.lock().unwrap();
        if let Some(node) = nodes.get(address).filter(|node| node.reconnects == reconnects) {
            return Ok(node.clone());
        }
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
        let pool = Pool::builder(Manager::new_with_config(self.url.connection_info(address)?, config)?)
            .max_size(1)
            .runtime(Runtime::Tokio1)
            .recycle_timeout(Some(TIMEOUT / 2))
            .build()
            .map_err(io::Error::other)?;
        let node = Arc::new(Node { pool, held: None.into(), reconnects });
        nodes.insert(address.clone(), node.clone());
        Ok(node)
    }
}

impl Node {
    async fn connection(&self) -> RedisResult<MultiplexedConnection> {
        let mut held = self.held.lock().await;
        let kept = held
            .take()
            .filter(|(connection, used)| used.elapsed() < BUSY || (used.elapsed() < IDLE && !is_closed(connection)));
        let connection = match kept {
            Some((connection, _)) => connection,
            None => self.pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => error,
                other => RedisError::from(io::Error::other(other.to_string())),
            })?,
        };
        let shared = MultiplexedConnection::clone(&connection);
        *held = Some((connection, Instant::now()));
        Ok(shared)
    }
}

/// The address of a primary that was demoted may lead to the new one by now.
fn needs_new_connection(error: &RedisError) -> bool {
    let demoted = matches!(error.kind(), ErrorKind::Server(ServerErrorKind::ReadOnly | ServerErrorKind::MasterDown));
    demoted || error.is_io_error() || error.is_unrecoverable_error()
}

/// A connection whose server has hung up fails at once, so this need not wait for the PONG.
fn is_closed(connection: &MultiplexedConnection) -> bool {
    connection.clone().send_packed_command(&cmd("PING")).now_or_never().is_some_and(|reply| reply.is_err())
}
