//! All routes together, with the layers that every request passes through.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::Method;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};

use super::extract::Options;
use super::openapi::Routes;
use super::{
    access, body, caller, definitions, environments, events, files, handlers, invitation, links, live, operations,
    runs, secrets, sessions,
};
use crate::auth::{self, Actor, Transport};
use crate::client::Client;
use crate::model::{Code, Duration, Problem};
use crate::service::Service;
use crate::web::WhyRefused;
use crate::{console, e2b, mcp};

const MAX_LOGGED_CHARACTERS: usize = 500;

fn routes() -> Routes {
    let mut routes = Routes::default();
    let tables = [
        runs::add_to,
        files::add_to,
        links::add_to,
        sessions::add_to,
        live::add_to,
        environments::add_to,
        definitions::add_to,
        handlers::add_to,
        events::add_to,
        secrets::add_to,
        access::add_to,
        invitation::add_to,
        operations::add_to,
    ];
    for add_to in tables {
        add_to(&mut routes);
    }
    routes.add("GET /openapi.json", "openapi", "Show this document", async |_: Actor| Json(document()));
    routes
}

pub fn document() -> serde_json::Value {
    routes().into_document()
}

#[derive(serde::Deserialize)]
struct McpOptions {
    answer_within: Option<Duration>,
}

/// MCP tools call the API through `own_client` with their caller's token, so they have only that caller's rights.
pub fn router(service: Arc<Service>, transport: Transport, own_client: Client) -> Router {
    let mcp = async move |actor: Actor, Options(options): Options<McpOptions>, request: Request| {
        let client = own_client.acting_as(auth::bearer(request.headers()), Some(actor.workspace.clone()))?;
        let answer_within = options.answer_within.unwrap_or(mcp::ANSWER_WITHIN);
        Ok::<_, Problem>(mcp::answer_http(client, request, body::MAX_AGENT_JSON, answer_within).await.into_response())
    };
    let refuse = |code, message| async move || Problem::new(code, message, "/openapi.json lists every route.");
    routes()
        .into_router()
        .route("/mcp", any(mcp))
        .fallback(refuse(Code::NotFound, "there is no such route"))
        .method_not_allowed_fallback(refuse(Code::MethodNotAllowed, "the route does not take that method"))
        .layer(middleware::from_fn_with_state(service.clone(), live::forward))
        .layer(middleware::from_fn_with_state((service.clone(), transport), caller::authenticate))
        .merge(if transport == Transport::Tcp {
            console::router(&service).merge(e2b::router(&service))
        } else {
            Router::new()
        })
        .layer(middleware::from_fn_with_state((service.clone(), transport), observe))
        .with_state(service)
}

/// Catches up with other replicas' changes before a request, and counts and logs it afterwards. It logs the route's
/// pattern, because the actual path or query may hold anything.
async fn observe(
    State((service, transport)): State<(Arc<Service>, Transport)>,
    request: Request,
    next: Next,
) -> Response {
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let scope = Query::<caller::Scope>::try_from_uri(request.uri()).ok().and_then(|Query(scope)| scope.workspace);
    let began = Instant::now();
    let response = match service.sync.catch_up().await {
        Err(problem) if !caller::PROBES.contains(&request.uri().path()) => problem.into_response(),
        _ => next.run(request).await,
    };
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    let status = response.status().as_u16();
    service.metrics().count_request(route, status);
    let actor = response.extensions().get::<Actor>();
    let refusal = response.extensions().get().map(|WhyRefused(why)| format!("{why:.MAX_LOGGED_CHARACTERS$}"));
    if transport == Transport::Tcp || refusal.is_some() {
        let token = actor.and_then(|actor| actor.token.as_deref());
        let duration_ms = began.elapsed().as_millis() as u64;
        tracing::info!(%method, route, status, token, duration_ms, refusal, "request");
    }
    // Clients look for things that are not there as a matter of course.
    let is_routine = (status == 404 && method == Method::GET) || caller::PROBES.contains(&route);
    if let (Some(actor), Some(why), false) = (actor, refusal, is_routine) {
        let actor = actor.clone().in_workspace(scope).unwrap_or_else(|_| actor.clone());
        service.insights.note_refusal(&actor, format!("{method} {route}"), status, &why);
    }
    response
}
