//! Extractors for a request's path, query and headers. They reject bad input with a `Problem`, like any other error.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::openapi::{Describe, Operation};
use crate::model::{HINT_SEPARATOR, IdempotencyKey, KEY_HEADER, Name, Problem};
use crate::service::Service;

const MAX_FAULT_CHARACTERS: usize = 1000;

pub type Shared = State<Arc<Service>>;

impl Describe for Shared {}

pub fn malformed(fault: impl std::fmt::Display) -> Problem {
    let fault = fault.to_string();
    let (cause, hint) = fault.rsplit_once(HINT_SEPARATOR).unwrap_or((&fault, "Compare it with /openapi.json."));
    let hint = hint.split(" at line ").next().unwrap_or(hint);
    Problem::invalid(format!("the request is malformed: {cause:.MAX_FAULT_CHARACTERS$}"), hint)
}

/// The query parameters that `T` declares. A handler may take several of these.
pub struct Options<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Options<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Query::try_from_uri(&parts.uri).map(|Query(options)| Self(options)).map_err(malformed)
    }
}

impl<T: JsonSchema> Describe for Options<T> {
    fn describe(operation: &mut Operation) {
        for (name, schema) in operation.inline_schema::<T>()["properties"].as_object().into_iter().flatten() {
            operation.parameter("query", name, schema.clone());
        }
    }
}

/// The parameters in the route's path.
pub struct Named<T = Name>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        Path::from_request_parts(parts, state).await.map(|Path(name)| Self(name)).map_err(malformed)
    }
}

impl<T: JsonSchema> Describe for Named<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.schema::<T>();
        for (place, name) in operation.path.split(['{', '}']).skip(1).step_by(2).enumerate() {
            operation.parameter("path", name, schema["prefixItems"].get(place).unwrap_or(&schema).clone());
        }
    }
}

pub struct Key(pub Option<IdempotencyKey>);

impl<S: Sync> FromRequestParts<S> for Key {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.headers.get(KEY_HEADER).map(|key| String::from_utf8_lossy(key.as_bytes()).parse()).transpose().map(Self)
    }
}

impl Describe for Key {
    fn describe(operation: &mut Operation) {
        let schema = operation.inline_schema::<IdempotencyKey>();
        operation.parameter("header", KEY_HEADER, schema);
    }
}
