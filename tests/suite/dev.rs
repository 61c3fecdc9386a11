//! `cartback dev`.

use nix::sys::signal::Signal;
use tokio::net::TcpStream;

use crate::support::{Instance, cartback, eventually, insist, query, run, scratch};

fn port_after(prefix: &str, log: &str) -> u16 {
    log.rsplit_once(prefix).unwrap().1.split([' ', '/']).next().unwrap().parse().unwrap()
}

async fn servers_run(log: &str) -> [bool; 2] {
    let listens = async |prefix| TcpStream::connect(("127.0.0.1", port_after(prefix, log))).await.is_ok();
    [listens("redis://127.0.0.1:").await, listens("root@127.0.0.1:").await]
}

#[tokio::test]
async fn dev_keeps_its_data_and_leaves_no_server_behind() {
    let folder = scratch();
    let table_of_another_server = folder.path().join("#sql-1.MAI");
    std::fs::write(&table_of_another_server, "").unwrap();
    let dev = |flags: &[&str]| {
        let mut command = cartback("", "");
        command.env("TMPDIR", folder.path());
        command.arg("dev").arg("--data-dir").arg(folder.path().join("a folder")).args(flags);
        command
    };
    let mut instance = Instance::start(dev(&[])).await;
    assert!(table_of_another_server.exists());
    let api = instance.with("authorization", "Bearer dev");
    api.set("ada", "teapot", 2).await.ok();
    assert_eq!(api.status().await["ack"], "journal");
    assert_eq!(servers_run(&instance.process.log()).await, [true, true]);
    query::<()>(port_after("redis://127.0.0.1:", &instance.process.log()), "FLUSHALL").await.unwrap();
    assert_eq!(insist(async || api.cart("ada").await).await.lines(), "teapot=2");
    assert_eq!(api.send("GET /v1/carts/ada/history").await.body["events"][0]["changes"][0]["to"], 2);
    assert!(run(dev(&["--listen=127.0.0.1:0"])).await.stderr.contains("another `cartback dev`"));
    assert!(run(dev(&["--listen=0.0.0.0:0"])).await.stderr.contains("loopback only"));

    instance.process.signal(Signal::SIGINT);
    assert!(instance.process.exited().await.unwrap().success());
    assert_eq!(servers_run(&instance.process.log()).await, [false, false]);

    instance.restart().await;
    assert_eq!(api.add("ada", "teapot", 1).await.lines(), "teapot=3");
    instance.process.kill();
    eventually("kill -9 has taken the servers along", async || {
        servers_run(&instance.process.log()).await == [false, false]
    })
    .await;

    instance.restart().await;
    assert_eq!(api.cart("ada").await.lines(), "teapot=3");
}
