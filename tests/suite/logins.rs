//! Passwords in files, which change while cartback runs.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::server_faults::close_connections;
use crate::support::{Database, Instance, Redis, cartback, eventually, insist, scratch};

const ADOPTED: &str = "new connections use the new login";
const NOT_ADOPTED: &str = "the login stays as it was";

/// An instance that reads one of its URLs from a file.
struct Setup {
    instance: Instance,
    file: PathBuf,
    _folder: TempDir,
}

impl Setup {
    async fn start(redis_url: &str, mysql_url: &str, variable: &str) -> Self {
        let folder = scratch();
        let file = folder.path().join("url");
        std::fs::write(&file, if variable == "CARTBACK_REDIS_URL" { redis_url } else { mysql_url }).unwrap();
        let mut serve = cartback(redis_url, mysql_url);
        serve.arg("serve").env_remove(variable).env(format!("{variable}_FILE"), &file);
        let instance = Instance::start(serve).await;
        instance.set("ada", "teapot", 1).await.ok();
        Self { instance, file, _folder: folder }
    }

    fn edit_file(&self, from: &str, to: &str) {
        let url = std::fs::read_to_string(&self.file).unwrap();
        std::fs::write(&self.file, url.replace(from, to)).unwrap();
    }

    async fn wait_for_log(&self, text: &str) {
        eventually(text, async || self.instance.process.log().contains(text)).await;
        assert!(!self.instance.process.log().contains("secret"));
    }

    async fn assert_stores(&self, db: &Database, quantity: u64) {
        insist(async || self.instance.set("ada", "teapot", quantity).await).await.ok();
        insist(async || self.instance.flush().await).await.ok();
        assert_eq!(db.lines("ada").await, format!("teapot={quantity}"));
    }
}

async fn start_with_mysql_account(redis: &Redis, db: &Database) -> Setup {
    let account = format!("{}@'127.0.0.1'", db.name);
    db.run(&format!("CREATE USER {account} IDENTIFIED BY 'old-secret'; GRANT ALL ON {}.* TO {account}", db.name)).await;
    Setup::start(&redis.url, &db.url.replace("root", &format!("{}:old-secret", db.name)), "CARTBACK_MYSQL_URL").await
}

async fn change_mysql_password(db: &Database) {
    db.run(&format!("ALTER USER {}@'127.0.0.1' IDENTIFIED BY 'new-secret'", db.name)).await;
    close_connections(db).await;
}

#[tokio::test]
async fn a_refused_mysql_login_is_named_until_its_file_has_the_new_password() {
    let redis = Redis::standalone("").await;
    let db = Database::new().await;
    let mut setup = start_with_mysql_account(&redis, &db).await;

    change_mysql_password(&db).await;
    setup.wait_for_log("mysql_login_refused").await;
    setup.edit_file("old-secret", "new-secret");

    setup.wait_for_log(ADOPTED).await;
    setup.assert_stores(&db, 2).await;

    // The last flush comes after the threads that serve requests have ended, and the new pools must outlive those.
    setup.instance.set("ada", "teapot", 3).await.ok();
    setup.instance.process.signal(Signal::SIGTERM);
    assert!(setup.instance.process.exited().await.unwrap().success());
    assert_eq!(db.lines("ada").await, "teapot=3");
}

#[tokio::test]
async fn a_mysql_password_waits_until_the_server_takes_it() {
    let redis = Redis::standalone("").await;
    let db = Database::new().await;
    let setup = start_with_mysql_account(&redis, &db).await;

    setup.edit_file("old-secret", "new-secret");
    setup.wait_for_log(NOT_ADOPTED).await;
    close_connections(&db).await;
    setup.assert_stores(&db, 2).await;

    change_mysql_password(&db).await;
    setup.wait_for_log(ADOPTED).await;
    setup.assert_stores(&db, 3).await;

    setup.edit_file("127.0.0.1", "localhost");
    setup.wait_for_log("takes a restart").await;
}

#[tokio::test]
async fn a_redis_password_waits_until_every_primary_takes_it() {
    for redis in [Redis::standalone("").await, Redis::cluster("", false).await] {
        let db = Database::new().await;
        let on_every_node = async |command: &str| {
            for node in 0..redis.nodes.len() {
                redis.run(node, command).await;
            }
        };
        on_every_node("ACL SETUSER shop on >old-secret ~* +@all").await;
        let setup = Setup::start(&redis.url.replace("://", "://shop:old-secret@"), &db.url, "CARTBACK_REDIS_URL").await;

        setup.edit_file("old-secret", "new-secret");
        setup.wait_for_log(NOT_ADOPTED).await;
        on_every_node("CLIENT KILL USER shop").await;
        setup.assert_stores(&db, 2).await;

        on_every_node("ACL SETUSER shop resetpass >new-secret").await;
        setup.wait_for_log(ADOPTED).await;
        on_every_node("CLIENT KILL USER shop").await;
        setup.assert_stores(&db, 3).await;
    }
}
