//! The control plane's routes that describe sandboxes and snapshots.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::Shared;
use super::errors::{Error, query_of};
use crate::auth::Actor;
use crate::model::{Code, LiveState, LiveTerms, Name, Problem, SessionTerms, Time, WhenTimeIsUp};
use crate::service::Service;
use crate::web::origin_of;

/// The SDKs decide by this which features to use.
const ENVD_VERSION: &str = "0.6.4";
const DEFAULT_TEMPLATES: [&str; 2] = ["base", "code-interpreter-v1"];
const SNAPSHOT_PREFIX: &str = "snapshot.";
const MAX_PAGE_ITEMS: usize = 100;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/sandboxes", get(list))
        .route("/v2/sandboxes", get(list))
        .route("/sandboxes/{sandbox}", get(show))
        .route("/sandboxes/{sandbox}/metrics", get(metrics))
        .route("/snapshots", get(list_snapshots))
}

/// An id that is no name cannot be found.
pub fn chat_of(id: &str) -> Result<Name, Problem> {
    id.parse().map_err(|_| Problem::new(Code::NotFound, "the sandbox was not found", "Check its id."))
}

pub fn environment_of(template: &str) -> &str {
    let name = template.strip_suffix(":default").unwrap_or(template);
    if DEFAULT_TEMPLATES.contains(&name) { "default" } else { name }
}

pub fn chat_of_snapshot(name: &str) -> Result<Name, Problem> {
    format!("{SNAPSHOT_PREFIX}{}", name.strip_suffix(":default").unwrap_or(name)).parse()
}

pub fn describe_snapshot(terms: &SessionTerms) -> Value {
    let name = terms.info.key.chat.trim_start_matches(SNAPSHOT_PREFIX);
    json!({"snapshotID": name, "names": [name]})
}

pub async fn find_sandbox(service: &Service, actor: &Actor, id: &str) -> Result<SessionTerms, Problem> {
    let key = actor.session_in(chat_of(id)?);
    let terms = service.runs.live_sessions.find(&key).await?;
    if terms.live_state() == Some(LiveState::Snapshot) { Err(key.not_found()) } else { Ok(terms) }
}

/// With all that is needed to call the sandbox.
pub fn describe_fully(
    service: &Service,
    actor: &Actor,
    headers: &HeaderMap,
    terms: &SessionTerms,
) -> Result<Value, Problem> {
    let token = service.auth.issue_session_token(actor, &terms.info.key.chat)?;
    // Without a domain, an older SDK would send its code to E2B's cloud.
    let origin = origin_of(headers).unwrap_or_default();
    let domain = origin.split_once("://").map_or("localhost", |(_, host)| host.strip_prefix("api.").unwrap_or(host));
    let mut described = describe(terms);
    described["envdAccessToken"] = json!(token);
    described["trafficAccessToken"] = json!(token);
    described["domain"] = json!(domain);
    Ok(described)
}

fn describe(SessionTerms { info, memory, storage, live }: &SessionTerms) -> Value {
    let Some(live) = live else { return Value::Null };
    let on_timeout = if live.when_time_is_up == WhenTimeIsUp::Close { "kill" } else { "pause" };
    json!({
        "sandboxID": info.key.chat, "templateID": info.environment, "alias": info.environment, "clientID": "hotbed",
        "envdVersion": ENVD_VERSION, "state": state_of(live), "metadata": live.labels,
        "startedAt": in_microseconds(live.started_at), "endAt": in_microseconds(live.ends_at),
        "cpuCount": live.cpus, "memoryMB": memory.0 >> 20, "diskSizeMB": storage.0 >> 20,
        "allowInternetAccess": live.has_network, "pausedRetentionSeconds": null, "expiresAt": null,
        "lifecycle": {"onTimeout": on_timeout, "autoResume": live.resumes_on_use},
    })
}

/// Python reads no more digits.
pub fn in_microseconds(time: Time) -> String {
    format!("{:.6}", time.0)
}

fn state_of(live: &LiveTerms) -> &'static str {
    if live.state == LiveState::Paused { "paused" } else { "running" }
}

