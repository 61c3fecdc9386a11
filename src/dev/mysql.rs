//! A private MySQL or MariaDB, whose `root` has no password.

use std::path::{Path, PathBuf};
use std::process::Command;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};

use super::process::{Process, client_beside, find_program, free_port};

pub struct MySqlServer {
    pub process: Process,
    pub port: u16,
    program: PathBuf,
}

impl MySqlServer {
    /// `options` are added to the server's command line.
    pub async fn start(folder: &Path, options: &[&str]) -> anyhow::Result<Self> {
        let program = find_program(&["mariadbd", "mysqld"])?;
        let port = free_port()?;
        std::fs::create_dir_all(folder)?;
        let folder = folder.canonicalize()?;
        let data = folder.join("data");
        if !data.exists() {
            initialize(&program, &folder, &data).await?;
        }
        // After a crash it names a process id that may be someone else's by now.
        let _ = std::fs::remove_file(data.join("mysql.sock.lock"));
        let mut command = command_in(&folder, &program, &data);
        // Relative to the data folder, because a socket's path has room for only about 100 bytes.
        command.args([
            "--bind-address=127.0.0.1",
            "--socket=mysql.sock",
            "--loose-mysqlx=OFF",
            "--loose-secure-file-priv=.",
        ]);
        command.arg(format!("--port={port}")).args(options);
        let mut server = Self { process: Process::spawn(command, &folder.join("server.log"))?, port, program };
        server.wait_until_ready().await?;
        Ok(server)
    }

    /// `kill -9`, and start again on the same port.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.process.respawn()?;
        self.wait_until_ready().await
    }

    /// Returns its URL.
    pub async fn create_database(&self, name: &str) -> anyhow::Result<String> {
        let mut root = connect_as_root(self.port).await?;
        root.query_drop(format!("CREATE DATABASE IF NOT EXISTS `{name}`")).await?;
        root.disconnect().await?;
        Ok(format!("mysql://root@127.0.0.1:{}/{name}", self.port))
    }

    pub fn client_command(&self) -> String {
        let client = client_beside(&self.program, if is_mariadb(&self.program) { "mariadb" } else { "mysql" });
        format!("{client} --no-defaults --default-character-set=utf8mb4 -h 127.0.0.1 -P {} -u root", self.port)
    }

    async fn wait_until_ready(&mut self) -> anyhow::Result<()> {
        let port = self.port;
        self.process.wait_until(|| async move { connect_as_root(port).await.is_ok() }).await
    }
}

async fn connect_as_root(port: u16) -> mysql_async::Result<Conn> {
    Conn::new(OptsBuilder::default().ip_or_hostname("127.0.0.1").tcp_port(port).user(Some("root")).prefer_socket(false))
        .await
}

/// Works in another folder and then renames it, so that an interrupted first start leaves no half.
async fn initialize(server: &Path, folder: &Path, data: &Path) -> anyhow::Result<()> {
    let unfinished = folder.join("data.new");
    if unfinished.exists() {
        std::fs::remove_dir_all(&unfinished)?;
    }
    let (program, options) = match is_mariadb(server) {
        true => (
            find_program(&["mariadb-install-db"])?,
            &["--auth-root-authentication-method=normal", "--skip-test-db"][..],
        ),
        false => (server.to_owned(), &["--initialize-insecure"][..]),
    };
    // MariaDB's script trips over a space in the path.
    let target = if is_mariadb(server) { Path::new("./data.new") } else { &unfinished };
    let mut command = command_in(folder, &program, target);
    command.args(options);
    let mut process = Process::spawn(command, &folder.join("setup.log"))?;
    if !process.exited().await?.success() {
        return Err(process.failure());
    }
    Ok(std::fs::rename(unfinished, data)?)
}

fn command_in(folder: &Path, program: &Path, data: &Path) -> Command {
    let mut command = Command::new(program);
    // A server that starts deletes all temporary tables in its temporary folder, even those of another server.
    command.current_dir(folder).env("TMPDIR", ".");
    command.arg("--no-defaults").arg(format!("--datadir={}", data.display()));
    command.args(nix::unistd::geteuid().is_root().then_some("--user=root"));
    command
}

fn is_mariadb(server: &Path) -> bool {
    server.ends_with("mariadbd")
}
