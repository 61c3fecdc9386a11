//! The route table. The router, the roles, the metric labels and the OpenAPI document all come from it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::Method;
use actix_web::http::header::{ALLOW, HeaderValue};
use actix_web::middleware::from_fn;
use actix_web::web::{self, ServiceConfig};
use actix_web::{FromRequest, Handler, Responder, ResponseError, Route, guard};

use super::auth::{Keys, Role};
use super::bodies::{AddItem, Complete, Merge, Patch, Replace, SetQuantity};
use super::gate::{DEADLINE, Gate};
use super::openapi::Operation;
use super::problem::{Code, Problem};
use super::{admin, carts, checkouts, docs, probes};
use crate::cart::{Cart, Checkout};
use crate::metrics;
use crate::service::{Status, Tally};

/// Each step of a flush has its own timeout, but their number grows with the backlog.
const FLUSH_DEADLINE: Duration = Duration::from_secs(3600);

pub struct Endpoint {
    pub method: &'static str,
    pub path: &'static str,
    pub role: Option<Role>,
    /// The handler's name.
    pub name: &'static str,
    pub describe: fn(&mut Operation) -> &mut Operation,
    route: Route,
    deadline: Duration,
}

fn endpoint<F, Args>(
    line: &'static str,
    role: Option<Role>,
    handler: F,
    describe: fn(&mut Operation) -> &mut Operation,
) -> Endpoint
where
    F: Handler<Args, Output: Responder + 'static>,
    Args: FromRequest + 'static,
{
    let (method, path) = line.split_once(' ').expect("a method and a path");
    let name = std::any::type_name::<F>().rsplit("::").next().unwrap_or_default();
    Endpoint { method, path, role, name, describe, route: web::to(handler), deadline: DEADLINE }
}

