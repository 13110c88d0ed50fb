//! The routes for live sessions. Their commands and cells are runs, and so are started through the routes for runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::io::ReaderStream;

use super::answer::{Answer, Download};
use super::body::{Sent, Upload};
use super::extract::{Named, Options, Shared};
use super::openapi::{Describe, Operation, Routes};
use super::sessions::Owner;
use crate::auth::Actor;
use crate::model::{
    DiskChange, DiskEntry, DiskRequest, InterpreterContext, LiveProcess, LiveRequest, Name, Problem, ProcessInput,
    SessionKey, SessionTerms, UsageSample,
};
use crate::runs::{Disk, LiveAccess, Processes};
use crate::service::Service;

const ROOT: &str = "/v1/sessions/{chat}/live";
const CHUNK_BYTES: usize = 256 << 10;

pub fn add_to(routes: &mut Routes) {
    routes.add("PUT /v1/sessions/{chat}/live", "open_live_session", "Open a live session, or resume it", open);
    routes.add("GET /v1/sessions/{chat}/live", "get_live_session", "Show a live session", show);
    routes.add("POST /v1/sessions/{chat}/live/pause", "pause_live_session", "Save it, and end its processes", pause);
    routes.add(
        "GET /v1/sessions/{chat}/live/activity",
        "get_live_activity",
        "List its commands, contexts and usage",
        activity,
    );
    routes.add(
        "POST /v1/sessions/{chat}/live/processes/{pid}",
        "send_to_process",
        "Send a command input or a signal",
        send,
    );
    routes.add("POST /v1/sessions/{chat}/live/contexts", "add_context", "Add an interpreter", add_context);
    routes.add("DELETE /v1/sessions/{chat}/live/contexts/{id}", "remove_context", "End an interpreter", remove_context);
    routes.add(
        "POST /v1/sessions/{chat}/live/disk",
        "ask_disk",
        "Look at, list, make, move or remove a path",
        ask_disk,
    );
    routes.add("GET /v1/sessions/{chat}/live/file", "read_live_file", "Download a file", read);
    routes.add("PUT /v1/sessions/{chat}/live/file", "write_live_file", "Write a file", write);
    routes.add("POST /v1/sessions/{chat}/live/watches", "add_watch", "Watch a folder", add_watch);
    routes.add(
        "GET /v1/sessions/{chat}/live/watches/{id}",
        "take_changes",
        "Take its changes since the last call",
        changes,
    );
    routes.add("DELETE /v1/sessions/{chat}/live/watches/{id}", "remove_watch", "End a watch", remove_watch);
}

/// Passes a request to one of these routes on to the replica that has its session.
pub async fn forward(State(service): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    if !request.extensions().get::<MatchedPath>().is_some_and(|route| route.as_str().starts_with(ROOT)) {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let (actor, key) = session_of(&mut parts).await?;
    let request = Request::from_parts(parts, body);
    match service.runs.live_sessions.other_owner(&actor, &key).await? {
        Some(owner) => owner.client.relay_request(request).await,
        None => Ok(next.run(request).await),
    }
}

async fn session_of(parts: &mut Parts) -> Result<(Actor, SessionKey), Problem> {
    let actor = Actor::from_request_parts(parts, &()).await?;
    let Named::<HashMap<String, String>>(path) = Named::from_request_parts(parts, &()).await?;
    let Options(Owner { agent }) = Options::from_request_parts(parts, &()).await?;
    let key = actor.session_of(agent, path["chat"].parse()?)?;
    Ok((actor, key))
}

impl FromRequestParts<Arc<Service>> for LiveAccess {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Problem> {
        let (actor, key) = session_of(parts).await?;
        let sessions = service.runs.live_sessions.clone();
        service.run_to_end(async move { sessions.enter(&actor, &key).await }).await
    }
}

impl Describe for LiveAccess {
    fn describe(operation: &mut Operation) {
        Actor::describe(operation);
        Options::<Owner>::describe(operation);
    }
}

#[derive(Serialize, JsonSchema)]
struct Done {}

async fn open(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Sent(request): Sent<LiveRequest>,
) -> Answer<SessionTerms> {
    let sessions = service.runs.live_sessions.clone();
    service.run_to_end(async move { sessions.open(&actor, chat, request).await.map(Json) }).await
}

async fn show(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(owner): Options<Owner>,
) -> Answer<SessionTerms> {
    service.runs.live_sessions.find(&actor.session_of(owner.agent, chat)?).await.map(Json)
}

async fn pause(State(service): Shared, actor: Actor, Named(chat): Named) -> Answer<SessionTerms> {
    let sessions = service.runs.live_sessions.clone();
    service.run_to_end(async move { sessions.pause(&actor, chat, true).await.map(Json) }).await
}

#[derive(Serialize, JsonSchema)]
struct Activity {
    processes: Vec<LiveProcess>,
    contexts: Vec<InterpreterContext>,
    /// Of the last hour, oldest first.
    usage: Vec<UsageSample>,
}

async fn activity(access: LiveAccess, _: Named) -> Json<Activity> {
    let session = &access.session;
    Json(Activity { processes: Processes(&access).list(), contexts: session.contexts(), usage: session.usage() })
}

async fn send(
    access: LiveAccess,
    Named((_, pid)): Named<(Name, u32)>,
    Sent(input): Sent<ProcessInput>,
) -> Answer<Done> {
    Processes(&access).send(pid, input).await.map(|()| Json(Done {}))
}

async fn add_context(
    access: LiveAccess,
    _: Named,
    Sent(context): Sent<InterpreterContext>,
) -> Answer<InterpreterContext> {
    access.session.add_context(context).map(Json)
}

async fn remove_context(access: LiveAccess, Named((_, id)): Named<(Name, Name)>) -> Answer<Done> {
    access.session.remove_context(&access.session.context(&id)?);
    Ok(Json(Done {}))
}

async fn ask_disk(access: LiveAccess, _: Named, Sent(request): Sent<DiskRequest>) -> Answer<Vec<DiskEntry>> {
    Disk(&access).ask(request).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// A relative path starts in the home folder.
    #[serde(default)]
    path: String,
}

async fn read(access: LiveAccess, _: Named, Options(Place { path }): Options<Place>) -> Result<Download, Problem> {
    Ok(Download::of_path(Body::from_stream(Disk(&access).read(&path).await?), &path))
}

async fn write(
    access: LiveAccess,
    _: Named,
    Options(Place { path }): Options<Place>,
    body: Upload,
) -> Answer<DiskEntry> {
    Disk(&access).write(&path, &BTreeMap::new(), ReaderStream::with_capacity(body.bytes, CHUNK_BYTES)).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WatchRequest {
    path: String,
    #[serde(default)]
    is_recursive: bool,
}

#[derive(Serialize, JsonSchema)]
struct NewWatch {
    id: Name,
}

async fn add_watch(access: LiveAccess, _: Named, Sent(request): Sent<WatchRequest>) -> Answer<NewWatch> {
    let disk = Disk(&access);
    Ok(Json(NewWatch { id: disk.keep(disk.watch(&request.path, request.is_recursive).await?) }))
}

async fn changes(access: LiveAccess, Named((_, id)): Named<(Name, Name)>) -> Answer<Vec<DiskChange>> {
    Disk(&access).changes_of_kept(&id).await.map(Json)
}

async fn remove_watch(access: LiveAccess, Named((_, id)): Named<(Name, Name)>) -> Answer<Done> {
    Disk(&access).end_kept(&id).map(|()| Json(Done {}))
}
