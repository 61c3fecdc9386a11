//! The `cartback` binary, as a server or as a command.

use std::ops::Deref;
use std::process::Command;

use cartback::dev::{Process, free_port};
use tempfile::TempDir;

use super::{Api, KEY, scratch};

/// The binary, with no settings but these servers and the admin key. It stops without a drain.
/// `CARTBACK_TEST_BINARY` names another build to test, such as an earlier release.
pub fn cartback(redis_url: &str, mysql_url: &str) -> Command {
    let mut command =
        Command::new(std::env::var_os("CARTBACK_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_cartback").into()));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("CARTBACK_REDIS_URL", redis_url).env("CARTBACK_MYSQL_URL", mysql_url).env("CARTBACK_ADMIN_KEYS", KEY);
    command.env("CARTBACK_DRAIN", "0s");
    // However few the cores are, so that threads race each other.
    command.env("CARTBACK_THREADS", "2");
    command
}

pub struct Instance {
    pub process: Process,
    pub api: Api,
    _folder: TempDir,
}

impl Instance {
    /// Runs a command that serves HTTP on `CARTBACK_LISTEN`, and waits until it does.
    pub async fn start(mut command: Command) -> Self {
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let folder = scratch();
        command.env("CARTBACK_LISTEN", &address);
        let process = Process::spawn(command, &folder.path().join("log")).unwrap();
        let mut instance = Self { process, api: Api::new(&address), _folder: folder };
        instance.wait_until_ready().await;
        instance
    }

    /// `kill -9` if it runs, and start again on the same port.
    pub async fn restart(&mut self) {
        self.process.respawn().unwrap();
        self.wait_until_ready().await;
    }

    /// The most memory it has held, in MB.
    pub fn peak_memory(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    }

    async fn wait_until_ready(&mut self) {
        let ready = self.process.wait_until(|| async { self.api.send("GET /healthz").await.succeeded() }).await;
        ready.unwrap_or_else(|_| panic!("it did not start:\n{}", self.process.log()));
    }
}

impl Deref for Instance {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            eprintln!("--- the log of {}\n{}", self.api.address, log.lines().take(40).collect::<Vec<_>>().join("\n"));
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }
}

pub async fn run(command: Command) -> Output {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
