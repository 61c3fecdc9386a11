//! Health, readiness and metrics. They need no key, and show no user data.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::RETRY_AFTER;
use actix_web::web::{Data, Json};
use serde::Serialize;
use utoipa::ToSchema;

use crate::metrics::METRICS;
use crate::service::{Ack, Carts};

pub const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Up,
    Down,
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: State,
}

#[derive(Serialize, ToSchema)]
pub struct Readiness {
    redis: State,
    mysql: State,
    ack: Ack,
}

pub async fn get_health() -> Json<Health> {
    Json(Health { status: State::Up })
}

/// Ready while Redis answers, so that a MySQL outage does not take cached carts offline.
pub async fn get_readiness(carts: Data<Carts>) -> HttpResponse {
    let state = |up| if up { State::Up } else { State::Down };
    let ready = carts.redis_is_up().await;
    let mut response = HttpResponse::Ok();
    if !ready {
        response.status(StatusCode::SERVICE_UNAVAILABLE).insert_header((RETRY_AFTER, "1"));
    }
    response.json(Readiness { redis: state(ready), mysql: state(carts.mysql_is_up()), ack: carts.ack.current().0 })
}

pub async fn get_metrics() -> HttpResponse {
    HttpResponse::Ok().content_type(METRICS_TYPE).body(METRICS.render())
}