/// Paths are tried in order, so the busiest come first.
pub fn endpoints() -> Vec<Endpoint> {
    use Code::{CartEmpty, CheckoutCompleted, CheckoutSuperseded, QuantityLimit, TooManyLines};
    let [storefront, checkout, admin] = [Role::Storefront, Role::Checkout, Role::Admin].map(Some);
    vec![
        endpoint("GET /v1/carts/{user_id}", storefront, carts::get_cart, |op| {
            op.about("Get a cart", "A cart never seen is empty, at version 0.").reads::<Cart>()
        }),
        endpoint("PATCH /v1/carts/{user_id}", storefront, carts::patch_cart, |op| {
            op.about("Apply several changes", "In order, all or nothing. `subtract` stops at 0.")
                .takes::<Patch>()
                .writes_cart()
                .fails(&[TooManyLines, QuantityLimit])
        }),
        endpoint("PUT /v1/carts/{user_id}", storefront, carts::replace_cart, |op| {
            op.about("Replace a cart's lines", "Lines that stay keep their place.")
                .takes::<Replace>()
                .writes_cart()
                .fails(&[TooManyLines])
        }),
        endpoint("DELETE /v1/carts/{user_id}", storefront, carts::empty_cart, |op| {
            op.about("Empty a cart", "Its checkouts stay as they are.").writes_cart()
        }),
        endpoint("GET /v1/carts/{user_id}/items/{product_id}", storefront, carts::get_quantity, |op| {
            op.about("Get a quantity", "Of the line without attributes.").reads::<carts::Quantity>()
        }),
        endpoint("PUT /v1/carts/{user_id}/items/{product_id}", storefront, carts::set_quantity, |op| {
            op.about("Set a quantity", "Of the line without attributes.")
                .takes::<SetQuantity>()
                .writes_cart()
                .fails(&[TooManyLines])
        }),
        endpoint("DELETE /v1/carts/{user_id}/items/{product_id}", storefront, carts::remove_item, |op| {
            op.about("Remove a line", "The one without attributes. Fine if there is none.").writes_cart()
        }),
        endpoint("POST /v1/carts/{user_id}/items", storefront, carts::add_item, |op| {
            op.about("Add to a line", "Atomic: parallel adds all count.")
                .takes::<AddItem>()
                .writes_cart()
                .fails(&[TooManyLines, QuantityLimit])
        }),
        endpoint("POST /v1/carts/{user_id}/merge", storefront, carts::merge_cart, |op| {
            op.about("Merge a guest's cart in", "Counts the guest's lines exactly once, and empties the guest's cart.")
                .takes::<Merge>()
                .writes_cart()
                .fails(&[TooManyLines])
        }),
        endpoint("POST /v1/carts/{user_id}/sync", storefront, carts::sync_cart, |op| {
            op.about("Store a cart now", "Answers once MySQL holds the returned cart, or a later one.").writes_cart()
        }),
        endpoint("POST /v1/carts/{user_id}/checkout", checkout, checkouts::check_out, |op| {
            op.about("Check out", "Stores the cart and an unchangeable snapshot of it. The cart stays editable.")
                .conditional()
                .returns::<Checkout>(201, "A new checkout")
                .with_header(201, "Location", "Where to read the checkout")
                .returns::<Checkout>(200, "The checkout that this cart version or this key already has")
                .fails(&[CartEmpty])
        }),
        endpoint(
            "POST /v1/carts/{user_id}/checkouts/{checkout_id}/complete",
            checkout,
            checkouts::complete_checkout,
            |op| {
                op.about(
                    "Complete a checkout",
                    "Subtracts the snapshot from the cart once, and supersedes its other open checkouts.",
                )
                .takes::<Complete>()
                .conditional()
                .returns::<Checkout>(200, "The completed checkout")
                .fails(&[CheckoutSuperseded, CheckoutCompleted])
            },
        ),
        endpoint("GET /v1/carts/{user_id}/checkouts/{checkout_id}", checkout, checkouts::get_checkout, |op| {
            op.about("Get a checkout", "With its current status.").returns::<Checkout>(200, "The checkout")
        }),
        endpoint("GET /v1/carts/{user_id}/checkouts", checkout, checkouts::list_checkouts, |op| {
            op.about("List a user's checkouts", "Newest first.")
                .query::<checkouts::CheckoutQuery>()
                .returns::<checkouts::CheckoutPage>(200, "A page")
        }),
        endpoint("GET /v1/admin/status", admin, admin::get_status, |op| {
            op.about("Get the status", "The ack mode, and what MySQL does not have yet.")
                .returns::<Status>(200, "The status")
        }),
        Endpoint {
            deadline: FLUSH_DEADLINE,
            ..endpoint("POST /v1/admin/flush", admin, admin::flush, |op| {
                op.about("Store every dirty cart", "503 if any remain.").returns::<Tally>(200, "All are stored")
            })
        },
        endpoint("GET /v1/admin/carts", admin, admin::list_abandoned, |op| {
            op.about("List abandoned carts", "Carts that have lines and have not changed for a while.")
                .query::<admin::AbandonedQuery>()
                .returns::<admin::AbandonedPage>(200, "A page")
        }),
        endpoint("DELETE /v1/admin/users/{user_id}", admin, admin::erase_user, |op| {
            op.about("Erase a user", "Removes the cart's lines, keys and checkouts from both stores.")
                .returns_nothing(204, "Erased")
        }),
        endpoint("GET /healthz", None, probes::get_health, |op| {
            op.about("Check that the process runs", "Asks no server.").returns::<probes::Health>(200, "It runs")
        }),
        endpoint("GET /readyz", None, probes::get_readiness, |op| {
            op.about("Check that carts can be served", "A MySQL outage does not take cached carts offline.")
                .returns::<probes::Readiness>(200, "Redis answers")
                .returns::<probes::Readiness>(503, "Redis does not answer")
        }),
        endpoint("GET /metrics", None, probes::get_metrics, |op| {
            op.about("Get the metrics", "For Prometheus.").returns_text(probes::METRICS_TYPE, "Every metric")
        }),
    ]
}

/// Without keys, only the routes that need none.
pub fn mount(config: &mut ServiceConfig, keys: Option<&Arc<Keys>>) {
    let mut endpoints = endpoints();
    endpoints.retain(|endpoint| keys.is_some() || endpoint.role.is_none());
    while let Some(path) = endpoints.first().map(|first| first.path) {
        let (mut resource, mut allowed) = (web::resource(path), Vec::new());
        for Endpoint { method, role, route, deadline, .. } in endpoints.extract_if(.., |endpoint| endpoint.path == path)
        {
            let gate = Gate::new(metrics::Route { route: path, method }, keys.cloned().zip(role), deadline);
            let methods = guard::fn_guard(move |request| match &request.head().method {
                &Method::HEAD => method == "GET",
                requested => requested == method,
            });
            resource = resource.route(gated(route, gate).guard(methods));
            allowed.push(method);
        }
        config.service(resource.default_service(ungated(path, method_not_allowed(&allowed))));
    }
    if keys.is_some() {
        docs::mount(config);
    }
    let not_found =
        web::to(|| async { Problem::new(Code::NotFound, "path: no such route; /docs lists them").error_response() });
    config.default_service(ungated("other", not_found));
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
fn ungated(path: &'static str, route: Route) -> Route {
    gated(route, Gate::new(metrics::Route { route: path, method: "other" }, None, DEADLINE))
}

fn gated(route: Route, gate: Gate) -> Route {
    let gate = Rc::new(gate);
    route.wrap(from_fn(move |request, next| {
        let gate = gate.clone();
        async move { Ok(gate.pass(request, next).await) }
    }))
}
