//! Replies that carry a cart's version.

use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderValue};
use actix_web::web::Bytes;
use actix_web::{HttpResponse, HttpResponseBuilder};

use crate::cart::{Effect, Version};
use crate::service::Written;

pub const REPLAYED: (&str, &str) = ("idempotent-replayed", "true");

pub fn versioned(status: StatusCode, version: Version) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    response.insert_header((ETAG, format!("\"{version}\"")));
    response.insert_header((CACHE_CONTROL, HeaderValue::from_static("private, no-cache")));
    response
}

pub fn with_cart(mut response: HttpResponseBuilder, json: Bytes) -> HttpResponse {
    response.insert_header((CONTENT_TYPE, HeaderValue::from_static("application/json"))).body(json)
}

/// `minimal` leaves the cart out.
pub fn written(written: &Written, minimal: bool) -> HttpResponse {
    let status = if minimal { StatusCode::NO_CONTENT } else { StatusCode::OK };
    let mut response = versioned(status, written.seen.cart().version);
    if written.effect == Effect::Replayed {
        response.insert_header(REPLAYED);
    }
    if minimal {
        return response.insert_header(("preference-applied", "return=minimal")).finish();
    }
    with_cart(response, written.seen.cached.json())
}