async fn show(
    State(service): Shared,
    Extension(actor): Extension<Actor>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, Error> {
    Ok(Json(describe_fully(&service, &actor, &headers, &find_sandbox(&service, &actor, &id).await?)?))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    /// A query string of its own, whose parts are encoded once more.
    #[serde(default)]
    metadata: String,
    template: Option<String>,
    started_after: Option<Time>,
    #[serde(rename = "sandboxID")]
    origin: Option<String>,
    name: Option<String>,
}

async fn list(State(service): Shared, Extension(actor): Extension<Actor>, uri: Uri) -> Result<Response, Error> {
    let filter: Filter = query_of(&uri)?;
    let pairs: Vec<(String, String)> = query_of(&uri)?;
    let states: Vec<_> =
        pairs.iter().filter(|(name, _)| name == "state").flat_map(|(_, list)| list.split(',')).collect();
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let labels = url::form_urlencoded::parse(filter.metadata.as_bytes());
    let labels: Vec<_> = labels.map(|(name, text)| (decode(&name), decode(&text))).collect();
    let is_wanted = |terms: &SessionTerms, live: &LiveTerms| {
        live.state != LiveState::Snapshot
            && (states.is_empty() || states.contains(&state_of(live)))
            && labels.iter().all(|(name, text)| live.labels.get(name) == Some(text))
            && filter.template.as_ref().is_none_or(|template| environment_of(template) == &*terms.info.environment)
            && filter.started_after.is_none_or(|time| live.started_at >= time)
    };
    page(&service, &actor, &uri, is_wanted, describe).await
}

async fn list_snapshots(
    State(service): Shared,
    Extension(actor): Extension<Actor>,
    uri: Uri,
) -> Result<Response, Error> {
    let filter: Filter = query_of(&uri)?;
    let is_wanted = |terms: &SessionTerms, live: &LiveTerms| {
        live.state == LiveState::Snapshot
            && filter.origin.as_deref().is_none_or(|origin| live.origin.as_deref() == Some(origin))
            && filter
                .name
                .as_ref()
                .is_none_or(|name| chat_of_snapshot(name).is_ok_and(|chat| chat == terms.info.key.chat))
    };
    page(&service, &actor, &uri, is_wanted, describe_snapshot).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Paging {
    order: Option<String>,
    limit: Option<usize>,
    next_token: Option<String>,
}

/// Newest first, unless the order is `asc`.
async fn page(
    service: &Service,
    actor: &Actor,
    uri: &Uri,
    is_wanted: impl Fn(&SessionTerms, &LiveTerms) -> bool,
    describe: fn(&SessionTerms) -> Value,
) -> Result<Response, Error> {
    let Paging { order, limit, next_token } = query_of(uri)?;
    let with_token = |terms: SessionTerms| {
        let live = terms.live.as_ref().filter(|live| is_wanted(&terms, live))?;
        Some((format!("{:020}-{}", live.started_at.0.as_nanosecond(), terms.info.key.chat), terms))
    };
    let mut found: Vec<_> = service.runs.live_sessions.list(actor).await?.into_iter().filter_map(with_token).collect();
    let is_ascending = order.as_deref() == Some("asc");
    let compare = |one: &String, other: &String| if is_ascending { one.cmp(other) } else { other.cmp(one) };
    found.retain(|(token, _)| next_token.as_ref().is_none_or(|first| compare(token, first).is_ge()));
    found.sort_by(|(one, _), (other, _)| compare(one, other));
    let size = limit.unwrap_or(MAX_PAGE_ITEMS).clamp(1, MAX_PAGE_ITEMS);
    let next = found.get(size).map(|(token, _)| [("x-next-token", token.clone())]);
    Ok((next, Json(Vec::from_iter(found.iter().take(size).map(|(_, terms)| describe(terms))))).into_response())
}

#[derive(Deserialize)]
struct Period {
    start: Option<i64>,
    end: Option<i64>,
}

async fn metrics(
    State(service): Shared,
    Extension(actor): Extension<Actor>,
    Path(id): Path<String>,
    uri: Uri,
) -> Result<Json<Vec<Value>>, Error> {
    let Period { start, end } = query_of(&uri)?;
    let SessionTerms { info, memory, storage, live } = find_sandbox(&service, &actor, &id).await?;
    let cpus = live.map_or(1, |live| live.cpus);
    let period = start.unwrap_or(i64::MIN)..=end.unwrap_or(i64::MAX);
    let samples = service.runs.live_sessions.usage(&info.key).into_iter();
    let described = samples.filter(|sample| period.contains(&sample.at.0.as_second())).map(|sample| {
        json!({
            "timestamp": in_microseconds(sample.at), "timestampUnix": sample.at.0.as_second(),
            "cpuCount": cpus, "cpuUsedPct": 100.0 * sample.cores / f64::from(cpus),
            "memUsed": sample.memory_bytes, "memTotal": memory.0, "memCache": 0,
            "diskUsed": sample.storage_bytes, "diskTotal": storage.0,
        })
    });
    Ok(Json(described.collect()))
}
