use axum::Json;
use axum::body::Bytes;
use axum::extract::State;

use super::Shared;
use super::extract::{Named, Workspace};
use crate::model::{Problem, SecretInfo, SecretName};

pub async fn list(State(service): Shared, Workspace(workspace): Workspace) -> Result<Json<Vec<SecretInfo>>, Problem> {
    service.secrets(&workspace).await.map(Json)
}

/// The body is the value itself.
pub async fn set(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(name): Named<SecretName>,
    value: Bytes,
) -> Result<Json<SecretInfo>, Problem> {
    service.set_secret(&workspace, &name, value.to_vec().into()).await.map(Json)
}

pub async fn delete(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(name): Named<SecretName>,
) -> Result<Json<SecretInfo>, Problem> {
    service.delete_secret(&workspace, &name).await.map(Json)
}
