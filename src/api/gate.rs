//! What every request passes through: its key, room in memory, a deadline, an id and the metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::ResponseError;
use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::middleware::Next;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::auth::{Keys, Role};
use super::problem::Problem;
use crate::metrics::{self, METRICS};
use crate::outage::Unavailable;

/// Leaves time for the 503 to arrive within 5 s.
pub const DEADLINE: Duration = Duration::from_millis(4500);
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_REQUEST_ID_BYTES: usize = 128;

/// A request takes one unit, and its body one more for each full `UNIT_BYTES`: 64 MiB in all.
static ROOM: Semaphore = Semaphore::const_new(4096);
const UNIT_BYTES: usize = 16 << 10;

/// A body's share of the memory for requests.
#[derive(Default)]
pub struct Room(Vec<SemaphorePermit<'static>>);

impl Room {
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Unavailable> {
        while self.0.len() < bytes / UNIT_BYTES {
            self.0.push(take_unit()?);
        }
        Ok(())
    }
}

fn take_unit() -> Result<SemaphorePermit<'static>, Unavailable> {
    ROOM.try_acquire().map_err(|_| Unavailable::Overloaded)
}

pub struct Gate {
    route: metrics::Route,
    durations: Histogram,
    access: Option<(Arc<Keys>, Role)>,
    deadline: Duration,
}

impl Gate {
    pub fn new(route: metrics::Route, access: Option<(Arc<Keys>, Role)>, deadline: Duration) -> Self {
        let durations = METRICS.request_duration_seconds.get_or_create_owned(&route);
        Self { route, durations, access, deadline }
    }

    pub async fn pass(&self, request: ServiceRequest, next: Next<BoxBody>) -> ServiceResponse {
        let started = Instant::now();
        let http = request.request().clone();
        let response = self.admit(request, next).await;
        let mut response =
            response.unwrap_or_else(|problem| ServiceResponse::new(http.clone(), problem.error_response()));

        let given = http.headers().get(REQUEST_ID).filter(|id| (1..=MAX_REQUEST_ID_BYTES).contains(&id.len()));
        let id = given.cloned().unwrap_or_else(|| HeaderValue::from(rand::random::<u64>()));
        let (metrics::Route { route, method }, status) = (self.route.clone(), response.status().as_u16());
        let seconds = started.elapsed().as_secs_f64();
        tracing::debug!(request_id = id.to_str().unwrap_or("?"), method, route, status, seconds, "request");
        self.durations.observe(seconds);
        METRICS.requests.get_or_create(&metrics::Response { route, method, status }).inc();
        response.headers_mut().insert(REQUEST_ID, id);
        response
    }

    async fn admit(&self, request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, Problem> {
        // Probes take no room, so an overloaded instance is not also declared dead.
        let _unit = match &self.access {
            Some((keys, role)) => {
                keys.check(request.headers(), *role)?;
                Some(take_unit()?)
            }
            None => None,
        };
        match tokio::time::timeout(self.deadline, next.call(request)).await {
            Ok(Ok(response)) => Ok(response),
            // Handlers turn their own errors into responses.
            Ok(Err(_)) | Err(_) => Err(Unavailable::TimedOut.into()),
        }
    }
}
