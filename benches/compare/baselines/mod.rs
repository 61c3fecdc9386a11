//! Three other ways to answer GET cart and PUT quantity, with the same JSON.
//!
//! Each is as quick as its design allows. They check no key, keep no metrics, and are spared
//! the lines' real `line_id` and `added_at`.

mod ceiling;
mod direct;
mod textbook;

use actix_web::web::{self, Data, Json, Path};
use actix_web::{App, HttpResponse, HttpServer};
use serde::{Deserialize, Serialize};

use crate::carts::Carts;
use crate::contender::Contender;
use crate::copies::Original;
use crate::mysql::run_unlogged;
use crate::support::Database;

pub const TABLE: &str = "CREATE TABLE IF NOT EXISTS cartback_items (user_id VARCHAR(128), product_id VARCHAR(128), \
    quantity INT NOT NULL, PRIMARY KEY (user_id, product_id)) CHARSET utf8mb4 COLLATE utf8mb4_bin";
pub const UPSERT: &str =
    "INSERT INTO cartback_items VALUES (?, ?, ?) ON DUPLICATE KEY UPDATE quantity = VALUES(quantity)";
const SELECT: &str = "SELECT product_id, quantity FROM cartback_items WHERE user_id = ?";

type Lines = Vec<(String, u32)>;

trait Design: 'static {
    async fn get(&self, user: &str) -> Lines;
    async fn set(&self, user: &str, product: &str, quantity: u32) -> Lines;
    async fn flush(&self) {}
}

#[derive(Deserialize)]
struct SetQuantity {
    quantity: u32,
}

#[derive(Serialize)]
struct Cart<'a> {
    user_id: &'a str,
    version: u64,
    total_quantity: u32,
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    line_id: &'static str,
    product_id: String,
    quantity: u32,
    added_at: &'static str,
}

fn reply(user_id: &str, lines: Lines) -> HttpResponse {
    let total_quantity = lines.iter().map(|(_, quantity)| quantity).sum();
    let item = |(product_id, quantity)| Item {
        line_id: "l6476747ea2000",
        product_id,
        quantity,
        added_at: "2027-01-02T13:00:00Z",
    };
    let items = lines.into_iter().map(item).collect();
    HttpResponse::Ok().json(Cart { user_id, version: 1_798_894_800_123_456, total_quantity, items })
}

/// Stores the carts over whatever these users had.
pub async fn store(database: &Database, carts: Carts) {
    let prepare = format!(
        "DELETE FROM {}; DELETE FROM cartback_items WHERE user_id = 'original'; \
         INSERT INTO cartback_items SELECT 'original', CONCAT('product-', n), 1 FROM numbers WHERE n < {}",
        carts.rows_in("cartback_items"),
        carts.lines
    );
    run_unlogged(database, &prepare).await;
    let original = Original { database, key: "user_id", id: "original" };
    original.copy(carts.users, &[("user_id", &carts.user_in_sql())]).await;
}

pub async fn serve(baseline: Contender) {
    let redis = std::env::var("CARTBACK_REDIS_URL").unwrap();
    let mysql = std::env::var("CARTBACK_MYSQL_URL").unwrap();
    // Each worker has pools of its own, so no request crosses a thread.
    let pool = move || {
        mysql_async::Pool::new(&*format!("{mysql}?prefer_socket=false&reset_connection=false&pool_min=32&pool_max=32"))
    };
    match baseline {
        Contender::Ceiling => run(|| ceiling::Ceiling).await,
        Contender::Direct => run(move || direct::Direct(pool())).await,
        Contender::Textbook => {
            actix_web::rt::spawn(textbook::Textbook::new(&redis, pool()).flush_forever());
            run(move || textbook::Textbook::new(&redis, pool())).await
        }
        other => panic!("{} is not a baseline", other.name()),
    }
}

async fn run<D: Design>(design: impl Fn() -> D + Send + Clone + 'static) {
    let get = async |design: Data<D>, user: Path<String>| reply(&user, design.get(&user).await);
    let set = async |design: Data<D>, path: Path<(String, String)>, body: Json<SetQuantity>| {
        reply(&path.0, design.set(&path.0, &path.1, body.quantity).await)
    };
    let flush = async |design: Data<D>| {
        design.flush().await;
        HttpResponse::Ok().finish()
    };
    let app = move || {
        App::new()
            .app_data(Data::new(design()))
            .route("/v1/carts/{user_id}", web::get().to(get))
            .route("/v1/carts/{user_id}/items/{product_id}", web::put().to(set))
            .route("/v1/admin/flush", web::post().to(flush))
            .route("/healthz", web::get().to(HttpResponse::Ok))
            .route("/readyz", web::get().to(HttpResponse::Ok))
    };
    let threads = std::env::var("CARTBACK_THREADS").map_or(2, |threads| threads.parse().unwrap());
    let server = HttpServer::new(app)
        .workers(threads)
        .tcp_nodelay(true)
        .backlog(4096)
        .bind(std::env::var("CARTBACK_LISTEN").unwrap());
    server.unwrap().run().await.unwrap();
}
