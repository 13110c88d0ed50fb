//! Finds out who is calling and about which sandbox, and passes the request to the replica that has that sandbox.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::errors::Error;
use crate::auth::Actor;
use crate::model::{Code, Name, Problem, Time};
use crate::service::Service;

pub type Shared = State<Arc<Service>>;

/// The ports of E2B's own two servers in a sandbox.
const PORTS: [&str; 2] = ["49983", "49999"];

pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// For the control plane. Its handlers find the `Actor` among the request's extensions.
pub async fn admit_with_key(State(service): Shared, request: Request, next: Next) -> Result<Response, Error> {
    let (mut parts, body) = request.into_parts();
    let key = text_of(&parts.headers, "x-api-key").unwrap_or_default().trim();
    // Some SDKs take only a key that looks like one of E2B's.
    let token = key.strip_prefix("e2b_").map_or_else(|| key.to_owned(), |digits| format!("hb_{digits}"));
    let actor = service.auth.tokens.holder_of(&token)?;
    let path = Path::<HashMap<String, String>>::from_request_parts(&mut parts, &()).await;
    let chat = path.ok().and_then(|Path(path)| path.get("sandbox")?.parse().ok());
    parts.extensions.insert(actor.clone());
    let request = Request::from_parts(parts, body);
    let owner = match chat {
        Some(chat) => service.runs.live_sessions.other_owner(&actor, &actor.session_in(chat)).await?,
        None => None,
    };
    let mut response = match owner {
        Some(owner) => owner.client.relay_request(request).await?,
        None => next.run(request).await,
    };
    response.extensions_mut().insert(actor);
    Ok(response)
}

/// For the routes in a sandbox. Their handlers find an `Arc<LiveAccess>` among the request's extensions.
pub async fn admit_to_sandbox(State(service): Shared, request: Request, next: Next) -> Result<Response, Error> {
    let (mut parts, body) = request.into_parts();
    let (actor, chat) = match Query::<Signed>::try_from_uri(&parts.uri) {
        Ok(Query(signed)) if parts.uri.path() == "/files" => signer_of(&service, &signed, &parts.method).await?,
        _ => bearer_of(&service, &parts)?,
    };
    let key = actor.session_in(chat.clone());
    let sessions = service.runs.live_sessions.clone();
    if let Some(owner) = sessions.other_owner(&actor, &key).await? {
        return Ok(owner.client.relay_request(Request::from_parts(parts, body)).await?);
    }
    let caller = actor.clone();
    let access = match service.run_to_end(async move { sessions.enter(&caller, &key).await }).await {
        Err(Problem { code: Code::NotFound | Code::Conflict, message, .. }) => {
            let message = format!("The sandbox {chat} was not found: {message}");
            return Err(Error { status: StatusCode::BAD_GATEWAY, message });
        }
        other => other?,
    };
    parts.extensions.insert(Arc::new(access));
    let mut response = next.run(Request::from_parts(parts, body)).await;
    response.extensions_mut().insert(actor);
    Ok(response)
}

/// The sandbox is named by a header, or by a host such as `49983-ID.example.com`.
fn bearer_of(service: &Service, Parts { headers, .. }: &Parts) -> Result<(Actor, Name), Error> {
    let host = text_of(headers, header::HOST.as_str()).and_then(|host| host.split('.').next()?.split_once('-'));
    let named =
        text_of(headers, "e2b-sandbox-id").map(|id| (text_of(headers, "e2b-sandbox-port").unwrap_or(PORTS[0]), id));
    let (port, id) = named.or(host).unwrap_or((PORTS[0], ""));
    let token = text_of(headers, "x-access-token").or(text_of(headers, "e2b-traffic-access-token"));
    let chat = id.parse().unwrap_or_default();
    let actor = service.auth.holder_of_session_token(token.unwrap_or_default(), &chat)?;
    if !PORTS.contains(&port) {
        return Err(Error::unsupported("connections to a sandbox's ports", "Call the server from a command in it."));
    }
    Ok((actor, chat))
}

#[derive(Deserialize)]
struct Signed {
    signature: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    username: String,
    signature_expiration: Option<i64>,
}

/// A signed URL names no sandbox, so each running one is tried.
async fn signer_of(service: &Service, signed: &Signed, method: &Method) -> Result<(Actor, Name), Error> {
    let Signed { signature, path, username, signature_expiration } = signed;
    let refuse = |message: &str| Error { status: StatusCode::UNAUTHORIZED, message: message.to_owned() };
    let operation = if method == Method::POST { "write" } else { "read" };
    let expiry = signature_expiration.map(|seconds| format!(":{seconds}")).unwrap_or_default();
    for terms in service.runs.live_sessions.all_running().await? {
        let Some(live) = terms.live else { continue };
        let chat = terms.info.key.chat;
        let token = service.auth.issue_session_token(&live.holder, &chat)?;
        let digest = Sha256::digest(format!("{path}:{operation}:{username}:{token}{expiry}"));
        // Comparing digests takes a time that says nothing about the right signature.
        if Sha256::digest(format!("v1_{}", BASE64_STANDARD_NO_PAD.encode(digest))) != Sha256::digest(signature) {
            continue;
        }
        if signature_expiration.is_some_and(|seconds| seconds < Time::now().0.as_second()) {
            return Err(refuse("signature is already expired"));
        }
        return Ok((service.auth.holder_of_session_token(&token, &chat)?, chat));
    }
    Err(refuse("the signature is wrong, or its sandbox is not running"))
}
