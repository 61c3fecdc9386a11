//! HAProxy in front of two instances, as deploy/haproxy.cfg sets it up.

use std::path::Path;
use std::process::Command;

use cartback::dev::{Process, free_port};
use tempfile::TempDir;

use crate::support::{Api, Instance, scratch};

const CONFIG: &str = include_str!("../../deploy/haproxy.cfg");

#[derive(Clone, Copy)]
pub enum Routing {
    InTurn,
    ByUser,
}

pub struct Balancer {
    pub process: Process,
    pub address: String,
    _folder: TempDir,
}

impl Balancer {
    pub async fn start(haproxy: &Path, routing: Routing, instances: &[Instance]) -> Self {
        let [first, second] = instances else { panic!("deploy/haproxy.cfg is for two instances") };
        let folder = scratch();
        let config = folder.path().join("haproxy.cfg");
        std::fs::write(&config, config_for(routing)).unwrap();
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let mut command = Command::new(haproxy);
        command.arg("-f").arg(config);
        command.env("LISTEN", &address).env("FIRST", &first.address).env("SECOND", &second.address);
        let mut process = Process::spawn(command, &folder.path().join("log")).unwrap();
        let api = Api::new(&address);
        process.wait_until(|| async { api.send("GET /readyz").await.succeeded() }).await.unwrap();
        Self { process, address, _folder: folder }
    }
}

/// The file's `balance` line routes by user, and may be commented out.
fn config_for(routing: Routing) -> String {
    let by_user = CONFIG.replace("# balance uri", "balance uri");
    assert!(by_user.contains("balance uri"), "deploy/haproxy.cfg no longer says how to route by user");
    match routing {
        Routing::ByUser => by_user,
        Routing::InTurn => by_user.replace("balance uri", "# balance uri"),
    }
}
