//! All of actix: routes, bodies, keys and problems.

mod admin;
mod auth;
mod bodies;
mod carts;
mod checkouts;
mod docs;
mod drain;
mod events;
mod export;
mod fair;
mod gate;
mod json;
mod openapi;
mod operation;
mod outgoing;
mod probes;
mod problem;
mod products;
mod reply;
mod request;
mod room;
mod router;
mod routes;

use std::io;
use std::net::TcpListener;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::web::Data;
use actix_web::{App, HttpServer};

pub use self::auth::{ApiKeys, Role};
pub use self::drain::Drain;
use crate::service::Carts;

/// Longer than a load balancer's idle timeout, which is up to 600 s, so that it never reuses a connection as we close it.
const KEEP_ALIVE: Duration = Duration::from_secs(620);

/// Without `keys` it serves only the probes and the metrics, as a worker does.
pub fn server(
    listener: TcpListener,
    threads: usize,
    carts: Carts,
    keys: Option<ApiKeys>,
    drain: Drain,
) -> io::Result<Server> {
    #[cfg(target_os = "linux")]
    outgoing::bound_kernel_buffers(&listener)?;
    let app = move || {
        App::new()
            .app_data(Data::new(carts.for_this_thread(threads)))
            .app_data(Data::new(drain.clone()))
            .configure(|config| router::mount(config, keys.as_ref(), &drain))
    };
    let server = HttpServer::new(app)
        .workers(threads)
        .keep_alive(KEEP_ALIVE)
        // A new connection may idle as long as a used one. Under the default of 5 s, an instance that had been paused
        // for that long would answer whole requests with a bare 408, which callers do not retry.
        .client_request_timeout(KEEP_ALIVE)
        .on_connect(outgoing::remember_socket)
        .tcp_nodelay(true)
        // A caller that hung up has retried elsewhere. Its request must not land long after that.
        .h1_allow_half_closed(false)
        .shutdown_timeout(gate::DEADLINE.as_secs() + 1)
        .disable_signals()
        .listen(listener)?;
    Ok(server.run())
}
