//! The checkout service's routes.

use actix_web::http::StatusCode;
use actix_web::http::header::LOCATION;
use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, HttpResponse};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::bodies::Complete;
use super::json::Valid;
use super::problem::Problem;
use super::reply::REPLAYED;
use super::request::{self, CartRequest};
use crate::cart::{Checkout, CheckoutId, Version};
use crate::service::{Carts, Origin};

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
    #[param(value_type = Option<String>)]
    cursor: Option<Version>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckoutPage {
    checkouts: Vec<Checkout>,
    /// Null on the last page.
    #[schema(required, example = json!(null))]
    next_cursor: Option<String>,
}

pub async fn check_out(carts: Data<Carts>, request: CartRequest) -> Result<HttpResponse, Problem> {
    let (checkout, origin) = carts.check_out(&request.user, request.conditions(&"checkout")).await?;
    let mut response =
        HttpResponse::build(if origin == Origin::Created { StatusCode::CREATED } else { StatusCode::OK });
    let user = utf8_percent_encode(request.user.as_ref(), RESERVED);
    response.insert_header((LOCATION, format!("/v1/carts/{user}/checkouts/{}", checkout.checkout_id)));
    if origin == Origin::SameKey {
        response.insert_header(REPLAYED);
    }
    Ok(response.json(checkout))
}

pub async fn complete_checkout(
    carts: Data<Carts>,
    request: CartRequest,
    Valid(body, _room): Valid<Complete>,
) -> Result<HttpResponse, Problem> {
    let id: CheckoutId = request.child_id("checkout_id")?;
    let conditions = request.conditions(&("complete", &id, &body.order_id));
    let (checkout, replayed) = carts.complete(&request.user, &id, body.order_id, conditions).await?;
    let mut response = HttpResponse::Ok();
    if replayed {
        response.insert_header(REPLAYED);
    }
    Ok(response.json(checkout))
}

pub async fn get_checkout(carts: Data<Carts>, request: CartRequest) -> Result<Json<Checkout>, Problem> {
    Ok(Json(carts.checkout(&request.user, &request.child_id("checkout_id")?).await?))
}

pub async fn list_checkouts(
    carts: Data<Carts>,
    request: CartRequest,
    http: HttpRequest,
) -> Result<Json<CheckoutPage>, Problem> {
    let CheckoutQuery { limit, cursor } = request::query(&http)?;
    let (checkouts, more) = carts.checkouts(&request.user, cursor.unwrap_or(Version::MAX), limit.unwrap_or(20)).await?;
    let next_cursor = checkouts.last().filter(|_| more).map(|last| last.cart_version.to_string());
    Ok(Json(CheckoutPage { checkouts, next_cursor }))
}
