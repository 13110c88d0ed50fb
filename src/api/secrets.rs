//! The routes that set, list and delete secrets.

use axum::Json;
use axum::extract::State;
use tokio::io::AsyncReadExt;

use super::answer::Answer;
use super::body::Upload;
use super::extract::{Named, Options, Shared, malformed};
use super::openapi::Routes;
use crate::auth::Admin;
use crate::definitions::MAX_SECRET_BYTES;
use crate::model::{Page, Paging, SecretInfo, SecretName};

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/secrets", "list_secrets", "List the names of secrets", list);
    routes.add("PUT /v1/secrets/{name}", "set_secret", "Store the body as a secret's value", set);
    routes.add("DELETE /v1/secrets/{name}", "delete_secret", "Delete a secret", delete);
}

async fn list(State(service): Shared, admin: Admin, Options(paging): Options<Paging>) -> Answer<Page<SecretInfo>> {
    service.definitions.secrets.list(&admin, &paging).await.map(Json)
}

async fn set(State(service): Shared, admin: Admin, Named(name): Named<SecretName>, body: Upload) -> Answer<SecretInfo> {
    let mut value = Vec::new();
    // Reading one byte past the limit is enough for the service to reject the value as too large.
    body.bytes.take(MAX_SECRET_BYTES as u64 + 1).read_to_end(&mut value).await.map_err(malformed)?;
    service.changes.set_secret(&admin, &name, value.into()).await.map(Json)
}

async fn delete(State(service): Shared, admin: Admin, Named(name): Named<SecretName>) -> Answer<SecretInfo> {
    service.definitions.secrets.delete(&admin, &name).await.map(Json)
}
