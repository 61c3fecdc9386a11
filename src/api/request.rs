//! What a request says in its path, its headers and its query.

use std::borrow::Cow;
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
use crate::cart::{Actor, Conditions, IdempotencyKey, InvalidId, LineId, Precondition, UserId, Version};

const ACTOR: HeaderName = HeaderName::from_static("cartback-actor");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const PREFER: HeaderName = HeaderName::from_static("prefer");
const MAX_KEY_BYTES: usize = 255;

/// A request's path and headers.
pub struct Request {
    /// It asks for no cart in the reply.
    pub minimal: bool,
    pub precondition: Precondition,
    pub actor: Option<Actor>,
    key: Option<IdempotencyKey>,
    http: HttpRequest,
}

impl Request {
    pub fn user(&self) -> Result<UserId, Problem> {
        self.id("user_id")
    }

    /// `None` on a route that has no user in its path.
    pub fn user_if_named(&self) -> Result<Option<UserId>, Problem> {
        self.http.match_info().get("user_id").map(|_| self.user()).transpose()
    }

    pub fn line_id(&self) -> Result<LineId, Problem> {
        Ok(LineId::parse(&self.segment("line_id")?))
    }

    /// The id that the route's path calls `name`.
    pub fn id<Id: FromStr<Err = InvalidId>>(&self, name: &str) -> Result<Id, Problem> {
        self.segment(name)?.parse().map_err(|rule| Problem::invalid(name, rule))
    }

    /// `meaning` is what the request asks for, to tell a repeat from another use of its key.
    /// Stored keys hold a digest of it, so a request's meaning must never be spelled in another way.
    pub fn conditions(&self, meaning: &impl Serialize) -> Conditions {
        let key = self.key.map(|key| key.bind(meaning));
        Conditions { precondition: self.precondition.clone(), key, actor: self.actor.clone() }
    }

    pub fn already_has(&self, version: Version) -> bool {
        tags(self.http.headers(), &IF_NONE_MATCH).any(|tag| tag == b"*" || parse_version(tag) == Some(version))
    }

    /// Decodes the raw path: actix would replace invalid UTF-8, and so mix up two ids.
    fn segment(&self, name: &str) -> Result<Cow<'_, str>, Problem> {
        // After `/v1/carts`, `/v1/checkouts` or `/v1/admin/users`, ids and fixed words take turns.
        let path = self.http.uri().path();
        let segments =
            path.split('/').skip(if self.http.match_info().as_str().starts_with("/v1/admin/") { 4 } else { 3 });
        let names = self.http.match_info().iter().map(|(name, _)| name);
        let named = names.zip(segments.step_by(2)).find(|(known, _)| *known == name);
        let encoded = named.map_or("", |(_, segment)| segment);
        percent_decode_str(encoded).decode_utf8().map_err(|_| Problem::invalid(name, "must be UTF-8"))
    }

    fn new(http: &HttpRequest) -> Result<Self, Problem> {
        let headers = http.headers();
        Ok(Self {
            minimal: prefers_minimal(headers),
            precondition: precondition(headers),
            actor: actor(headers)?,
            key: idempotency_key(headers)?,
            http: http.clone(),
        })
    }
}

impl FromRequest for Request {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(http: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::new(http))
    }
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

fn actor(headers: &HeaderMap) -> Result<Option<Actor>, Problem> {
    let Some(name) = headers.get(ACTOR) else { return Ok(None) };
    Actor::parse(name.as_bytes()).map_err(|rule| Problem::invalid("Cartback-Actor", rule))
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<IdempotencyKey>, Problem> {
    let mut keys = headers.get_all(IDEMPOTENCY_KEY).map(|value| unquote(value.as_bytes()));
    let Some(key) = keys.next() else { return Ok(None) };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) || keys.any(|other| other != key) {
        return Err(Problem::invalid("Idempotency-Key", format_args!("must be one key of 1 to {MAX_KEY_BYTES} bytes")));
    }
    Ok(Some(IdempotencyKey::new(key)))
}

fn prefers_minimal(headers: &HeaderMap) -> bool {
    let preferences = headers.get_all(PREFER).flat_map(|value| value.to_str().unwrap_or("").split([',', ';']));
    preferences.filter_map(|preference| preference.split_once('=')).any(|(name, value)| {
        name.trim().eq_ignore_ascii_case("return") && value.trim().trim_matches('"').eq_ignore_ascii_case("minimal")
    })
}

/// A tag that is not a version matches no cart. `*` matches every cart that has been written.
fn precondition(headers: &HeaderMap) -> Precondition {
    let is_any = |name| tags(headers, name).any(|tag| tag == b"*");
    let versions = |name| headers.contains_key(name).then(|| tags(headers, name).filter_map(parse_version).collect());
    let if_match = &IF_MATCH;
    let if_none_match = &IF_NONE_MATCH;
    let mut precondition = Precondition { one_of: versions(if_match), none_of: versions(if_none_match) };
    if precondition.one_of.is_some() && is_any(if_match) {
        precondition.one_of = None;
        precondition.none_of.get_or_insert_default().push(0);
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
