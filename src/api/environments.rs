use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;

use super::extract::{Named, Options, Sent, Workspace};
use super::{Shared, answer};
use crate::model::{EnvironmentInfo, LockRequest, Problem, Task};

pub async fn list(
    State(service): Shared,
    Workspace(workspace): Workspace,
) -> Result<Json<Vec<EnvironmentInfo>>, Problem> {
    service.environments(&workspace).await.map(Json)
}

pub async fn show(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(name): Named,
) -> Result<Json<EnvironmentInfo>, Problem> {
    service.environment(&workspace, &name).await.map(Json)
}

pub async fn build(State(service): Shared, Workspace(workspace): Workspace, Named(name): Named) -> Response {
    answer::stream(service, async move |service, updates, _| service.build(&workspace, &name, &updates).await)
}

pub async fn lock(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Sent(request): Sent<LockRequest>,
) -> Response {
    answer::stream(service, async move |service, updates, _| service.lock(&workspace, request, &updates).await)
}

pub async fn prune(State(service): Shared) -> Result<Json<Vec<String>>, Problem> {
    service.prune_images().await.map(Json)
}

pub async fn select(State(service): Shared, Workspace(workspace): Workspace, Sent(task): Sent<Task>) -> Response {
    answer::stream(service, async move |service, updates, _| service.select(&workspace, task, &updates).await)
}

#[derive(Deserialize)]
pub struct VerifyOptions {
    #[serde(default)]
    full: bool,
}

pub async fn verify(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(name): Named,
    Options(options): Options<VerifyOptions>,
) -> Response {
    answer::stream(service, async move |service, updates, cancel| {
        service.verify(&workspace, &name, options.full, &updates, &cancel).await
    })
}
