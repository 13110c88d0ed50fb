//! The routes for operating the service: health, metrics, status, usage, backup, diagnosis and shutdown.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::answer::{Answer, Download};
use super::caller::IfKnown;
use super::extract::Shared;
use super::openapi::{Describe, Operation, Routes};
use super::work::{Outcome, Work};
use crate::auth::{Admin, Operator};
use crate::model::{Report, ServiceStatus, Usage};

const BACKUP_BUFFER_BYTES: usize = 1 << 20;
const OPEN_METRICS: &str = "application/openmetrics-text";

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /healthz", "health", "Answer while the service lives", health);
    routes.add("GET /readyz", "readiness", "Answer 503 unless a run could be served", readiness);
    routes.add("GET /metrics", "metrics", "Show the metrics, for Prometheus", metrics);
    routes.add("GET /v1/status", "status", "Show the service", status);
    routes.add("GET /v1/usage", "usage", "Show what the workspace's outputs and uploads take", usage);
    routes.add("GET /v1/backup", "backup", "Download all that is stored, but for the key to the secrets", backup);
    routes.add("POST /v1/doctor", "doctor", "Check the engine, and say how each cap is held on it", doctor);
    routes.add("POST /v1/stop", "stop", "Begin to stop the service", stop);
}

#[derive(Serialize, JsonSchema)]
struct Health {
    ok: bool,
}

async fn health(_: IfKnown) -> Json<Health> {
    Json(Health { ok: true })
}

async fn readiness(State(service): Shared, caller: IfKnown) -> Answer<Health> {
    let ready = match caller {
        Some(_) => service.lifecycle.check_ready().await,
        None => service.lifecycle.check_ready_for_stranger().await,
    };
    ready.map(|()| Json(Health { ok: true }))
}

struct Metrics(String);

impl IntoResponse for Metrics {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, format!("{OPEN_METRICS}; version=1.0.0; charset=utf-8"))], self.0).into_response()
    }
}

impl Describe for Metrics {
    fn describe(operation: &mut Operation) {
        operation.answer("200", "The metrics.", OPEN_METRICS, json!({"type": "string"}));
    }
}

async fn metrics(State(service): Shared, operator: Operator) -> Metrics {
    Metrics(service.metrics().to_text(&service.lifecycle.status(&operator)))
}

async fn status(State(service): Shared, operator: Operator) -> Json<ServiceStatus> {
    Json(service.lifecycle.status(&operator))
}

async fn usage(State(service): Shared, admin: Admin) -> Answer<Usage> {
    service.storage.usage(&admin).await.map(Json)
}

/// If the backup fails, the response is aborted, so that the client cannot mistake a partial archive for a complete
/// one.
async fn backup(State(service): Shared, operator: Operator) -> Download {
    let (reading, writing) = tokio::io::duplex(BACKUP_BUFFER_BYTES);
    let written = tokio::spawn(async move { service.storage.back_up(&operator, writing).await });
    let failure = written.into_stream().filter_map(async |outcome| match outcome {
        Ok(outcome) => outcome
            .inspect_err(|problem| tracing::warn!(%problem, "a backup failed"))
            .err()
            .map(|problem| Err(io::Error::other(problem))),
        Err(panic) => Some(Err(panic.into())),
    });
    Download::streaming(
        Body::from_stream(ReaderStream::with_capacity(reading, BACKUP_BUFFER_BYTES).chain(failure)),
        "hotbed.tar",
        "application/x-tar",
    )
}

async fn doctor(operator: Operator, work: Work) -> Outcome<Report> {
    work.answer(operator.lifetime().clone(), async move |service, updates, _| {
        Ok(service.doctor.examine(&operator, &updates).await)
    })
    .await
}

async fn stop(State(service): Shared, operator: Operator) -> Json<ServiceStatus> {
    Json(service.lifecycle.stop(&operator).await)
}
