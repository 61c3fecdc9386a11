//! The route table. The router, the roles, the metric labels and the OpenAPI document all come from it.

use std::time::Duration;

use actix_web::{FromRequest, Handler, Responder, Route, web};

use super::auth::Role;
use super::bodies::{AddItem, CheckOut, Complete, EditLine, Merge, MoveLine, Patch, Replace, SetQuantity};
use super::gate::DEADLINE;
use super::operation::Operation;
use super::problem::Code::{
    CartEmpty, CartTooLarge, CheckoutCancelled, CheckoutCompleted, CheckoutHeld, CheckoutSuperseded, CursorExpired,
    LineUnavailable, NotFound, QuantityLimit, TooManyHolds, TooManyLines,
};
use super::{admin, carts, checkouts, events, export, probes, products};
use crate::cart::{Cart, Checkout};
use crate::service::{Replaced, Status, Tally};

/// Each step of a flush or an erasure has its own timeout, but their number grows with the work.
const LONG_DEADLINE: Duration = Duration::from_secs(3600);

pub struct Endpoint {
    pub method: &'static str,
    pub path: &'static str,
    pub role: Option<Role>,
    pub operation: Operation,
    pub route: Route,
    pub deadline: Duration,
}

impl Endpoint {
    /// For a handler that serves two routes, since each operation needs a name of its own.
    fn named(mut self, name: &str) -> Self {
        self.operation.name(name);
        self
    }

    fn slow(self) -> Self {
        Self { deadline: LONG_DEADLINE, ..self }
    }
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
    let handler_name = std::any::type_name::<F>().rsplit("::").next().unwrap_or_default();
    let mut operation = Operation::at(path);
    describe(&mut operation).name(handler_name);
    Endpoint { method, path, role, operation, route: web::to(handler), deadline: DEADLINE }
}

/// Paths are tried in order, so the busiest come first.
pub fn endpoints() -> Vec<Endpoint> {
    [cart_endpoints(), checkout_endpoints(), admin_endpoints(), probe_endpoints()].into_iter().flatten().collect()
}

fn cart_endpoints() -> Vec<Endpoint> {
    let storefront = Some(Role::Storefront);
    vec![
        endpoint("GET /v1/carts/{user_id}", storefront, carts::get_cart, |op| {
            op.about("Get a cart", "A cart never seen is empty, at version 0.").reads::<Cart>()
        }),
        endpoint("PATCH /v1/carts/{user_id}", storefront, carts::patch_cart, |op| {
            op.about("Apply several changes", "In order, all or nothing. `subtract` stops at 0.")
                .takes::<Patch>()
                .writes_cart()
                .fails(&[TooManyLines, QuantityLimit, CartTooLarge])
        }),
        endpoint("PUT /v1/carts/{user_id}", storefront, carts::replace_cart, |op| {
            op.about("Replace a cart's lines", "Lines that stay keep their place. Lists are left alone.")
                .takes::<Replace>()
                .writes_cart()
                .fails(&[TooManyLines, CartTooLarge])
        }),
        endpoint("DELETE /v1/carts/{user_id}", storefront, carts::empty_cart, |op| {
            op.about("Empty a cart", "Its metadata goes too. Its lists and checkouts stay as they are.").writes_cart()
        }),
        endpoint("GET /v1/carts/{user_id}/items/{product_id}", storefront, carts::get_quantity, |op| {
            op.about("Get a quantity", "Of the line without attributes.").reads::<carts::Quantity>()
        }),
        endpoint("PUT /v1/carts/{user_id}/items/{product_id}", storefront, carts::set_quantity, |op| {
            op.about("Set a quantity", "Of the line without attributes.").takes::<SetQuantity>().writes_cart().fails(&[
                TooManyLines,
                QuantityLimit,
                CartTooLarge,
            ])
        }),
        endpoint("DELETE /v1/carts/{user_id}/items/{product_id}", storefront, carts::remove_item, |op| {
            op.about("Remove a line", "The one without attributes. Fine if there is none.").writes_cart()
        }),
        endpoint("POST /v1/carts/{user_id}/items", storefront, carts::add_item, |op| {
            op.about("Add to a line", "Atomic: parallel adds all count. It can add to a list, and add add-ons.")
                .takes::<AddItem>()
                .writes_cart()
                .fails(&[TooManyLines, QuantityLimit, CartTooLarge])
        }),
        endpoint("PATCH /v1/carts/{user_id}/lines/{line_id}", storefront, carts::edit_line, |op| {
            op.about("Edit a line", "It keeps its id and place. If it becomes a twin, both add up in the earlier one.")
                .takes::<EditLine>()
                .writes_cart()
                .fails(&[QuantityLimit, CartTooLarge])
        }),
        endpoint("DELETE /v1/carts/{user_id}/lines/{line_id}", storefront, carts::remove_line, |op| {
            op.about("Remove a line by its id", "Its add-ons go too. Fine if there is none.").writes_cart()
        }),
        endpoint("POST /v1/carts/{user_id}/lines/{line_id}/move", storefront, carts::move_line, |op| {
            op.about("Move a line to a list or to the cart", "It keeps its id, and its add-ons follow. Twins add up.")
                .takes::<MoveLine>()
                .writes_cart()
                .fails(&[TooManyLines, QuantityLimit, CartTooLarge])
        }),
        endpoint("GET /v1/carts/{user_id}/lists/{name}", storefront, carts::get_list, |op| {
            op.about("Get a list", "One that has no lines is empty.").reads::<carts::List>()
        }),
        endpoint("DELETE /v1/carts/{user_id}/lists/{name}", storefront, carts::empty_list, |op| {
            op.about("Empty a list", "Fine if there is none.").writes_cart()
        }),
        endpoint("POST /v1/carts/{user_id}/merge", storefront, carts::merge_cart, |op| {
            op.about("Merge a guest's cart in", "Moves the guest's lines and lists, and counts them exactly once.")
                .takes::<Merge>()
                .writes_cart()
                .fails(&[TooManyLines, CartTooLarge, TooManyHolds])
        }),
        endpoint("POST /v1/carts/{user_id}/sync", storefront, carts::sync_cart, |op| {
            op.about("Store a cart now", "Answers once MySQL holds the returned cart, or a later one.").writes_cart()
        }),
    ]
}

