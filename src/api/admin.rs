//! The operator's routes.

use std::time::Duration;

use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::fair;
use super::problem::{Code, Problem};
use super::request::{self, Request};
use crate::cart::UserId;
use crate::service::{Carts, IdleCart, IdleFilter, Status, Tally};

#[derive(Deserialize, Validate, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AbandonedQuery {
    /// How long a cart must have gone unchanged.
    #[param(default = "24h", example = "24h")]
    idle_for: Option<String>,
    /// Leaves out carts that have gone unchanged for longer. An hourly job with 24h and 25h sees each cart once.
    idle_at_most: Option<String>,
    /// Only users whose id starts with this.
    #[validate(length(max = 128, message = "must be at most 128 characters"))]
    #[param(max_length = 128)]
    prefix: Option<String>,
    /// Only carts that have this product.
    product_id: Option<String>,
    /// `items` adds each cart's lines and metadata.
    #[param(inline)]
    include: Option<Include>,
    #[validate(range(min = 1, max = 1000, message = "must be 1 to 1000"))]
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Include {
    Items,
}

#[derive(Serialize, ToSchema)]
pub struct AbandonedPage {
    carts: Vec<IdleCart>,
    /// Null on the last page. A page can be short, or empty, without being the last.
    #[schema(required, example = json!(null))]
    next_cursor: Option<String>,
}

pub async fn get_status(carts: Data<Carts>) -> Result<Json<Status>, Problem> {
    Ok(Json(carts.status().await?))
}

pub async fn flush(carts: Data<Carts>) -> Result<Json<Tally>, Problem> {
    let tally = carts.flusher.drain(|_| {}).await?;
    match tally.failed_carts {
        0 => Ok(Json(tally)),
        failed => Err(Problem::new(
            Code::Unavailable,
            format!("carts that could not be stored: {failed}; /v1/admin/status says why"),
        )),
    }
}

pub async fn list_abandoned(carts: Data<Carts>, http: HttpRequest) -> Result<Json<AbandonedPage>, Problem> {
    let query: AbandonedQuery = request::query(&http)?;
    let with_items = query.include.is_some();
    let after = query.cursor.as_deref().map(user_at).transpose()?;
    let filter = query.filter()?;
    let listing = carts.abandoned(&filter, with_items, after, query.limit.unwrap_or(100));
    let page = fair::read(http.query_string(), listing).await?;
    let next_cursor = page.next.map(|user| hex::encode(user.as_ref()));
    Ok(Json(AbandonedPage { carts: page.carts, next_cursor }))
}

pub async fn erase_user(carts: Data<Carts>, request: Request) -> Result<HttpResponse, Problem> {
    carts.erase(&request.user()?, request.actor.as_ref()).await?;
    Ok(HttpResponse::NoContent().finish())
}

impl AbandonedQuery {
    fn filter(&self) -> Result<IdleFilter, Problem> {
        let idle_for = duration("idle_for", self.idle_for.as_deref().unwrap_or("24h"))?;
        let idle_at_most = self.idle_at_most.as_deref().map(|text| duration("idle_at_most", text)).transpose()?;
        if idle_at_most.is_some_and(|at_most| at_most <= idle_for) {
            return Err(Problem::invalid("idle_at_most", "must be longer than idle_for, which is 24h if left out"));
        }
        let product_id = self.product_id.as_deref().map(str::parse).transpose();
        Ok(IdleFilter {
            idle_for,
            idle_at_most,
            prefix: self.prefix.clone().unwrap_or_default(),
            product_id: product_id.map_err(|rule| Problem::invalid("product_id", rule))?,
            include_empty: false,
            with_lists: true,
        })
    }
}

fn duration(field: &str, text: &str) -> Result<Duration, Problem> {
    humantime::parse_duration(text).map_err(|_| Problem::invalid(field, "must be a duration such as 30m, 24h or 90d"))
}

/// A cursor is a user id in hex, so that it can be pasted into a URL whatever the id holds.
fn user_at(cursor: &str) -> Result<UserId, Problem> {
    let decode = || String::from_utf8(hex::decode(cursor).ok()?).ok()?.parse().ok();
    decode().ok_or_else(|| Problem::invalid("cursor", "must be a page's next_cursor"))
}
