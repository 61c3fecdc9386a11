//! The checkout service's routes.

use actix_web::http::StatusCode;
use actix_web::http::header::LOCATION;
use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::bodies::{CheckOut, Complete};
use super::fair;
use super::json::{Optional, Valid};
use super::problem::Problem;
use super::reply::REPLAYED;
use super::request::{self, Request};
use crate::cart::{Checkout, CheckoutId, CheckoutRequest};
use crate::service::{Carts, Origin};

type Reply = Result<HttpResponse, Problem>;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Deserialize, Validate, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckoutQuery {
    /// The most checkouts on a page. Very large ones make a page shorter.
    #[validate(range(min = 1, max = 100, message = "must be 1 to 100"))]
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckoutPage {
    checkouts: Vec<Checkout>,
    /// Null on the last page.
    #[schema(required, example = json!(null))]
    next_cursor: Option<String>,
}

pub async fn check_out(carts: Data<Carts>, request: Request, Optional(body, _room): Optional<CheckOut>) -> Reply {
    let user = request.user()?;
    let wanted = CheckoutRequest::from(body);
    let conditions = match wanted.digest().as_str() {
        "" => request.conditions(&"checkout"),
        digest => request.conditions(&("checkout", digest)),
    };
    let opened = carts.check_out(&user, &wanted, conditions).await;
    let (checkout, origin) = opened.map_err(|error| Problem::in_list("items", error))?;

    let status = if origin == Origin::Created { StatusCode::CREATED } else { StatusCode::OK };
    let user = utf8_percent_encode(user.as_ref(), RESERVED);
    let location = format!("/v1/carts/{user}/checkouts/{}", checkout.checkout_id);
    Ok(answer(status, origin == Origin::SameKey).insert_header((LOCATION, location)).json(checkout))
}

pub async fn complete_checkout(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<Complete>) -> Reply {
    let user = request.user_if_named()?;
    let id: CheckoutId = request.id("checkout_id")?;
    let Complete { order_id, paid, cart_metadata } = &body;
    let conditions = match (paid, cart_metadata.is_empty()) {
        (false, true) => request.conditions(&("complete", &id, order_id)),
        (true, true) => request.conditions(&("complete", &id, order_id, "paid")),
        (_, false) => request.conditions(&("complete", &id, order_id, paid, cart_metadata)),
    };
    let (checkout, replayed) = carts.complete(user.as_ref(), &id, order_id, *paid, cart_metadata, conditions).await?;
    Ok(answer(StatusCode::OK, replayed).json(checkout))
}

pub async fn cancel_checkout(carts: Data<Carts>, request: Request) -> Reply {
    let user = request.user_if_named()?;
    let id: CheckoutId = request.id("checkout_id")?;
    let conditions = request.conditions(&("cancel", &id));
    let (checkout, replayed) = carts.cancel(user.as_ref(), &id, conditions).await?;
    Ok(answer(StatusCode::OK, replayed).json(checkout))
}

pub async fn get_checkout(carts: Data<Carts>, request: Request) -> Result<Json<Checkout>, Problem> {
    let user = request.user_if_named()?;
    let id: CheckoutId = request.id("checkout_id")?;
    Ok(Json(fair::read(id.as_ref(), carts.checkout(user.as_ref(), &id)).await?))
}

pub async fn list_checkouts(
    carts: Data<Carts>,
    request: Request,
    http: HttpRequest,
) -> Result<Json<CheckoutPage>, Problem> {
    let user = request.user()?;
    let CheckoutQuery { limit, cursor } = request::query(&http)?;
    let before = cursor.map(|cursor| checkout_at(&cursor)).transpose()?;
    let listing = carts.checkouts(&user, before.as_ref(), limit.unwrap_or(20));
    let (checkouts, more) = fair::read(user.as_ref(), listing).await?;
    let next_cursor = checkouts.last().filter(|_| more).map(|last| last.checkout_id.to_string());
    Ok(Json(CheckoutPage { checkouts, next_cursor }))
}

fn checkout_at(cursor: &str) -> Result<CheckoutId, Problem> {
    let id = uuid::Uuid::try_parse(cursor).map_err(|_| Problem::invalid("cursor", "must be a page's next_cursor"))?;
    Ok(CheckoutId::stored(id.to_string()))
}

fn answer(status: StatusCode, replayed: bool) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    if replayed {
        response.insert_header(REPLAYED);
    }
    response
}
