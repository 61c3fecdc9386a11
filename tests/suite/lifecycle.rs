//! A running instance: its keys rotate, it outlasts a pause, and it drains before it stops.

use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::{Api, Shop, eventually, scratch};

const OLD_KEY: &str = "the-old-storefront-key";
const NEW_KEY: &str = "the-new-storefront-key";

async fn status_with(api: &Api, key: &str) -> u16 {
    api.with("authorization", format!("Bearer {key}")).cart("ada").await.status
}

#[tokio::test]
async fn a_key_file_is_read_again_when_it_changes() {
    let folder = scratch();
    let file = folder.path().join("keys");
    std::fs::write(&file, OLD_KEY).unwrap();
    let shop = Shop::open(&[]).await;
    let api = shop.another_instance(&["--storefront-keys-file", file.to_str().unwrap()]).await;
    assert_eq!(status_with(&api, NEW_KEY).await, 401);

    // As Kubernetes swaps a secret.
    std::fs::write(folder.path().join("next"), format!("{OLD_KEY}\n{NEW_KEY}\n")).unwrap();
    std::fs::rename(folder.path().join("next"), &file).unwrap();
    eventually("the new key works", async || status_with(&api, NEW_KEY).await == 200).await;
    assert_eq!(status_with(&api, OLD_KEY).await, 200);

    std::fs::write(&file, "hunter2").unwrap();
    eventually("the bad file is logged", async || api.process.log().contains("shorter than 16")).await;
    assert_eq!(status_with(&api, OLD_KEY).await, 200);

    std::fs::write(&file, NEW_KEY).unwrap();
    eventually("the old key is refused", async || status_with(&api, OLD_KEY).await == 401).await;
    assert_eq!(status_with(&api, NEW_KEY).await, 200);
    assert!(!api.process.log().contains("hunter2"));
}

#[tokio::test]
async fn a_new_connections_first_request_is_served_after_the_instance_was_paused() {
    let mut shop = Shop::open(&["--threads=1"]).await;
    let mut socket = BufReader::new(TcpStream::connect(&shop.instance.address).await.unwrap());
    // By this reply, the instance has taken the connection too.
    shop.cart("ada").await.ok();

    shop.instance.process.signal(Signal::SIGSTOP);
    // Longer than actix waits for a first request by default.
    tokio::time::sleep(Duration::from_secs(6)).await;
    socket.write_all(b"GET /healthz HTTP/1.1\r\nHost: shop\r\n\r\n").await.unwrap();
    shop.instance.process.signal(Signal::SIGCONT);

    let mut status_line = String::new();
    socket.read_line(&mut status_line).await.unwrap();
    assert_eq!(status_line, "HTTP/1.1 200 OK\r\n");
}

#[tokio::test]
async fn after_sigterm_it_fails_readiness_and_serves_until_the_drain_ends() {
    let shop = Shop::open(&[]).await;
    let mut instance = shop.another_instance(&["--drain=1h"]).await;
    assert_eq!(instance.send("GET /readyz").await.ok().header("connection"), "");

    instance.process.signal(Signal::SIGTERM);
    eventually("it is not ready", async || instance.send("GET /readyz").await.status == 503).await;

    assert_eq!(instance.send("GET /readyz").await.body["draining"], true);
    instance.send("GET /healthz").await.ok();
    for quantity in 1..=3 {
        assert_eq!(instance.set("ada", "teapot", quantity).await.ok().header("connection"), "close");
    }
    instance.process.signal(Signal::SIGTERM);
    assert!(instance.process.exited().await.unwrap().success(), "a second signal ends the drain");
    assert_eq!(shop.db.lines("ada").await, "teapot=3");
}

#[tokio::test]
async fn the_drain_ends_by_itself_and_sigint_skips_it() {
    let shop = Shop::open(&[]).await;
    for (flag, signal, drains) in [("--drain=200ms", Signal::SIGTERM, true), ("--drain=1h", Signal::SIGINT, false)] {
        let mut instance = shop.another_instance(&[flag]).await;
        instance.process.signal(signal);
        assert!(instance.process.exited().await.unwrap().success());
        assert_eq!(instance.process.log().contains("draining"), drains);
    }
}
