//! The routes for sessions.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{Answer, Download};
use super::body::Sent;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use crate::auth::Actor;
use crate::model::{
    ForkRequest, HeldInput, ListedSession, Name, Page, Paging, Problem, RelativePath, SessionFile, SessionInfo,
};

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/sessions", "list_sessions", "List sessions, awake and asleep", list);
    routes.add(
        "GET /v1/sessions/{chat}/inputs",
        "list_held_inputs",
        "List the inputs that need not be sent again",
        inputs,
    );
    routes.add(
        "GET /v1/sessions/{chat}/files",
        "list_session_files",
        "List the files in a session's working folders",
        files,
    );
    routes.add("GET /v1/sessions/{chat}/files/{*path}", "download_session_file", "Download one of them", file);
    routes.add("POST /v1/sessions/{chat}/fork", "fork_session", "Copy a session into another chat", fork);
    routes.add("DELETE /v1/sessions/{chat}", "close_session", "Close a session, cancelling its live runs", close);
}

async fn list(State(service): Shared, actor: Actor, Options(paging): Options<Paging>) -> Answer<Page<ListedSession>> {
    service.runs.sessions.list(&actor, &paging).await.map(Json)
}

async fn inputs(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(paging): Options<Paging>,
) -> Answer<Page<HeldInput>> {
    service.runs.sessions.held_inputs(&actor, chat, &paging).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
pub struct Owner {
    /// The agent that owns the session. An admin sets this to reach an agent's session.
    pub agent: Option<Name>,
}

async fn files(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(owner): Options<Owner>,
    Options(paging): Options<Paging>,
) -> Answer<Page<SessionFile>> {
    let runs = service.runs.clone();
    service.run_to_end(async move { runs.session_files.list(&actor, chat, owner.agent, paging).await.map(Json) }).await
}

#[derive(Deserialize, JsonSchema)]
struct Folder {
    /// The message whose working folder has the file. The default is that of the session's last run.
    message: Option<Name>,
}

async fn file(
    State(service): Shared,
    actor: Actor,
    Named((chat, path)): Named<(Name, RelativePath)>,
    Options(owner): Options<Owner>,
    Options(folder): Options<Folder>,
) -> Result<Download, Problem> {
    let runs = service.runs.clone();
    let name = path.to_string();
    let read = async move { runs.session_files.read(&actor, chat, owner.agent, folder.message, path).await };
    let body = Body::from_stream(service.run_to_end(read).await?);
    Ok(Download::of_path(body, &name))
}

async fn fork(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(owner): Options<Owner>,
    Sent(request): Sent<ForkRequest>,
) -> Answer<SessionInfo> {
    let runs = service.runs.clone();
    service.run_to_end(async move { runs.session_forks.fork(&actor, chat, owner.agent, request).await.map(Json) }).await
}

async fn close(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(owner): Options<Owner>,
) -> Answer<SessionInfo> {
    service.runs.sessions.close(&actor, chat, owner.agent).await.map(Json)
}
