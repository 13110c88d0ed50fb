//! Parts of a request, refused in the same shape as all else.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::{Name, Problem};

pub const MAX_JSON_BYTES: usize = 64 << 20;

pub fn malformed(fault: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("the request is malformed: {fault}"), "Use a client of the same version as the service.")
}

pub struct Options<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Options<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Query::try_from_uri(&parts.uri).map(|Query(options)| Self(options)).map_err(malformed)
    }
}

/// The body, as JSON.
pub struct Sent<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Sent<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = axum::body::to_bytes(request.into_body(), MAX_JSON_BYTES).await.map_err(malformed)?;
        serde_json::from_slice(&body).map(Self).map_err(malformed)
    }
}

/// What the path names.
pub struct Named<T = Name>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        Path::from_request_parts(parts, state).await.map(|Path(name)| Self(name)).map_err(malformed)
    }
}

pub struct Workspace(pub Name);

impl<S: Sync> FromRequestParts<S> for Workspace {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Scope {
            #[serde(default)]
            workspace: Name,
        }
        Options::<Scope>::from_request_parts(parts, state).await.map(|Options(scope)| Self(scope.workspace))
    }
}
