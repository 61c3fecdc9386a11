//! Whatever some clients do, small carts are served and memory stays bounded.

use std::process::Command;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::{Instance, KEY, Redis, Shop, eventually, insist};

const MAX_MEMORY_MB: f64 = 300.0;

/// About 2 MB as JSON. On a busy machine the unoptimized build can run out of time for it.
async fn write_large_cart(shop: &Shop, user: &str) {
    let line = |line| json!({"product_id": line, "quantity": 1, "attributes": {"text": "x".repeat(2000)}});
    let cart = json!({"items": (0..1000).map(line).collect::<Value>()});
    insist(async || shop.minimal().replace(user, cart.clone()).await).await.ok();
}

/// Runs `load` beside a shopper with a small cart, whose every request must succeed.
async fn beside_a_shopper<T>(instance: &Instance, load: impl Future<Output = T>) -> T {
    let shopper = async {
        for quantity in 1.. {
            instance.set("small", "teapot", quantity).await.ok();
            assert_eq!(instance.cart("small").await.lines(), format!("teapot={quantity}"));
            if quantity % 10 == 1 {
                instance.check_out("small").await.ok();
                instance.send("GET /v1/carts/small/checkouts?limit=1").await.ok();
            }
        }
    };
    let result = tokio::select! {
        result = load => result,
        () = shopper => unreachable!("the shopper goes on for ever"),
    };
    assert!(instance.peak_memory() < MAX_MEMORY_MB, "{} MB", instance.peak_memory());
    result
}

/// The status of a GET. Its body is read to the end, and dropped.
async fn download(instance: &Instance, path: &str) -> u16 {
    let mut socket = ask(instance, path, TcpSocket::new_v4().unwrap(), "Connection: close\r\n").await;
    let status = status_of(&mut socket).await;
    tokio::io::copy_buf(&mut BufReader::with_capacity(1 << 16, socket), &mut tokio::io::sink()).await.unwrap();
    status
}

