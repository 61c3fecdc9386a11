//! A child process that never outlives us, and logs to a file.

use std::ffi::OsString;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

pub struct Process {
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(mut command: Command, log: &Path) -> anyhow::Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        // In a group of its own, so that Ctrl-C reaches only us, and we can still flush.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        // The child is killed when the thread that started it ends, even by `kill -9`.
        // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
        #[cfg(target_os = "linux")]
        unsafe {
            command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
        }
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { command, child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn signal(&mut self, signal: Signal) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill(Pid::from_raw(self.id() as i32), signal);
        }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills it if it runs, and starts it again as before.
    pub fn respawn(&mut self) -> anyhow::Result<()> {
        self.kill();
        self.child = self.command.spawn()?;
        Ok(())
    }

    /// Asks it to stop, and kills it if it will not.
    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.exited()).await;
        self.kill();
    }

    pub async fn exited(&mut self) -> anyhow::Result<ExitStatus> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Polls until it is ready, and fails early if it exits.
    pub async fn wait_until<Ready: Future<Output = bool>>(&mut self, ready: impl Fn() -> Ready) -> anyhow::Result<()> {
        let started = Instant::now();
        while !tokio::time::timeout(Duration::from_secs(2), ready()).await.unwrap_or(false) {
            if self.child.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT {
                return Err(self.failure());
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    pub(super) fn failure(&self) -> anyhow::Error {
        let log = self.log();
        let last_words = log.lines().find(|line| line.contains("[ERROR]")).or(log.lines().last()).unwrap_or_default();
        anyhow::anyhow!(
            "{} did not start ({last_words}): see {}",
            self.command.get_program().display(),
            self.log.display()
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The first of `names` on PATH, or in the sbin folders that an ordinary user's PATH lacks.
pub(super) fn find_program(names: &[&str]) -> anyhow::Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/usr/local/sbin".into()]);
    let find_in =
        |folder: PathBuf| names.iter().find_map(|name| which::which_in(name, Some(OsString::from(&folder)), ".").ok());
    match folders.into_iter().find_map(find_in) {
        Some(program) => Ok(program),
        None => bail!("{} is not on PATH: install it, or use scripts/run, which does", names.join(" or ")),
    }
}

/// A command line for a client that is installed beside `server`.
pub(super) fn client_beside(server: &Path, client: &str) -> String {
    let beside = server.with_file_name(client);
    if beside.exists() { format!("'{}'", beside.display().to_string().replace('\'', r"'\''")) } else { client.into() }
}

/// A free port below the range that outgoing connections use, so it stays free over a restart.
pub fn free_port() -> anyhow::Result<u16> {
    const PORTS: std::ops::Range<u16> = 12_000..32_000;
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random_range(0..PORTS.len() as u16)));
    let candidates = PORTS.map(|_| PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len() as u16);
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    candidates.into_iter().find(is_free).context("no port is free")
}
