//! The service over HTTP, as the CLI speaks it on the local socket.

mod answer;
mod definitions;
mod environments;
mod extract;
mod lifetime;
mod runs;
mod secrets;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};

pub use answer::{Event, Refusal};
pub use lifetime::{FINGERPRINT_HEADER, Lifetime, serve};

use crate::model::ServiceStatus;
use crate::service::Service;

type Shared = State<Arc<Service>>;

fn routes(service: Arc<Service>) -> Router {
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/stop", post(stop))
        .route("/v1/doctor", post(doctor))
        .route("/v1/runs", get(runs::list).post(runs::start))
        .route("/v1/runs/{id}", get(runs::show).delete(runs::delete))
        .route("/v1/runs/{id}/outputs", get(runs::outputs))
        .route("/v1/runs/{id}/cancel", post(runs::cancel))
        .route("/v1/environments", get(environments::list))
        .route("/v1/environments/{name}", get(environments::show))
        .route("/v1/environments/{name}/build", post(environments::build))
        .route("/v1/environments/{name}/verify", post(environments::verify))
        .route("/v1/locks", post(environments::lock))
        .route("/v1/prune", post(environments::prune))
        .route("/v1/select", post(environments::select))
        .route("/v1/apply", post(definitions::apply))
        .route("/v1/definitions/{kind}", get(definitions::list))
        .route("/v1/definitions/{kind}/{name}", get(definitions::show).delete(definitions::delete))
        .route("/v1/snippets/{name}/render", post(definitions::render))
        .route("/v1/secrets", get(secrets::list))
        .route("/v1/secrets/{name}", put(secrets::set).delete(secrets::delete))
        .with_state(service)
}

async fn status(State(service): Shared) -> Json<ServiceStatus> {
    Json(service.status())
}

async fn stop(State(service): Shared) -> Json<ServiceStatus> {
    service.stopping().cancel();
    Json(service.status())
}

async fn doctor(State(service): Shared) -> Response {
    answer::stream(service, async |service, updates, _| Ok(service.doctor(&updates).await))
}
