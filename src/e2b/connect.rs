//! The Connect protocol, with JSON. A call is plain JSON. In a stream, each message has a flag byte and its length
//! before it, and the last one says how the stream has ended.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::BufMut;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::caller::text_of;
use super::errors::{malformed, parse, with_hint};
use super::streaming::{self, Sink};
use crate::model::{Code, Problem};
use crate::runs::LiveAccess;
use crate::web::WhyRefused;

const HEADER_BYTES: usize = 5;
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
const STREAM: &str = "application/connect+json";
const IS_LAST: u8 = 2;

pub type Access = Extension<Arc<LiveAccess>>;
pub type Answer = Result<Json<Value>, Failure>;

pub struct Failure {
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn of_ended_sandbox() -> Self {
        Self { code: "unavailable", message: "The sandbox was killed or reached its end of life".to_owned() }
    }

    fn to_json(&self) -> Value {
        json!({"code": self.code, "message": self.message})
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let code = match problem.code {
            Code::InvalidInput | Code::LimitExceeded => "invalid_argument",
            Code::NotFound => "not_found",
            Code::Conflict => "already_exists",
            Code::Unauthorized => "unauthenticated",
            Code::Forbidden => "permission_denied",
            Code::QueueFull | Code::TooManySessions | Code::RateLimited => "resource_exhausted",
            Code::ServiceStopping | Code::ServiceUnavailable => "unavailable",
            _ => "internal",
        };
        Self { code, message: with_hint(&problem) }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.code {
            "invalid_argument" => StatusCode::BAD_REQUEST,
            "unauthenticated" => StatusCode::UNAUTHORIZED,
            "permission_denied" => StatusCode::FORBIDDEN,
            "not_found" => StatusCode::NOT_FOUND,
            "already_exists" => StatusCode::CONFLICT,
            "resource_exhausted" => StatusCode::TOO_MANY_REQUESTS,
            "unavailable" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Extension(WhyRefused(self.message.clone())), Json(self.to_json())).into_response()
    }
}

/// The one message of a request, whether its answer is a stream or not.
pub struct Message<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Message<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let is_stream =
            text_of(request.headers(), header::CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with(STREAM));
        let body = axum::body::to_bytes(request.into_body(), MAX_MESSAGE_BYTES).await.map_err(malformed)?;
        Ok(Self(parse(if is_stream { body.get(HEADER_BYTES..).unwrap_or_default() } else { &body })?))
    }
}

#[derive(Clone)]
pub struct Messages(Arc<Sink>);

impl Messages {
    pub async fn send(&self, message: Value) {
        self.0.send(envelope(0, &message)).await;
    }
}

/// `write` is dropped if the client leaves.
pub fn stream<Written>(write: impl FnOnce(Messages) -> Written) -> Response
where
    Written: Future<Output = Result<(), Failure>> + Send + 'static,
{
    streaming::respond(STREAM, |sink| {
        let sink = Arc::new(sink);
        let written = write(Messages(sink.clone()));
        async move {
            let end = written.await.map_or_else(|failure| json!({"error": failure.to_json()}), |()| json!({}));
            sink.send(envelope(IS_LAST, &end)).await;
        }
    })
}

fn envelope(flags: u8, message: &Value) -> Bytes {
    let json = message.to_string();
    let mut bytes = vec![flags];
    bytes.put_u32(json.len() as u32);
    bytes.put_slice(json.as_bytes());
    bytes.into()
}
