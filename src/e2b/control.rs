//! The control plane's routes that create, change and kill sandboxes and snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{any, delete, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::Shared;
use super::errors::{Error, parse};
use super::listing::{chat_of, chat_of_snapshot, describe_fully, describe_snapshot, environment_of, find_sandbox};
use crate::auth::Actor;
use crate::model::{AnyVariables, Duration, LiveRequest, LiveState, Name, Problem, Size, WhenTimeIsUp};
use crate::service::Service;

const MAX_FORKS: u32 = 100;
const ALL_ADDRESSES: &str = "0.0.0.0/0";

type Caller = Extension<Actor>;
type Answer = Result<(StatusCode, Json<Value>), Error>;

pub fn routes() -> Router<Arc<Service>> {
    let mut router = Router::new()
        .route("/sandboxes", post(create))
        .route("/v2/sandboxes", post(create))
        .route("/sandboxes/{sandbox}", delete(kill))
        .route("/sandboxes/{sandbox}/connect", post(connect))
        .route("/v2/sandboxes/{sandbox}/connect", post(connect))
        .route("/sandboxes/{sandbox}/resume", post(connect))
        .route("/sandboxes/{sandbox}/timeout", post(set_timeout))
        .route("/sandboxes/{sandbox}/pause", post(pause))
        .route("/sandboxes/{sandbox}/fork", post(fork))
        .route("/sandboxes/{sandbox}/snapshots", post(snapshot))
        .route("/templates/{template}", delete(delete_snapshot))
        .route_layer(from_fn(run_to_end));
    let templates = ["/templates", "/templates/{template}/{*rest}", "/v2/templates/{*rest}", "/v3/templates"];
    for (paths, what, instead) in [
        (&templates[..], "template builds", "Define an environment, and use its name as the template."),
        (&["/volumes", "/volumes/{*rest}"], "volumes", "Pause the sandbox or take a snapshot to keep its files."),
        (
            &["/secrets", "/secrets/{*rest}"],
            "E2B's secrets",
            "Use `hotbed secret set`, and list it in the environment.",
        ),
        (&["/sandboxes/{sandbox}/network"], "changing a sandbox's network", "The environment's `network` decides."),
        (&["/sandboxes/{sandbox}/paused-retention"], "a retention for one sandbox", "`session_expiry` applies to all."),
        (&["/sandboxes/{sandbox}/logs", "/v2/sandboxes/{sandbox}/logs"], "logs", "Use `hotbed runs list --chat ID`."),
    ] {
        for path in paths {
            router = router.route(path, any(async move || Error::unsupported(what, instead)));
        }
    }
    router
}

