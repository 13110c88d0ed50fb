//! The routes for uploaded files and for the outputs of runs.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{Answer, BYTES, Download};
use super::body::Upload;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use super::work::{Outcome, Work};
use crate::auth::Actor;
use crate::model::{FileInfo, ListedOutput, Name, Page, Paging, Problem, RelativePath, RunFilter};
use crate::runner::Caller;

pub fn add_to(routes: &mut Routes) {
    routes.add("POST /v1/files", "upload", "Store the body, for any number of runs to take as an input", upload);
    routes.add("GET /v1/files", "list_files", "List uploads, newest first", list);
    routes.add("GET /v1/files/{id}", "get_file", "Show an upload's size and checksum", show);
    routes.add("GET /v1/files/{id}/content", "download_file", "Download an upload", content);
    routes.add("DELETE /v1/files/{id}", "delete_file", "Delete an upload", delete);
    routes.add("GET /v1/outputs", "list_outputs", "List outputs, the newest run's first", outputs);
    routes.add("GET /v1/runs/{id}/outputs/{*path}", "download_output", "Download one output", output);
    routes.add(
        "GET /v1/runs/{id}/pack",
        "download_pack",
        "Download all of a run's outputs, end to end in their order",
        pack,
    );
}

async fn upload(actor: Actor, work: Work, Upload { bytes: input_bytes, announced, .. }: Upload) -> Outcome<FileInfo> {
    let answer = work.answer(actor.lifetime().clone(), async move |service, updates, cancel| {
        service.runs.uploads.upload(&actor, announced, Caller { input_bytes, updates, cancel }).await
    });
    answer.await
}

async fn list(State(service): Shared, actor: Actor, Options(paging): Options<Paging>) -> Answer<Page<FileInfo>> {
    service.runs.uploads.list(&actor, &paging).await.map(Json)
}

async fn show(State(service): Shared, actor: Actor, Named(id): Named) -> Answer<FileInfo> {
    service.runs.uploads.get(&actor, &id).await.map(|(info, _)| Json(info))
}

async fn content(State(service): Shared, actor: Actor, Named(id): Named) -> Result<Download, Problem> {
    Download::of(service.runs.uploads.get(&actor, &id).await?.1, &id, BYTES).await
}

async fn delete(State(service): Shared, actor: Actor, Named(id): Named) -> Answer<FileInfo> {
    service.runs.uploads.delete(&actor, &id).await.map(Json)
}

async fn outputs(
    State(service): Shared,
    actor: Actor,
    Options(filter): Options<RunFilter>,
    Options(paging): Options<Paging>,
) -> Answer<Page<ListedOutput>> {
    service.runs.outputs.list(&actor, filter, &paging).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    /// Leave out this many bytes at the start.
    #[serde(default)]
    offset: u64,
}

async fn output(
    State(service): Shared,
    actor: Actor,
    Named((id, path)): Named<(Name, RelativePath)>,
    Options(Resume { offset }): Options<Resume>,
) -> Result<Download, Problem> {
    let (output, bytes) = service.runs.outputs.get(&actor, &id, &path).await?;
    Download::of(bytes.skip(offset), path.file_name(), &output.media_type).await
}

async fn pack(State(service): Shared, actor: Actor, Named(id): Named) -> Result<Download, Problem> {
    Download::of(service.runs.outputs.pack(&actor, &id).await?, &id, BYTES).await
}
