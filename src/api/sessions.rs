//! The routes that list and close sessions.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::Answer;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use crate::auth::Actor;
use crate::model::{HeldInput, Name, Page, Paging, SessionInfo};

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/sessions", "list_sessions", "List open sessions", list);
    routes.add(
        "GET /v1/sessions/{chat}/inputs",
        "list_held_inputs",
        "List the inputs that need not be sent again",
        inputs,
    );
    routes.add("DELETE /v1/sessions/{chat}", "close_session", "Close a session, cancelling its live runs", close);
}

async fn list(State(service): Shared, actor: Actor, Options(paging): Options<Paging>) -> Answer<Page<SessionInfo>> {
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
struct Owner {
    /// The agent that owns the session. An admin sets this to close an agent's session.
    agent: Option<Name>,
}

async fn close(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(owner): Options<Owner>,
) -> Answer<SessionInfo> {
    service.runs.sessions.close(&actor, chat, owner.agent).await.map(Json)
}
