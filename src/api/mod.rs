//! All of actix: routes, bodies, keys and problems.

mod admin;
mod auth;
mod bodies;
mod carts;
mod checkouts;
mod docs;
mod gate;
mod json;
mod openapi;
mod probes;
mod problem;
mod reply;
mod request;
mod routes;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::web::Data;
use actix_web::{App, HttpServer};

pub use self::auth::{Keys, Role};
use crate::service::Carts;

/// Longer than a load balancer's idle timeout, so that it never reuses a connection as we close it.
const KEEP_ALIVE: Duration = Duration::from_secs(75);

/// Without `keys` it serves only the probes and the metrics, as a worker does.
pub fn server(listener: TcpListener, carts: Carts, keys: Option<Keys>) -> io::Result<Server> {
    let keys = keys.map(Arc::new);
    let app = move || {
        App::new().app_data(Data::new(carts.for_this_thread())).configure(|config| routes::mount(config, keys.as_ref()))
    };
    let server = HttpServer::new(app)
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        // A caller that hung up has retried elsewhere. Its request must not land long after that.
        .h1_allow_half_closed(false)
        .shutdown_timeout(gate::DEADLINE.as_secs() + 1)
        .disable_signals()
        .listen(listener)?;
    Ok(server.run())
}