fn checkout_endpoints() -> Vec<Endpoint> {
    let checkout = Some(Role::Checkout);
    vec![
        endpoint("POST /v1/carts/{user_id}/checkout", checkout, checkouts::check_out, |op| {
            op.about("Check out", "Stores the cart, and a snapshot of it or of some lines. The cart stays editable.")
                .may_take::<CheckOut>()
                .conditional()
                .returns::<Checkout>(201, "A new checkout")
                .returns::<Checkout>(200, "The checkout that this cart version and body, or this key, already have")
                .with_header(201, "Location", "Where to read the checkout")
                .with_header(200, "Location", "Where to read the checkout")
                .with_replayed(200)
                .fails(&[CartEmpty, LineUnavailable, CheckoutHeld, TooManyHolds])
        }),
        endpoint("GET /v1/carts/{user_id}/checkouts", checkout, checkouts::list_checkouts, |op| {
            op.about("List a user's checkouts", "Newest first, with those of the guests that were merged in.")
                .query::<checkouts::CheckoutQuery>()
                .returns::<checkouts::CheckoutPage>(200, "A page")
        }),
        endpoint("GET /v1/carts/{user_id}/checkouts/{checkout_id}", checkout, checkouts::get_checkout, getting),
        endpoint(
            "POST /v1/carts/{user_id}/checkouts/{checkout_id}/complete",
            checkout,
            checkouts::complete_checkout,
            completing,
        ),
        endpoint(
            "POST /v1/carts/{user_id}/checkouts/{checkout_id}/cancel",
            checkout,
            checkouts::cancel_checkout,
            cancelling,
        ),
        endpoint("GET /v1/checkouts/{checkout_id}", checkout, checkouts::get_checkout, getting)
            .named("get_checkout_by_id"),
        endpoint("POST /v1/checkouts/{checkout_id}/complete", checkout, checkouts::complete_checkout, completing)
            .named("complete_checkout_by_id"),
        endpoint("POST /v1/checkouts/{checkout_id}/cancel", checkout, checkouts::cancel_checkout, cancelling)
            .named("cancel_checkout_by_id"),
    ]
}

