//! The operator's routes.

use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::problem::{Code, Problem};
use super::request;
use crate::cart::UserId;
use crate::service::{Carts, IdleCart, Status, Tally};

#[derive(Deserialize, Validate, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AbandonedQuery {
    /// How long a cart must have gone unchanged.
    #[param(default = "24h", example = "24h")]
    idle_for: Option<String>,
    #[validate(range(min = 1, max = 1000, message = "must be 1 to 1000"))]
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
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
    let AbandonedQuery { idle_for, limit, cursor } = request::query(&http)?;
    let idle_for = humantime::parse_duration(idle_for.as_deref().unwrap_or("24h"));
    let idle_for = idle_for.map_err(|_| Problem::invalid("idle_for", "must be a duration such as 30m, 24h or 90d"))?;
    // In hex, so that a cursor can be pasted into a URL whatever the user id holds.
    let decode = |cursor: String| String::from_utf8(hex::decode(cursor).ok()?).ok()?.parse::<UserId>().ok();
    let after =
        cursor.map(|cursor| decode(cursor).ok_or_else(|| Problem::invalid("cursor", "must be a page's next_cursor")));
    let page = carts.abandoned(idle_for, after.transpose()?, limit.unwrap_or(100)).await?;
    Ok(Json(AbandonedPage { carts: page.carts, next_cursor: page.next.map(|user| hex::encode(user.as_ref())) }))
}

pub async fn erase_user(carts: Data<Carts>, http: HttpRequest) -> Result<HttpResponse, Problem> {
    carts.erase(&request::path_id(&http, 4, "user_id")?).await?;
    Ok(HttpResponse::NoContent().finish())
}
