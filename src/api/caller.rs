//! From a request's token to its caller, in the role that the handler asks for.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::Options;
use super::openapi::{Describe, Operation};
use crate::model::{Code, Name, Problem, Role};
use crate::service::{Actor, Admin, Operator, Service};

/// Where a request came in.
#[derive(Clone, Copy, PartialEq)]
pub enum Door {
    /// Only the operator can open it.
    Socket,
    Tcp,
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Around every route, and around those that do not exist.
pub async fn authenticate(
    State((service, door)): State<(Arc<Service>, Door)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if request.extensions().get::<MatchedPath>().is_some_and(|route| route.as_str() == super::events::WEBHOOK) {
        return Ok(next.run(request).await);
    }
    let actor = match bearer(request.headers()) {
        Some(token) => service.authenticate(token)?,
        None if door == Door::Socket && !request.headers().contains_key(header::AUTHORIZATION) => {
            service.socket_owner()
        }
        None if let Some(actor) = crate::console::caller_of_script(&service, request.headers()).await => actor,
        None => {
            let hint = "Send `Authorization: Bearer TOKEN`, or set HOTBED_TOKEN. `hotbed token create` makes one.";
            return Err(Problem::new(Code::Unauthorized, "the request has no token", hint));
        }
    };
    request.extensions_mut().insert(actor.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(actor);
    Ok(response)
}

#[derive(Deserialize, JsonSchema)]
struct Scope {
    /// Where the operator acts: `default` unless given. Any other token has its own.
    workspace: Option<Name>,
}

macro_rules! caller {
    ($caller:ty, $role:expr, $check:expr) => {
        impl<S: Sync> FromRequestParts<S> for $caller {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
                let Options(Scope { workspace }) = Options::from_request_parts(parts, state).await?;
                let actor = parts.extensions.get::<Actor>().expect("every route is behind `authenticate`");
                actor.clone().in_workspace(workspace).and_then($check)
            }
        }

        impl Describe for $caller {
            fn describe(operation: &mut Operation) {
                operation.fields["description"] = format!("Takes the role {} or a higher one.", $role).into();
                Options::<Scope>::describe(operation);
            }
        }
    };
}
caller!(Actor, Role::Agent, Ok);
caller!(Admin, Role::Admin, Actor::into_admin);
caller!(Operator, Role::Operator, Actor::into_operator);