fn getting(op: &mut Operation) -> &mut Operation {
    op.about("Get a checkout", "With its current status.").returns::<Checkout>(200, "The checkout")
}

fn completing(op: &mut Operation) -> &mut Operation {
    op.about("Complete a checkout", "Subtracts the snapshot from the cart once, and supersedes its unheld checkouts.")
        .takes::<Complete>()
        .conditional()
        .returns::<Checkout>(200, "The completed checkout")
        .with_replayed(200)
        .fails(&[CheckoutSuperseded, CheckoutCompleted, CheckoutCancelled])
}

fn cancelling(op: &mut Operation) -> &mut Operation {
    op.about("Cancel a checkout", "Ends its hold. Safe to repeat; a superseded checkout stays so.")
        .conditional()
        .returns::<Checkout>(200, "The closed checkout")
        .with_replayed(200)
        .fails(&[CheckoutCompleted])
}

fn admin_endpoints() -> Vec<Endpoint> {
    let admin = Some(Role::Admin);
    vec![
        endpoint("GET /v1/admin/status", admin, admin::get_status, |op| {
            op.about("Get the status", "The ack, what the tables do not have yet, and any faults of the servers.")
                .returns::<Status>(200, "The status")
        }),
        endpoint("POST /v1/admin/flush", admin, admin::flush, |op| {
            op.about("Store every dirty cart", "503 if any remain.").returns::<Tally>(200, "All are stored")
        })
        .slow(),
        endpoint("GET /v1/admin/carts", admin, admin::list_abandoned, |op| {
            op.about("List abandoned carts", "Carts that have lines and have not changed for a while.")
                .query::<admin::AbandonedQuery>()
                .returns::<admin::AbandonedPage>(200, "A page")
        }),
        endpoint("POST /v1/admin/products", admin, products::replace_products, |op| {
            op.about("Rename or remove products", "In every cart and list, but for lines that are being paid for.")
                .takes::<products::ReplaceProducts>()
                .leaves_events()
                .returns::<Replaced>(200, "What was changed")
        })
        .slow(),
        endpoint("GET /v1/carts/{user_id}/history", admin, events::get_history, |op| {
            op.about(
                "Get a cart's history",
                "Its events, newest first, up to the latest click. 404 while history is off.",
            )
            .query::<events::EventQuery>()
            .returns::<events::HistoryPage>(200, "A page")
        }),
        endpoint("GET /v1/admin/events", admin, events::list_events, |op| {
            op.about("Follow the events", "Each stored event once, and each cart's in order. 404 while history is off.")
                .query::<events::EventQuery>()
                .returns::<events::EventPage>(200, "A page")
                .fails(&[NotFound, CursorExpired])
        }),
        endpoint("GET /v1/admin/users/{user_id}", admin, export::export_user, |op| {
            op.about("Export a user", "All that erasing the user would remove, as a stream.")
                .returns::<export::UserExport>(200, "The export")
                .with_header(200, "Cache-Control", "`no-store`")
        })
        .slow(),
        endpoint("DELETE /v1/admin/users/{user_id}", admin, admin::erase_user, |op| {
            op.about("Erase a user", "Removes the cart's lines, lists, metadata, keys, checkouts and events.")
                .leaves_events()
                .returns_nothing(204, "Erased")
        })
        .slow(),
    ]
}

fn probe_endpoints() -> Vec<Endpoint> {
    vec![
        endpoint("GET /healthz", None, probes::get_health, |op| {
            op.about("Check that the process runs", "Asks no server.").returns::<probes::Health>(200, "It runs")
        }),
        endpoint("GET /readyz", None, probes::get_readiness, |op| {
            op.about("Check that carts can be served", "A MySQL outage does not take cached carts offline.")
                .returns::<probes::Readiness>(200, "Ready")
                .returns::<probes::Readiness>(503, "Not ready: `faults` or `draining` says why")
                .with_retry_after()
        }),
        endpoint("GET /metrics", None, probes::get_metrics, |op| {
            op.about("Get the metrics", "For Prometheus.")
                .returns_text([probes::OPEN_METRICS, probes::PLAIN_TEXT], "Every metric")
        }),
    ]
}
