//! The service over HTTP, alike on the local socket and on TCP. Each file of routes has its own table.

mod access;
mod answer;
mod body;
mod caller;
mod connections;
mod definitions;
mod environments;
mod events;
mod extract;
mod files;
mod handlers;
mod incoming;
mod invitation;
mod lifetime;
mod openapi;
mod operations;
mod runs;
mod secrets;
mod sessions;
mod work;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::any;

pub use lifetime::{Lifetime, Listeners, serve};

use crate::client::Client;
use crate::model::{Code, Problem};
use crate::service::{Actor, Service};
use crate::{console, mcp};
use caller::Door;
use openapi::Routes;

fn routes() -> Routes {
    let mut routes = Routes::default();
    let tables = [
        runs::add_to,
        files::add_to,
        sessions::add_to,
        environments::add_to,
        definitions::add_to,
        handlers::add_to,
        events::add_to,
        secrets::add_to,
        access::add_to,
        invitation::add_to,
        operations::add_to,
    ];
    tables.into_iter().for_each(|add_to| add_to(&mut routes));
    routes
}

pub fn document() -> serde_json::Value {
    routes().into_document()
}

/// MCP's tools call the routes through `own_client`, with their caller's token, so they can do no more than it.
fn router(service: Arc<Service>, door: Door, own_client: Client) -> Router {
    let mcp = async move |actor: Actor, request: Request| {
        let client = own_client.acting_as(caller::bearer(request.headers()), Some(actor.workspace.clone()))?;
        Ok::<_, Problem>(mcp::answer_http(client, request, body::MAX_AGENT_JSON).await.into_response())
    };
    let refuse = |code, message| async move || Problem::new(code, message, "/openapi.json lists every route.");
    routes()
        .into_router()
        .route("/mcp", any(mcp))
        .fallback(refuse(Code::NotFound, "there is no such route"))
        .method_not_allowed_fallback(refuse(Code::MethodNotAllowed, "the route does not take that method"))
        .layer(middleware::from_fn_with_state((service.clone(), door), caller::authenticate))
        .merge(if door == Door::Tcp { console::router(&service) } else { Router::new() })
        .layer(middleware::from_fn_with_state((service.clone(), door), observe))
        .with_state(service)
}

/// Logs the route's pattern, since a path or query may hold anything.
async fn observe(State((service, door)): State<(Arc<Service>, Door)>, request: Request, next: Next) -> Response {
    let (method, route, began) =
        (request.method().clone(), request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let response = match service.catch_up().await {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let (route, status) = (route.as_ref().map_or("unknown", MatchedPath::as_str), response.status().as_u16());
    service.count_request(route, status);
    if door == Door::Tcp {
        let token = response.extensions().get::<Actor>().and_then(|actor| actor.token.as_deref());
        tracing::info!(%method, route, status, token, duration_ms = began.elapsed().as_millis() as u64, "request");
    }
    response
}
