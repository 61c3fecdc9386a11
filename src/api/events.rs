//! A user's history, and the feed of all events.

use actix_web::http::header::ContentType;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};
use validator::Validate;

use super::fair;
use super::problem::{Code, Problem};
use super::request::{self, Request};
use crate::cart::{Details, EventHead};
use crate::service::{Carts, EventId, EventsJson, FeedCursor, FeedPage};

const DEFAULT_LIMIT: usize = 100;

#[derive(Deserialize, Validate, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// The most events on a page. A page can be short without being the last.
    #[validate(range(min = 1, max = 1000, message = "must be 1 to 1000"))]
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

// Stored events are copied into a reply as text, so these three types only describe it.

/// One change to a cart or its checkouts.
#[derive(Serialize, ToSchema)]
pub struct Event<'a> {
    #[serde(flatten)]
    head: EventHead<'a>,
    #[serde(flatten)]
    details: Details<'a>,
}

#[derive(Serialize, ToSchema)]
pub struct HistoryPage<'a> {
    events: Vec<Event<'a>>,
    /// Null on the last page.
    #[schema(required, example = json!(null))]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct EventPage<'a> {
    /// Empty when the reader has caught up.
    events: Vec<Event<'a>>,
    /// Keep it, and ask again with it.
    #[schema(example = "1798894803123456-0")]
    next_cursor: String,
}

pub async fn get_history(carts: Data<Carts>, request: Request, http: HttpRequest) -> Result<HttpResponse, Problem> {
    let user = request.user()?;
    let (cursor, limit) = cursor_and_limit(&carts, &http, '.')?;
    let before = cursor.map(|(batch, place)| EventId { batch, place });
    let (events, last) = fair::read(user.as_ref(), carts.history(&user, before, limit)).await?;
    Ok(page(events, last.map(|EventId { batch, place }| format!("{batch}.{place}"))))
}

pub async fn list_events(carts: Data<Carts>, http: HttpRequest) -> Result<HttpResponse, Problem> {
    let (cursor, limit) = cursor_and_limit(&carts, &http, '-')?;
    let cursor = cursor.map(|(position, place)| FeedCursor { position, place });
    match fair::read(http.query_string(), carts.feed(cursor, limit)).await? {
        FeedPage::Events(events, FeedCursor { position, place }) => {
            Ok(page(events, Some(format!("{position}-{place}"))))
        }
        FeedPage::Expired => Err(Problem::new(
            Code::CursorExpired,
            "cursor: events that follow it have expired; leave it out to go on from the oldest that is kept",
        )),
    }
}

/// A cursor is two numbers. Each route has its own `separator`, so that it refuses the other's cursors.
fn cursor_and_limit(
    carts: &Carts,
    http: &HttpRequest,
    separator: char,
) -> Result<(Option<(u64, u32)>, usize), Problem> {
    if !carts.keeps_history() {
        return Err(Problem::new(Code::NotFound, "history is off: set CARTBACK_HISTORY to a duration such as 7d"));
    }
    let EventQuery { limit, cursor } = request::query(http)?;
    let parse = |cursor: &str| {
        let (first, place) = cursor.split_once(separator)?;
        Some((first.parse().ok().filter(|&first| first < 1 << 53)?, place.parse().ok()?))
    };
    let invalid = || Problem::invalid("cursor", "must be a page's next_cursor");
    let cursor = cursor.map(|cursor| parse(&cursor).ok_or_else(invalid)).transpose()?;
    Ok((cursor, limit.unwrap_or(DEFAULT_LIMIT)))
}

fn page(events: EventsJson, next_cursor: Option<String>) -> HttpResponse {
    let end = format!(r#"],"next_cursor":{}}}"#, json!(next_cursor));
    let body = [br#"{"events":["#, &events.text[..], end.as_bytes()].concat();
    HttpResponse::Ok().content_type(ContentType::json()).body(body)
}
