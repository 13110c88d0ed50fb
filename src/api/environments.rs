use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;

use super::extract::{Named, Options, Workspace};
use super::{Shared, answer};
use crate::model::{EnvironmentInfo, Problem};

pub async fn list(State(service): Shared) -> Result<Json<Vec<EnvironmentInfo>>, Problem> {
    service.environments().map(Json)
}

pub async fn show(State(service): Shared, Named(name): Named) -> Result<Json<EnvironmentInfo>, Problem> {
    service.environment(&name).map(Json)
}

pub async fn build(State(service): Shared, Named(name): Named) -> Response {
    answer::stream(service, async move |service, updates, _| service.build(&name, &updates).await)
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