/// None of these changes may be dropped halfway because its client has left.
async fn run_to_end(request: Request, next: Next) -> Response {
    tokio::spawn(next.run(request)).await.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NewSandbox {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<u64>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    metadata: Option<BTreeMap<String, String>>,
    env_vars: Option<AnyVariables>,
    auto_pause: Option<bool>,
    auto_pause_memory: Option<bool>,
    auto_resume: Value,
    #[serde(rename = "allow_internet_access")]
    allows_internet: Option<bool>,
    network: Value,
    mcp: Value,
    iam: Value,
    volume_mounts: Option<Vec<Value>>,
}

impl NewSandbox {
    fn into_request(self) -> Result<LiveRequest, Error> {
        if !self.mcp.is_null() || !self.iam.is_null() || self.volume_mounts.is_some_and(|mounts| !mounts.is_empty()) {
            let what = "an MCP gateway, identity tokens or volumes in a sandbox";
            return Err(Error::unsupported(what, "Put tools and secrets into the environment."));
        }
        let is_given = |name: &str| !["null", "[]", "{}"].contains(&&*self.network[name].to_string());
        let denies_all = self.network["denyOut"] == json!([ALL_ADDRESSES]);
        if ["allowOut", "rules", "egressProxy"].into_iter().any(is_given) || (is_given("denyOut") && !denies_all) {
            let instead = "List the hosts under the environment's `network`, or turn the network off altogether.";
            return Err(Error::unsupported("network rules for one sandbox", instead));
        }
        Ok(LiveRequest {
            memory: self.memory_mb.map(|count| Size::megabytes(count.into())),
            lifetime: self.timeout.map(Duration::seconds),
            when_time_is_up: Some(match (self.auto_pause, self.auto_pause_memory) {
                (Some(true), Some(false)) => WhenTimeIsUp::PauseFiles,
                (Some(true), _) => WhenTimeIsUp::Pause,
                _ => WhenTimeIsUp::Close,
            }),
            resumes_on_use: Some(self.auto_resume["enabled"] == true),
            has_network: Some(self.allows_internet != Some(false) && !denies_all),
            labels: Some(self.metadata.unwrap_or_default()),
            variables: self.env_vars.unwrap_or_default(),
            ..LiveRequest::default()
        })
    }
}

async fn create(State(service): Shared, Extension(actor): Caller, headers: HeaderMap, body: Bytes) -> Answer {
    let new: NewSandbox = parse(&body)?;
    let environment: Name = environment_of(&new.template).parse()?;
    let request = new.into_request()?;
    let sessions = &service.runs.live_sessions;
    let terms = match find_snapshot(&service, &actor, &environment).await {
        Ok(snapshot) => sessions.open_copy(&actor, snapshot, request).await?,
        Err(_) => {
            sessions.open(&actor, Name::generate(), LiveRequest { environment: Some(environment), ..request }).await?
        }
    };
    Ok((StatusCode::CREATED, Json(describe_fully(&service, &actor, &headers, &terms)?)))
}

/// Returns its chat.
async fn find_snapshot(service: &Service, actor: &Actor, name: &str) -> Result<Name, Problem> {
    let key = actor.session_in(chat_of_snapshot(name)?);
    let terms = service.runs.live_sessions.find(&key).await?;
    if terms.live_state() == Some(LiveState::Snapshot) { Ok(key.chat) } else { Err(key.not_found()) }
}

#[derive(Deserialize)]
struct Options {
    timeout: Option<u64>,
    /// Whether the Python variables are kept.
    memory: Option<bool>,
    count: Option<u32>,
    name: Option<String>,
}

impl Options {
    fn with_lifetime(&self) -> LiveRequest {
        LiveRequest { lifetime: self.timeout.map(Duration::seconds), ..LiveRequest::default() }
    }
}

async fn connect(
    State(service): Shared,
    Extension(actor): Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer {
    let options: Options = parse(&body)?;
    let before = find_sandbox(&service, &actor, &id).await?;
    let status = if before.live_state() == Some(LiveState::Paused) { StatusCode::CREATED } else { StatusCode::OK };
    let terms = service.runs.live_sessions.open(&actor, before.info.key.chat, options.with_lifetime()).await?;
    Ok((status, Json(describe_fully(&service, &actor, &headers, &terms)?)))
}

async fn set_timeout(
    State(service): Shared,
    Extension(actor): Caller,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<StatusCode, Error> {
    let lifetime = Duration::seconds(parse::<Options>(&body)?.timeout.unwrap_or_default());
    service.runs.live_sessions.set_lifetime(&actor, chat_of(&id)?, lifetime).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn pause(
    State(service): Shared,
    Extension(actor): Caller,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<StatusCode, Error> {
    let keeps_variables = parse::<Options>(&body)?.memory != Some(false);
    let was_paused = find_sandbox(&service, &actor, &id).await?.live_state() == Some(LiveState::Paused);
    match service.runs.live_sessions.pause(&actor, chat_of(&id)?, keeps_variables).await.map_err(Error::from) {
        // The SDKs take a conflict to mean that it was paused already.
        Err(error) if error.status == StatusCode::CONFLICT && !was_paused => {
            Err(Error { status: StatusCode::INTERNAL_SERVER_ERROR, ..error })
        }
        paused => paused.map(|_| StatusCode::NO_CONTENT),
    }
}

async fn kill(State(service): Shared, Extension(actor): Caller, Path(id): Path<String>) -> Result<StatusCode, Error> {
    service.runs.live_sessions.close(&actor, chat_of(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn fork(
    State(service): Shared,
    Extension(actor): Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Answer {
    let options: Options = parse(&body)?;
    let chat = find_sandbox(&service, &actor, &id).await?.info.key.chat;
    let count = options.count.unwrap_or(1);
    if count > MAX_FORKS {
        return Err(Problem::invalid(format!("at most {MAX_FORKS} forks are made at once"), "Ask for fewer.").into());
    }
    let mut results = Vec::new();
    for _ in 0..count {
        results.push(match service.runs.live_sessions.open_copy(&actor, chat.clone(), options.with_lifetime()).await {
            Ok(terms) => json!({"sandbox": describe_fully(&service, &actor, &headers, &terms)?}),
            Err(problem) => json!({"error": Error::from(problem).to_json()}),
        });
    }
    Ok((StatusCode::CREATED, Json(results.into())))
}

async fn snapshot(State(service): Shared, Extension(actor): Caller, Path(id): Path<String>, body: Bytes) -> Answer {
    let name = parse::<Options>(&body)?.name.unwrap_or_else(|| Name::generate().to_string());
    let terms = service.runs.live_sessions.snapshot(&actor, chat_of(&id)?, chat_of_snapshot(&name)?).await?;
    Ok((StatusCode::CREATED, Json(describe_snapshot(&terms))))
}

async fn delete_snapshot(
    State(service): Shared,
    Extension(actor): Caller,
    Path(name): Path<String>,
) -> Result<StatusCode, Error> {
    service.runs.live_sessions.close(&actor, find_snapshot(&service, &actor, &name).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}
