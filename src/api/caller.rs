//! Gives each handler its caller, as an `Actor`, an `Admin` or an `Operator`.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::Options;
use super::openapi::{Describe, Operation};
use crate::auth::{Actor, Admin, Operator, Transport};
use crate::model::{Name, Problem, Role};
use crate::service::Service;

/// A load balancer asks these without a token, and is then told no more than yes or no.
pub const PROBES: [&str; 2] = ["/healthz", "/readyz"];
/// These two need no token either. One is authenticated by the webhook's own key, and the other by its ticket.
pub const WEBHOOK: &str = "/webhooks/{workspace}/{name}";
pub const LINK: &str = "/links/{workspace}/{run}/{ticket}/{*path}";

/// Runs before every route, and also before the error for an unknown route.
pub async fn authenticate(
    State((service, transport)): State<(Arc<Service>, Transport)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if request.extensions().get::<MatchedPath>().is_some_and(|route| [WEBHOOK, LINK].contains(&route.as_str())) {
        return Ok(next.run(request).await);
    }
    let actor = match service.auth.authenticate(transport, request.headers()).await {
        Err(_) if PROBES.contains(&request.uri().path()) => return Ok(next.run(request).await),
        actor => actor?,
    };
    request.extensions_mut().insert(actor.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(actor);
    Ok(response)
}

#[derive(Deserialize, JsonSchema)]
pub struct Scope {
    /// The workspace in which the operator acts: `default` unless given. Any other token is tied to its own workspace.
    pub workspace: Option<Name>,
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

/// For the probes.
pub type IfKnown = Option<Extension<Actor>>;

impl Describe for IfKnown {
    fn describe(operation: &mut Operation) {
        operation.fields["security"] = serde_json::json!([]);
    }
}
