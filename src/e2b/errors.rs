//! A problem in E2B's form.

use axum::extract::Query;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::{Code, Problem};
use crate::web::{WhyRefused, status_of};

pub struct Error {
    pub status: StatusCode,
    pub message: String,
}

impl Error {
    /// `instead` says what to do in hotbed.
    pub fn unsupported(what: &str, instead: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: format!("hotbed does not support {what}. {instead}") }
    }

    pub fn to_json(&self) -> Value {
        json!({"code": self.status.as_u16(), "message": self.message})
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let status = match problem.code {
            Code::LimitExceeded => StatusCode::BAD_REQUEST,
            Code::TooLarge => StatusCode::INSUFFICIENT_STORAGE,
            other => status_of(other),
        };
        Self { status, message: with_hint(&problem) }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Extension(WhyRefused(self.message.clone())), Json(self.to_json())).into_response()
    }
}

pub fn with_hint(Problem { message, hint, .. }: &Problem) -> String {
    format!("{}. {hint}", message.trim_end_matches('.'))
}

pub fn malformed(fault: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("the request is malformed: {:.500}", fault.to_string()), "Use one of E2B's SDKs.")
}

/// An empty body is an empty object.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(malformed)
}

pub fn query_of<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    Query::try_from_uri(uri).map(|Query(query)| query).map_err(malformed)
}
