//! What a request says in its path, its headers and its query.

use std::future::{Ready, ready};
use std::str::FromStr;

use actix_web::dev::Payload;
use actix_web::http::header::{HeaderMap, HeaderName, IF_MATCH, IF_NONE_MATCH};
use actix_web::{FromRequest, HttpRequest};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use validator::Validate;

use super::json::first_violation;
use super::problem::Problem;
use crate::cart::{Conditions, IdempotencyKey, InvalidId, Precondition, UserId, Version};
use crate::service::Detail;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const PREFER: HeaderName = HeaderName::from_static("prefer");
const MAX_KEY_BYTES: usize = 255;

/// A request on `/v1/carts/{user_id}` or below.
pub struct CartRequest {
    pub user: UserId,
    pub detail: Detail,
    pub precondition: Precondition,
    key: Option<IdempotencyKey>,
    http: HttpRequest,
}

impl CartRequest {
    /// The id in `/v1/carts/{user_id}/things/{id}`.
    pub fn child_id<Id: FromStr<Err = InvalidId>>(&self, name: &str) -> Result<Id, Problem> {
        path_id(&self.http, 5, name)
    }

    /// `meaning` is what the request asks for, to tell a repeat from another use of its key.
    pub fn conditions(&self, meaning: &impl Serialize) -> Conditions {
        Conditions { precondition: self.precondition.clone(), key: self.key.map(|key| key.bind(meaning)) }
    }

    pub fn already_has(&self, version: Version) -> bool {
        tags(self.http.headers(), &IF_NONE_MATCH).any(|tag| tag == b"*" || parse_version(tag) == Some(version))
    }

    fn new(http: &HttpRequest) -> Result<Self, Problem> {
        let headers = http.headers();
        let preferences = headers.get_all(PREFER).flat_map(|value| value.to_str().unwrap_or("").split([',', ';']));
        let mut preferences = preferences.filter_map(|preference| preference.split_once('='));
        let minimal = preferences.any(|(name, value)| {
            name.trim().eq_ignore_ascii_case("return") && value.trim().trim_matches('"').eq_ignore_ascii_case("minimal")
        });
        Ok(Self {
            user: path_id(http, 3, "user_id")?,
            detail: if minimal { Detail::VersionOnly } else { Detail::Whole },
            precondition: precondition(headers),
            key: idempotency_key(headers)?,
            http: http.clone(),
        })
    }
}

impl FromRequest for CartRequest {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(http: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::new(http))
    }
}

/// Decodes the raw path ourselves: actix would replace invalid UTF-8, and so mix up two ids.
pub fn path_id<Id: FromStr<Err = InvalidId>>(http: &HttpRequest, segment: usize, name: &str) -> Result<Id, Problem> {
    let encoded = http.uri().path().split('/').nth(segment).unwrap_or_default();
    let id = percent_decode_str(encoded).decode_utf8().map_err(|_| Problem::invalid(name, "must be UTF-8"))?;
    id.parse().map_err(|rule| Problem::invalid(name, rule))
}

pub fn query<T: DeserializeOwned + Validate>(http: &HttpRequest) -> Result<T, Problem> {
    // An empty value, as in `?limit=&cursor=`, is one that was left out.
    let pairs = url::form_urlencoded::parse(http.query_string().as_bytes()).filter(|(_, value)| !value.is_empty());
    let pairs = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(pairs.as_bytes()));
    let query: T =
        serde_path_to_error::deserialize(pairs).map_err(|error| Problem::invalid(error.path(), error.inner()))?;
    query.validate().map_err(|errors| first_violation(&errors))?;
    Ok(query)
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<IdempotencyKey>, Problem> {
    let mut keys = headers.get_all(IDEMPOTENCY_KEY).map(|value| unquote(value.as_bytes()));
    let Some(key) = keys.next() else { return Ok(None) };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) || keys.any(|other| other != key) {
        return Err(Problem::invalid("Idempotency-Key", format_args!("must be one key of 1 to {MAX_KEY_BYTES} bytes")));
    }
    Ok(Some(IdempotencyKey::new(key)))
}

/// A tag that is not a version matches no cart.
fn precondition(headers: &HeaderMap) -> Precondition {
    let is_any = |name| tags(headers, name).any(|tag| tag == b"*");
    let versions = |name| headers.contains_key(name).then(|| tags(headers, name).filter_map(parse_version).collect());
    let (if_match, if_none_match) = (&IF_MATCH, &IF_NONE_MATCH);
    let mut precondition = Precondition { one_of: versions(if_match), none_of: versions(if_none_match) };
    if precondition.one_of.is_some() && is_any(if_match) {
        precondition.one_of = None;
    }
    if precondition.none_of.is_some() && is_any(if_none_match) {
        precondition.require(0);
    }
    precondition
}

fn tags<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> {
    headers.get_all(name).flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// A proxy that compresses turns `"7"` into `W/"7"`, so both count.
fn parse_version(tag: &[u8]) -> Option<Version> {
    str::from_utf8(unquote(tag.strip_prefix(b"W/").unwrap_or(tag))).ok()?.parse().ok()
}

fn unquote(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(text)
}
