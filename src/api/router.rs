//! Mounts the route table, with a gate before each route.

use std::rc::Rc;

use actix_web::http::Method;
use actix_web::http::header::{ALLOW, HeaderValue};
use actix_web::middleware::from_fn;
use actix_web::web::{self, ServiceConfig};
use actix_web::{ResponseError, Route, guard};

use super::auth::{Access, ApiKeys};
use super::docs;
use super::drain::Drain;
use super::gate::{DEADLINE, Gate, Terms};
use super::problem::{Code, Problem};
use super::routes::{Endpoint, endpoints};
use crate::metrics;

/// Without keys, only the routes that need none.
pub fn mount(config: &mut ServiceConfig, keys: Option<&ApiKeys>, drain: &Drain) {
    let mut endpoints = endpoints();
    endpoints.retain(|endpoint| keys.is_some() || endpoint.role.is_none());
    while let Some(path) = endpoints.first().map(|first| first.path) {
        let mut resource = web::resource(path);
        let mut allowed = Vec::new();
        for endpoint in endpoints.extract_if(.., |endpoint| endpoint.path == path) {
            allowed.push(endpoint.method);
            resource = resource.route(route(endpoint, keys, drain));
        }
        config.service(resource.default_service(open(path, method_not_allowed(&allowed), drain)));
    }
    if keys.is_some() {
        docs::mount(config);
    }
    let not_found =
        web::to(|| async { Problem::new(Code::NotFound, "path: no such route; /docs lists them").error_response() });
    config.default_service(open("other", not_found, drain));
}

fn route(endpoint: Endpoint, keys: Option<&ApiKeys>, drain: &Drain) -> Route {
    let Endpoint { method, path, role, operation, route, deadline } = endpoint;
    let access = keys.zip(role).map(|(keys, role)| Access::new(keys.clone(), role, method == "GET"));
    let terms = Terms { access, deadline, takes_body: operation.takes_body() };
    let gate = Gate::new(metrics::Route { route: path, method }, terms, drain.clone());
    let methods = guard::fn_guard(move |request| match &request.head().method {
        &Method::HEAD => method == "GET",
        requested => requested == method,
    });
    gated(route, gate).guard(methods)
}

fn method_not_allowed(allowed: &[&str]) -> Route {
    let allowed = allowed.join(", ").replace("GET", "GET, HEAD");
    web::to(move || {
        let mut response =
            Problem::new(Code::MethodNotAllowed, format!("method: must be one of {allowed}")).error_response();
        response.headers_mut().insert(ALLOW, HeaderValue::from_str(&allowed).expect("method names"));
        std::future::ready(response)
    })
}

/// Counted and given a request id, but open to all.
fn open(path: &'static str, route: Route, drain: &Drain) -> Route {
    let terms = Terms { access: None, deadline: DEADLINE, takes_body: true };
    gated(route, Gate::new(metrics::Route { route: path, method: "other" }, terms, drain.clone()))
}

fn gated(route: Route, gate: Gate) -> Route {
    let gate = Rc::new(gate);
    route.wrap(from_fn(move |request, next| {
        let gate = gate.clone();
        async move { Ok(gate.pass(request, next).await) }
    }))
}
