//! MySQL clusters: one writer works, and several are refused.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cartback::dev::{MySqlServer, free_port};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Database, Redis, Shop, eventually, insist, scratch};

/// Starts a cluster of one node: Galera if the tests run on MariaDB, and otherwise Group Replication.
async fn start_cluster(folder: &Path) -> MySqlServer {
    let installed = Database::new().await;
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    if installed.value::<String>("SELECT VERSION()").await.contains("MariaDB") {
        let basedir: String = installed.value("SELECT @@basedir").await;
        let galera = [
            "--wsrep-on=ON",
            "--binlog-format=ROW",
            "--wsrep-cluster-address=gcomm://",
            &format!("--wsrep-provider={basedir}/lib/galera/libgalera_smm.so"),
            &format!("--wsrep-node-address={address}"),
            &format!("--wsrep-provider-options=gmcast.listen_addr=tcp://{address};gcache.size=8M"),
        ];
        return MySqlServer::start(folder, &galera).await.unwrap();
    }
    let group_replication = [
        "--plugin-load=group_replication.so",
        "--gtid-mode=ON",
        "--enforce-gtid-consistency=ON",
        "--report-host=127.0.0.1",
        "--group-replication-group-name=00000000-0000-0000-0000-000000000001",
        "--group-replication-bootstrap-group=ON",
        "--group-replication-start-on-boot=OFF",
        // With this stack the group talks on the server's own port, and so on loopback only.
        "--group-replication-communication-stack=MYSQL",
    ];
    let server = MySqlServer::start(folder, &group_replication).await.unwrap();
    let db = Database::on(&server).await;
    db.run(&format!("SET GLOBAL group_replication_local_address = '127.0.0.1:{}'", server.port)).await;
    db.run("START GROUP_REPLICATION USER = 'root'").await;
    eventually("the node is the primary", async || !db.value::<bool>("SELECT @@read_only").await).await;
    server
}

#[tokio::test]
async fn a_cluster_with_one_writer_serves_stores_and_recovers() {
    let folder = scratch();
    let cluster = start_cluster(folder.path()).await;
    let shop = Shop::on_servers(Redis::standalone("").await, Database::on(&cluster).await, &[]).await;

    shop.set("ada", "teapot", 2).await.ok();
    shop.redis.wipe().await;

    assert_eq!(insist(async || shop.cart("ada").await).await.lines(), "teapot=2");
    assert_eq!(shop.check_out("ada").await.status, 201);
    assert_eq!(shop.db.lines("ada").await, "teapot=2");
    shop.erase("ada").await.ok();
    shop.assert_erased("ada").await;
    assert_eq!(shop.status().await["faults"], serde_json::json!([]));
}

/// Sends connections to the first server, or while `spreads` is set to both in turn. Returns its port.
async fn balancer(servers: [u16; 2], spreads: Arc<AtomicBool>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        for next in servers.into_iter().cycle() {
            let (mut client, _) = listener.accept().await.unwrap();
            let chosen = if spreads.load(Ordering::Relaxed) { next } else { servers[0] };
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", chosen)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    port
}

#[tokio::test]
async fn an_address_that_leads_to_several_writers_is_named_and_refused_at_start() {
    let (_server, first) = Database::alone().await;
    let second = first.namesake().await;
    let spreads = Arc::new(AtomicBool::new(false));
    let port = balancer([first.port, second.port], spreads.clone()).await;
    let balanced = Database { url: first.url_through(port), ..first.clone() };
    let shop = Shop::on_servers(Redis::standalone("").await, balanced, &[]).await;
    let gauge = async || shop.metric(r#"fault{name="mysql_several_writers"}"#).await;

    spreads.store(true, Ordering::Relaxed);

    assert!(shop.refusal_to_serve(&[]).await.contains("several servers that take writes"));
    // What the first server of a real cluster would see, once an instance had reached the second.
    eventually("it is named", async || {
        first.run("UPDATE cartback_fence SET server = 'the second'").await;
        gauge().await == 1.0
    })
    .await;

    spreads.store(false, Ordering::Relaxed);
    eventually("the fault has ended", async || gauge().await == 0.0).await;
    insist(async || shop.set("ada", "teapot", 1).await).await.ok();
}
