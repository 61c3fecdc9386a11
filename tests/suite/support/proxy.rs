//! A TCP proxy that stalls or cuts a step, so that production code needs no switches.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::eventually;
use super::prepared::PreparedStatements;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Pass,
    Refuse,
    Hang,
}

/// Holds one request, or its reply.
pub struct Trap {
    on_reply: bool,
    sprung: Sprung,
}

impl Trap {
    pub fn new(on_reply: bool) -> (Self, Held) {
        let (reach, reached) = oneshot::channel();
        let (release, released) = oneshot::channel();
        (Self { on_reply, sprung: (reach, released) }, Held { reached, release })
    }
}

/// Is shown each request, and may answer with a trap for it.
type Watcher = Box<dyn FnMut(&str) -> Option<Trap> + Send>;

type Sprung = (oneshot::Sender<()>, oneshot::Receiver<()>);

/// A message that is held back. Dropping this without `release` cuts its connection.
pub struct Held {
    reached: oneshot::Receiver<()>,
    release: oneshot::Sender<()>,
}

impl Held {
    pub async fn reached(&mut self) {
        let reached = tokio::time::timeout(Duration::from_secs(30), &mut self.reached).await;
        reached.expect("the step to hold never came").unwrap();
    }

    /// Its sender may have given up by now.
    pub fn release(self) {
        let _ = self.release.send(());
    }
}

struct State {
    server_port: AtomicU16,
    mode: watch::Sender<Mode>,
    delay: Mutex<Duration>,
    watcher: Mutex<Watcher>,
    sent: Mutex<Option<String>>,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<State>,
    task: AbortHandle,
}

impl Proxy {
    pub async fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::new(State {
            server_port: server_port.into(),
            mode: watch::Sender::new(Mode::Pass),
            delay: Duration::ZERO.into(),
            watcher: Mutex::new(Box::new(|_| None)),
            sent: None.into(),
        });
        let port = listener.local_addr().unwrap().port();
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, shared.clone()));
            }
        });
        Self { port, state, task: task.abort_handle() }
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.state.mode.send_replace(Mode::Refuse);
    }

    /// Silences every connection for good, and each new one until `restore`.
    pub fn hang(&self) {
        self.state.mode.send_replace(Mode::Hang);
    }

    pub fn restore(&self) {
        self.state.mode.send_replace(Mode::Pass);
    }

    /// Makes every request late by this much.
    pub fn delay(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }

    /// Sends new connections to another server, as a managed host's address does after a failover.
    pub fn point_at(&self, server_port: u16) {
        self.state.server_port.store(server_port, Ordering::Relaxed);
    }

    /// Holds the next request that contains `text`.
    pub fn hold_request(&self, text: &str) -> Held {
        self.trap(text, false)
    }

    /// Lets the next request that contains `text` through, and holds its reply.
    pub fn hold_reply(&self, text: &str) -> Held {
        self.trap(text, true)
    }

    fn trap(&self, text: &str, on_reply: bool) -> Held {
        let (trap, held) = Trap::new(on_reply);
        let mut trap = Some(trap);
        let text = text.to_owned();
        self.watch(move |request| trap.take_if(|_| request.contains(&text)));
        held
    }

    /// Lets `watcher` choose which requests to hold, in place of any earlier choice.
    pub fn watch(&self, watcher: impl FnMut(&str) -> Option<Trap> + Send + 'static) {
        *self.state.watcher.lock().unwrap() = Box::new(watcher);
    }

    /// What clients have sent since the last call.
    pub fn take_sent(&self) -> String {
        self.state.sent.lock().unwrap().replace(String::new()).unwrap_or_default()
    }

    /// Waits until clients have sent `text` so many more times. Returns all that they sent meanwhile.
    pub async fn wait_for(&self, text: &str, times: usize) -> String {
        self.take_sent();
        let mut sent = String::new();
        eventually(&format!("`{text}` has been sent"), async || {
            sent += &self.take_sent();
            sent.matches(text).count() >= times
        })
        .await;
        sent
    }

    pub fn redis_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

static NO_DELAY: Mutex<Duration> = Mutex::new(Duration::ZERO);

async fn relay(client: TcpStream, state: Arc<State>) -> Option<()> {
    let server = TcpStream::connect(("127.0.0.1", state.server_port.load(Ordering::Relaxed))).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.into_split(), server.into_split());
    let reply_trap = Mutex::new(None);
    let prepared = Mutex::new(PreparedStatements::default());
    let on_reply = |bytes: &[u8]| {
        prepared.lock().unwrap().note_reply(bytes);
        reply_trap.lock().unwrap().take()
    };
    let on_request = |bytes: &[u8]| {
        let request = prepared.lock().unwrap().spell_out(bytes);
        state.sent.lock().unwrap().iter_mut().for_each(|sent| sent.push_str(&request));
        let trap = state.watcher.lock().unwrap()(&request)?;
        if trap.on_reply { reply_trap.lock().unwrap().replace(trap.sprung) } else { Some(trap.sprung) }
    };
    let mut mode = state.mode.subscribe();
    let stopped_by = tokio::select! {
        biased;
        mode = mode.wait_for(|&mode| mode != Mode::Pass) => *mode.ok()?,
        ended = pump(&mut from_client, &mut to_server, &state.delay, on_request) => return ended,
        ended = pump(&mut from_server, &mut to_client, &NO_DELAY, on_reply) => return ended,
    };
    if stopped_by == Mode::Hang {
        std::future::pending::<()>().await;
    }
    None
}

async fn pump(
    from: &mut OwnedReadHalf,
    to: &mut OwnedWriteHalf,
    delay: &Mutex<Duration>,
    inspect: impl Fn(&[u8]) -> Option<Sprung>,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|&length| length > 0)?;
        if let Some((reach, released)) = inspect(&buffer[..length]) {
            let _ = reach.send(());
            released.await.ok()?;
        }
        let delay = *delay.lock().unwrap();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
