//! The routes that make and serve links to outputs, for people who have no token.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::answer::{Answer, Download};
use super::body::Sent;
use super::caller::LINK;
use super::extract::{Named, Shared};
use super::invitation::OnSocket;
use super::openapi::{Describe, Routes};
use crate::auth::{Actor, Ticketed};
use crate::model::{Link, LinkRequest, Name, Problem, RelativePath};
use crate::web::origin_of;

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

impl Describe for HeaderMap {}

pub fn add_to(routes: &mut Routes) {
    routes.add("POST /v1/links", "create_link", "Make a link to an output that needs no token, for 30 minutes", create);
    routes.add(&format!("GET {LINK}"), "open_link", "Download the output of a link", open);
}

async fn create(
    State(service): Shared,
    actor: Actor,
    on_socket: OnSocket,
    headers: HeaderMap,
    Sent(LinkRequest { run, path, origin }): Sent<LinkRequest>,
) -> Answer<Link> {
    service.runs.outputs.get(&actor, &run, &path).await?;
    let origin = match (origin, on_socket) {
        (Some(origin), _) => origin,
        (None, Some(loopback)) => loopback.origin().await?,
        (None, None) => origin_of(&headers).unwrap_or_default(),
    };
    let workspace = &actor.workspace;
    let (ticket, expires_at) = service.auth.issue_ticket(&Ticketed { workspace, run: &run, path: &path })?;
    let url = format!(
        "{}/links/{workspace}/{run}/{ticket}/{}",
        origin.trim_end_matches('/'),
        utf8_percent_encode(&path, IN_PATH)
    );
    Ok(Json(Link { url, expires_at }))
}

async fn open(
    State(service): Shared,
    Named((workspace, run, ticket, path)): Named<(Name, Name, String, RelativePath)>,
) -> Result<Download, Problem> {
    let holder = service.auth.holder_of_ticket(&ticket, &Ticketed { workspace: &workspace, run: &run, path: &path })?;
    let (output, bytes) = service.runs.outputs.get(&holder, &run, &path).await?;
    Download::of(bytes, path.file_name(), &output.media_type).await
}
