//! Replies that carry a cart's version.

use actix_web::http::StatusCode;
use actix_web::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderValue};
use actix_web::web::Bytes;
use actix_web::{HttpResponse, HttpResponseBuilder};

use crate::cart::Version;
use crate::service::{Detail, Written};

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

pub fn written(written: &Written, detail: Detail) -> HttpResponse {
    let status = if detail == Detail::Whole { StatusCode::OK } else { StatusCode::NO_CONTENT };
    let mut response = versioned(status, written.cached.record.cart.version);
    if written.replayed {
        response.insert_header(REPLAYED);
    }
    match detail {
        Detail::Whole => with_cart(response, written.cached.record.cart.to_json().into()),
        Detail::VersionOnly => response.insert_header(("preference-applied", "return=minimal")).finish(),
    }
}
