//! `import` and `purge`. Where there are two sizes, they show whether memory grows with the work.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::carts::{Carts, cart_of};
use crate::contender::Contender;
use crate::copies::Original;
use crate::deployment::{Deployment, start_ready};
use crate::figures::peak_mb;
use crate::mysql::run_unlogged;
use crate::rig::Rig;
use crate::support::scratch;
use crate::table;

const COLUMNS: [&str; 3] = ["Command", "Seconds", "Peak MB"];
const LINES_IN_A_FILES_CART: usize = 2;
const LINES: usize = 8;
const OPENCART_TABLE: &str = "CREATE TABLE oc_cart (cart_id INT AUTO_INCREMENT PRIMARY KEY, customer_id INT NOT NULL, \
    product_id INT NOT NULL, `option` TEXT NOT NULL, quantity INT NOT NULL, date_added DATETIME NOT NULL)";
const OPENCART_QUERY: &str =
    "SELECT customer_id, product_id, quantity, `option` AS attributes, date_added AS added_at FROM oc_cart";

pub async fn import_tables(rig: &Rig) {
    table::start("Import from a table", &COLUMNS);
    for rows in [100_000, 1_000_000] {
        import_table(rig, rig.options.scaled(rows)).await;
    }
}

/// The table is like OpenCart's, in which a cart's rows lie far apart.
async fn import_table(rig: &Rig, rows: usize) {
    let old = rig.mysql.empty_database("opencart").await;
    let customers = rows / LINES;
    let options = r#"IF(n % 3 = 0, '[]', CONCAT('{"226":"', n % 20, '","223":["8","', 9 + n % 3, '"]}'))"#;
    let fill = format!(
        "INSERT INTO oc_cart (customer_id, product_id, `option`, quantity, date_added) \
         SELECT 1 + n % {customers}, 40 + n DIV {customers}, {options}, 1 + n % 4, \
         TIMESTAMP '2023-01-01 00:00:00' + INTERVAL n SECOND FROM baselines.numbers WHERE n < {rows}"
    );
    run_unlogged(&old, &format!("{OPENCART_TABLE}; {fill}")).await;

    let shop = rig.new_shop(&rig.ours.binary).await;
    let import = shop.command(&["import", "--from", &old.url, "--query", OPENCART_QUERY]);
    measure(&format!("import, {rows} OpenCart rows in {customers} carts"), import).await;
    assert_eq!(shop.database.count("cartback_items").await, rows as u64);
}

pub async fn import_files(rig: &Rig) {
    table::start("Import from a file", &COLUMNS);
    for users in [100_000, 1_000_000] {
        let carts = Carts::new("imported", rig.options.scaled(users), LINES_IN_A_FILES_CART);
        let folder = scratch();
        let file = folder.path().join("carts.jsonl");
        write_lines_of_json(carts, &file);
        let shop = rig.new_shop(&rig.ours.binary).await;
        let import = shop.command(&["import", "--file", file.to_str().unwrap()]);
        measure(&format!("import, {} carts of {} lines", carts.users, carts.lines), import).await;
        assert_eq!(shop.database.count("cartback_items").await as usize, carts.users * carts.lines);
    }
}

fn write_lines_of_json(carts: Carts, path: &Path) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    let mut cart = cart_of(carts.lines);
    cart["updated_at"] = "2026-01-02T13:00:00Z".into();
    for number in 0..carts.users {
        cart["user_id"] = carts.user(number).into();
        writeln!(file, "{cart}").unwrap();
    }
    file.flush().unwrap();
}

pub async fn purge_carts(rig: &Rig) {
    table::start("Purge", &COLUMNS);
    purge_all(rig, "purge", &rig.ours.binary).await;
    if let Some(released) = &rig.options.released {
        purge_all(rig, "the earlier release's purge", released).await;
    }
    let stored = rig.provide(rig.stored_carts(), Contender::Default).await;
    rig.redis.wipe().await;
    let search = rig.ours.command(&["purge", "--idle-for=3650d"]);
    measure(&format!("purge, none idle among {}", stored.users), search).await;
}

async fn purge_all(rig: &Rig, name: &str, binary: &Path) {
    let shop = rig.new_shop(binary).await;
    let carts = shop.store(Carts::new("idle", rig.options.scaled(125_000), LINES)).await;
    let purge = shop.command(&["purge", "--idle-for=1ms"]);
    measure(&format!("{name}, {} carts of {LINES} lines", carts.users), purge).await;
    assert_eq!(shop.database.count("cartback_items").await, 0);
}

pub async fn purge_checkouts(rig: &Rig) {
    table::start("Retention", &COLUMNS);
    for count in [10_000, 100_000] {
        let shop = rig.new_shop(&rig.ours.binary).await;
        let buyers = shop.store(Carts::new("buyer", rig.options.scaled(count), 3)).await;
        store_an_order_for_each(&shop, buyers).await;
        let purge = shop.command(&["purge", "--checkouts-older-than=1ms"]);
        measure(&format!("purge, {} checkouts of {} lines", buyers.users, buyers.lines), purge).await;
        assert_eq!(shop.database.count("cartback_checkouts").await, 0);
    }
}

async fn store_an_order_for_each(shop: &Deployment, buyers: Carts) {
    let instance = start_ready(shop.command(&["serve"])).await;
    let id = instance.check_out(&buyers.user(0)).await.checkout_id();
    instance.complete_by_id(&id, "order").await.ok();
    instance.flush().await.ok();
    let user = buyers.user_in_sql();
    let new_id = "CONCAT(LEFT(checkout_id, 24), LPAD(n, 12, '0'))";
    let original = Original { database: &shop.database, key: "checkout_id", id: &id };
    original.copy(buyers.users, &[("checkout_id", new_id), ("user_id", &user), ("owner", &user)]).await;
    original.delete().await;
}

async fn measure(name: &str, mut command: Command) {
    let started = Instant::now();
    let mut child = command.env("CARTBACK_LOG_LEVEL", "warn").stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    // Linux forgets a process's peak when it ends, so this keeps the last reading.
    while child.try_wait().unwrap().is_none() {
        peak = peak_mb(child.id()).unwrap_or(peak);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    assert!(child.wait().unwrap().success(), "{name} failed");
    println!("| {name} | {:.2} | {peak:.0} |", started.elapsed().as_secs_f64());
}
