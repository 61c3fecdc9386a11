//! Errors as RFC 9457 problems. No SQL, host name or secret ever gets into one.

use std::fmt;

use actix_web::http::StatusCode;
use actix_web::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use actix_web::{HttpResponse, ResponseError};
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::versioned;
use crate::cart::{CheckoutId, Refusal, SupersededBy, Version};
use crate::metrics::METRICS;
use crate::outage::Unavailable;
use crate::service::Error;

/// The stable name of an error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    MalformedRequest,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    TooManyLines,
    QuantityLimit,
    CartTooLarge,
    CartEmpty,
    LineUnavailable,
    CheckoutHeld,
    TooManyHolds,
    CheckoutSuperseded,
    CheckoutCompleted,
    CheckoutCancelled,
    CursorExpired,
    VersionMismatch,
    BodyTooLarge,
    UnsupportedMediaType,
    InvalidRequest,
    IdempotencyKeyReused,
    Unavailable,
}

impl Code {
    pub fn status_and_title(self) -> (u16, &'static str) {
        match self {
            Self::MalformedRequest => (400, "The request cannot be read"),
            Self::Unauthenticated => (401, "A valid key is needed"),
            Self::Forbidden => (403, "The key's role does not allow this"),
            Self::NotFound => (404, "Not found"),
            Self::MethodNotAllowed => (405, "Method not allowed"),
            Self::TooManyLines => (409, "The cart would have too many lines"),
            Self::QuantityLimit => (409, "The line would pass its quantity limit"),
            Self::CartTooLarge => (409, "The cart or its metadata would be too large"),
            Self::CartEmpty => (409, "The cart is empty"),
            Self::LineUnavailable => (409, "The cart lacks a chosen line"),
            Self::CheckoutHeld => (409, "Another checkout holds one of the lines"),
            Self::TooManyHolds => (409, "The cart has too many holds"),
            Self::CheckoutSuperseded => (409, "The checkout is superseded"),
            Self::CheckoutCompleted => (409, "The checkout is already completed"),
            Self::CheckoutCancelled => (409, "The checkout is cancelled"),
            Self::CursorExpired => (410, "Events that follow the cursor have expired"),
            Self::VersionMismatch => (412, "The cart is at another version"),
            Self::BodyTooLarge => (413, "The body is too large"),
            Self::UnsupportedMediaType => (415, "The body must be JSON"),
            Self::InvalidRequest => (422, "The request is not valid"),
            Self::IdempotencyKeyReused => (422, "The idempotency key belongs to another request"),
            Self::Unavailable => (503, "Try again"),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    status: u16,
    title: &'static str,
    /// Names the field and the rule.
    detail: String,
    code: Code,
    /// For `checkout_held`: the checkout that holds the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    checkout_id: Option<CheckoutId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    superseded_by: Option<SupersededBy>,
    #[serde(skip)]
    version: Option<Version>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let (status, title) = code.status_and_title();
        Self { status, title, detail: detail.into(), code, checkout_id: None, superseded_by: None, version: None }
    }

    pub fn code(&self) -> Code {
        self.code
    }

    pub fn invalid(field: impl fmt::Display, rule: impl fmt::Display) -> Self {
        Self::new(Code::InvalidRequest, format!("{field}: {rule}"))
    }

    /// For a request whose lines came from the body's `list`.
    pub fn in_list(list: &str, error: Error) -> Self {
        let index = match &error {
            Error::Refused(refusal) => refusal.index(),
            Error::Unavailable(_) => None,
        };
        let mut problem = Self::from(error);
        if let Some(index) = index {
            problem.detail.insert_str(0, &format!("{list}[{index}]."));
        }
        problem
    }
}

fn code_of(refusal: &Refusal) -> Code {
    match refusal {
        Refusal::VersionMismatch(_) => Code::VersionMismatch,
        Refusal::KeyReused => Code::IdempotencyKeyReused,
        Refusal::QuantityTooLarge { .. }
        | Refusal::NestedAddOn { .. }
        | Refusal::OtherParent { .. }
        | Refusal::AddOnMovedAlone { .. }
        | Refusal::MergeIntoItself => Code::InvalidRequest,
        Refusal::QuantityLimit { .. } | Refusal::ProductLimit { .. } => Code::QuantityLimit,
        Refusal::TooManyLines(_) => Code::TooManyLines,
        Refusal::CartEmpty => Code::CartEmpty,
        Refusal::CartTooLarge | Refusal::MetadataTooLarge { .. } => Code::CartTooLarge,
        Refusal::NoSuchLine { .. } | Refusal::NoSuchParent { .. } | Refusal::NoSuchCheckout => Code::NotFound,
        Refusal::InAddOn { refusal, .. } => code_of(refusal),
        Refusal::LineUnavailable { .. } | Refusal::AddOnBoughtAlone { .. } => Code::LineUnavailable,
        Refusal::CheckoutHeld(_) => Code::CheckoutHeld,
        Refusal::TooManyHolds(_) => Code::TooManyHolds,
        Refusal::CheckoutCompleted => Code::CheckoutCompleted,
        Refusal::CheckoutCancelled => Code::CheckoutCancelled,
        Refusal::CheckoutSuperseded(_) => Code::CheckoutSuperseded,
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let mut problem = Self::new(code_of(&refusal), refusal.to_string());
        match refusal {
            Refusal::VersionMismatch(version) => problem.version = Some(version),
            Refusal::CheckoutHeld(holder) => problem.checkout_id = Some(holder),
            Refusal::CheckoutSuperseded(cause) => problem.superseded_by = Some(cause),
            _ => {}
        }
        problem
    }
}

impl From<Unavailable> for Problem {
    fn from(error: Unavailable) -> Self {
        let cause = match error {
            Unavailable::Redis(_) => "Redis is unavailable or full".into(),
            Unavailable::MySql(_) => "MySQL is unavailable".into(),
            Unavailable::Overloaded => {
                METRICS.requests_shed.inc();
                error.to_string()
            }
            Unavailable::TimedOut | Unavailable::Unconfirmed => error.to_string(),
            Unavailable::Damaged => {
                return Self::new(Code::Unavailable, "this cart is damaged; /v1/admin/status says more");
            }
            Unavailable::Refused => "MySQL refuses to store this cart, and /v1/admin/status says why".into(),
        };
        Self::new(Code::Unavailable, cause + "; a write may have happened, so repeat it with the same Idempotency-Key")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Unavailable(error) => error.into(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).expect("every code has a valid status")
    }

    fn error_response(&self) -> HttpResponse {
        let status = self.status_code();
        let mut response =
            self.version.map_or_else(|| HttpResponse::build(status), |version| versioned(status, version));
        match self.code {
            Code::Unauthenticated => response.insert_header((WWW_AUTHENTICATE, "Bearer")),
            Code::Unavailable => response.insert_header((RETRY_AFTER, "1")),
            _ => &mut response,
        };
        response.content_type("application/problem+json").json(self)
    }
}
