use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use futures_util::TryStreamExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::{ReaderStream, StreamReader};

use super::extract::{MAX_JSON_BYTES, Named, Options, Workspace, malformed};
use super::{Shared, answer};
use crate::model::{Problem, Run, RunFilter, RunSummary};
use crate::runner::Caller;

const DOWNLOAD_CHUNK_BYTES: usize = 256 << 10;

/// The body is the request as one line of JSON, then the inputs' bytes, which go straight to the sandbox.
pub async fn start(State(service): Shared, Workspace(workspace): Workspace, body: Body) -> Result<Response, Problem> {
    let mut body = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    let mut line = Vec::new();
    (&mut body).take(MAX_JSON_BYTES as u64).read_until(b'\n', &mut line).await.map_err(malformed)?;
    let request = serde_json::from_slice(&line).map_err(malformed)?;
    Ok(answer::stream(service, async move |service, updates, cancel| {
        let outcome = service.run(&workspace, request, Caller { input_bytes: &mut body, updates, cancel }).await;
        // Closing on a client that is still sending would show it a broken pipe instead of the answer.
        tokio::spawn(async move { tokio::io::copy_buf(&mut body, &mut tokio::io::sink()).await });
        outcome
    }))
}

pub async fn list(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Options(filter): Options<RunFilter>,
) -> Result<Json<Vec<RunSummary>>, Problem> {
    service.runs(&workspace, &filter).await.map(Json)
}

pub async fn show(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(id): Named,
) -> Result<Json<Run>, Problem> {
    service.find_run(&workspace, &id).await.map(Json)
}

pub async fn outputs(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(id): Named,
) -> Result<Body, Problem> {
    let bytes = service.output_bytes(&workspace, &id).await?;
    Ok(Body::from_stream(ReaderStream::with_capacity(bytes, DOWNLOAD_CHUNK_BYTES)))
}

pub async fn cancel(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(id): Named,
) -> Result<Json<Run>, Problem> {
    service.cancel_run(&workspace, &id).await.map(Json)
}

pub async fn delete(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(id): Named,
) -> Result<Json<RunSummary>, Problem> {
    service.delete_run(&workspace, &id).await.map(Json)
}