async fn ask(instance: &Instance, path: &str, socket: TcpSocket, headers: &str) -> TcpStream {
    let mut socket = socket.connect(instance.address.parse().unwrap()).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {KEY}\r\n{headers}\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

async fn status_of(socket: &mut TcpStream) -> u16 {
    let mut start = *b"HTTP/1.1 200";
    socket.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

async fn bytes_sent_by(redis: &Redis) -> u64 {
    let stats: String = redis.get(0, "INFO stats").await;
    stats.lines().find_map(|line| line.strip_prefix("total_net_output_bytes:")).unwrap().parse().unwrap()
}

fn open_files(instance: &Instance) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", instance.process.id())).unwrap().count()
}

#[tokio::test]
async fn parallel_reads_of_a_large_cart_share_one_fetch() {
    let shop = Shop::on(Redis::standalone("").await, &[]).await;
    write_large_cart(&shop, "large").await;
    let reader = shop.another_instance(&[]).await;
    let before = bytes_sent_by(&shop.redis).await;

    let reads = join_all((0..200).map(|_| download(&reader, "/v1/carts/large")));
    let statuses = beside_a_shopper(&reader, reads).await;

    assert_eq!(statuses, [200; 200]);
    let sent = bytes_sent_by(&shop.redis).await - before;
    assert!(sent < 20 << 20, "Redis sent {sent} bytes");
}

/// Stored by a release that had no limit on a cart's size.
#[tokio::test]
async fn parallel_reads_of_12_mb_of_escapes_are_bounded() {
    let shop = Shop::open(&[]).await;
    write_large_cart(&shop, "large").await;
    shop.reload().await;
    shop.db.run(r#"UPDATE cartback_items SET attributes = CONCAT('{"a":"', REPEAT('\\u0001', 2000), '"}')"#).await;
    eventually("the cart is loaded", async || download(&shop.instance, "/v1/carts/large").await == 200).await;

    let reads = join_all((0..200).map(|_| download(&shop.instance, "/v1/carts/large")));
    let statuses = beside_a_shopper(&shop.instance, reads).await;

    assert!(statuses.contains(&200) && statuses.iter().all(|status| [200, 503].contains(status)), "{statuses:?}");
}

#[tokio::test]
async fn parallel_lists_of_large_checkouts_are_bounded() {
    let shop = Shop::open(&[]).await;
    write_large_cart(&shop, "large").await;
    for attempt in 0..3 {
        shop.check_out_with("large", json!({"metadata": {"attempt": attempt}})).await.ok();
    }

    let lists = join_all((0..200).map(|_| download(&shop.instance, "/v1/carts/large/checkouts")));
    let statuses = beside_a_shopper(&shop.instance, lists).await;

    assert!(statuses.contains(&200) && statuses.iter().all(|status| [200, 503].contains(status)), "{statuses:?}");
}

#[tokio::test]
async fn clients_that_never_read_are_closed() {
    let shop = Shop::open(&[]).await;
    for user in 0..3 {
        write_large_cart(&shop, &format!("large{user}")).await;
    }
    let before = open_files(&shop.instance);

    let mut clients = Vec::new();
    for client in 0..300 {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        clients.push(ask(&shop.instance, &format!("/v1/carts/large{}", client % 3), socket, "").await);
    }
    let are_closed = async {
        for client in &mut clients {
            assert_eq!(status_of(client).await, 200);
        }
        eventually("they are closed", async || open_files(&shop.instance) < before + 50).await;
    };
    beside_a_shopper(&shop.instance, are_closed).await;

    assert_eq!(download(&shop.instance, "/v1/carts/large0").await, 200);
}

#[tokio::test]
async fn a_crawler_does_not_fill_a_redis_that_evicts_nothing() {
    let shop = Shop::on(Redis::standalone("maxmemory-policy noeviction").await, &[]).await;
    shop.set("small", "teapot", 1).await.ok();
    shop.check_out("small").await.ok();
    let memory: String = shop.redis.get(0, "INFO memory").await;
    let used: u64 = memory.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap().parse().unwrap();
    // The crawler's carts would take over twice this room.
    shop.redis.run(0, &format!("CONFIG SET maxmemory {}", used + (3 << 20))).await;

    let api = &shop.instance;
    let crawl = stream::iter(0..20_000).for_each_concurrent(32, |id| async move {
        assert_eq!(api.cart(&format!("{id:0>100}")).await.version(), 0);
    });
    beside_a_shopper(api, crawl).await;

    shop.set_for_many(100, "teapot", 1).await;
}

#[tokio::test]
async fn carts_never_written_give_way_when_redis_is_full() {
    let shop = Shop::on(Redis::standalone("maxmemory-policy noeviction").await, &[]).await;
    shop.set("small", "teapot", 1).await.ok();
    let api = &shop.instance;
    let crawl = |id| async move { drop(api.cart(&format!("{id:0>100}")).await.ok()) };
    stream::iter(0..4000).for_each_concurrent(32, crawl).await;
    shop.redis.run(0, "CONFIG SET maxmemory 1").await;

    shop.set("small", "teapot", 2).await.problem(503, "unavailable");

    let cached: Vec<String> = shop.redis.get(0, "KEYS *:cart:*").await;
    assert!(cached.len() == 1 && cached[0].ends_with("small"), "{} carts are cached", cached.len());
}

#[tokio::test]
async fn a_user_with_very_many_large_checkouts_can_be_erased() {
    let shop = Shop::open(&[]).await;
    let lines: Value = (0..1000).map(|line| json!({"product_id": line, "quantity": 1})).collect();
    shop.minimal().replace("large", json!({"items": lines})).await.ok();
    shop.check_out("large").await.ok();
    for table in ["cartback_checkouts", "cartback_checkout_items"] {
        copy_under_new_checkout_ids(&shop, table, 400).await;
    }

    let erased = beside_a_shopper(&shop.instance, shop.erase("large")).await;

    assert_eq!(erased.status, 204);
    assert_eq!(shop.db.count("cartback_checkouts WHERE user_id = 'large'").await, 0);
    assert_eq!(shop.db.count("cartback_checkout_items WHERE product_id <> 'teapot'").await, 0);
    assert!(!shop.instance.process.log().contains("outage"));
}

/// Far quicker than checking out that often.
async fn copy_under_new_checkout_ids(shop: &Shop, table: &str, copies: usize) {
    let others = format!(
        "SELECT GROUP_CONCAT(column_name) FROM information_schema.columns \
         WHERE table_schema = DATABASE() AND table_name = '{table}' AND column_name <> 'checkout_id'"
    );
    let others: String = shop.db.value(&others).await;
    let numbers =
        format!("WITH RECURSIVE numbers (n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < {copies})");
    let select = format!("SELECT CONCAT(LPAD(n, 8, '0'), SUBSTRING(checkout_id, 9)), {others} FROM numbers, {table}");
    shop.db.run(&format!("INSERT INTO {table} (checkout_id, {others}) {numbers} {select}")).await;
}

/// `serve`, after a shell's `ulimit` with these options.
async fn instance_under(shop: &Shop, ulimit: &str) -> Instance {
    let serve = shop.command(&[]);
    let mut shell = Command::new("sh");
    shell.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-c", &format!("ulimit {ulimit} && exec \"$0\" serve")]).arg(serve.get_program());
    Instance::start(shell).await
}

async fn connections_to(instance: &Instance, count: usize) -> Vec<TcpStream> {
    join_all((0..count).map(|_| ask(instance, "/healthz", TcpSocket::new_v4().unwrap(), ""))).await
}

#[tokio::test]
async fn the_soft_limit_on_files_is_raised() {
    let shop = Shop::open(&[]).await;
    let instance = instance_under(&shop, "-S -n 128").await;

    let mut connections = connections_to(&instance, 200).await;

    eventually("all are accepted", async || open_files(&instance) > 200).await;
    for connection in &mut connections {
        assert_eq!(status_of(connection).await, 200);
    }
}

#[tokio::test]
async fn reaching_the_hard_limit_on_files_is_logged() {
    let shop = Shop::open(&[]).await;
    let instance = instance_under(&shop, "-n 128").await;

    let connections = connections_to(&instance, 200).await;

    eventually("it is logged", async || instance.process.log().contains("Too many open files")).await;
    drop(connections);
    assert_eq!(download(&instance, "/healthz").await, 200);
}
