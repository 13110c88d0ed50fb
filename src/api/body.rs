//! Extractors for a request's body: as a byte stream, as JSON, or as a run's JSON followed by the bytes of its inputs.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::header;
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::answer::{BYTES, JSON};
use super::extract::malformed;
use super::incoming::as_io_error;
use super::openapi::{self, Describe, Operation};
use crate::auth::Actor;
use crate::model::{Code, Problem, RUN_WITH_INPUTS, Role, RunRequest, Size};
use crate::runner::ByteStream;
use crate::template;

pub const MAX_AGENT_JSON: Size = Size::megabytes(16);
/// Larger than an agent's limit, because definitions are sent with their lock files.
const MAX_ADMIN_JSON: Size = Size::megabytes(64);
pub const JSON_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Upload {
    pub bytes: ByteStream,
    pub announced: Option<u64>,
    max_json: Size,
}

fn header(request: &Request, name: header::HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let is_form = header(&request, header::CONTENT_TYPE).starts_with("multipart/");
        let announced = header(&request, header::CONTENT_LENGTH).parse().ok();
        let is_admin = request.extensions().get::<Actor>().is_some_and(|actor| actor.role >= Role::Admin);
        let bytes = Box::new(StreamReader::new(request.into_body().into_data_stream().map_err(as_io_error)));
        if is_form {
            return Err(Problem::invalid(
                "the body is a multipart form",
                "Send the bytes themselves, as curl's --data-binary does.",
            ));
        }
        Ok(Self { bytes, announced, max_json: if is_admin { MAX_ADMIN_JSON } else { MAX_AGENT_JSON } })
    }
}

impl Describe for Upload {
    fn describe(operation: &mut Operation) {
        operation.body(BYTES, openapi::bytes());
        // A file may be empty.
        operation.fields["requestBody"]["required"] = false.into();
    }
}

impl Upload {
    async fn read_json<T: DeserializeOwned>(&mut self, is_one_line: bool) -> Result<T, Problem> {
        let most = self.max_json;
        let mut text = Vec::new();
        let too_large = || {
            Problem::new(Code::TooLarge, format!("the request's JSON is larger than {most}"), "Upload data as a file.")
        };
        if !is_one_line && self.announced > Some(most.0) {
            return Err(too_large());
        }
        let mut bytes = (&mut self.bytes).take(most.0 + 1);
        let read = async {
            if is_one_line { bytes.read_until(b'\n', &mut text).await } else { bytes.read_to_end(&mut text).await }
        };
        if tokio::time::timeout(JSON_TIMEOUT, read).await.map_err(malformed)?.map_err(malformed)? as u64 > most.0 {
            return Err(too_large());
        }
        let text = str::from_utf8(&text).map_err(malformed)?.trim_start_matches('\u{feff}');
        if !text.trim_start().starts_with('{') {
            return Err(malformed("its body is not a JSON object"));
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = serde_path_to_error::deserialize(&mut json).map_err(malformed)?;
        json.end().map_err(malformed)?;
        template::check_integers(text, "the request").map(|()| parsed)
    }
}

/// The body, as JSON.
pub struct Sent<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Sent<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        Upload::from_request(request, state).await?.read_json(false).await.map(Self)
    }
}

impl<T: JsonSchema> Describe for Sent<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.schema::<T>();
        operation.body(JSON, schema);
    }
}

pub struct SentRun(pub RunRequest, pub ByteStream);

impl<S: Sync> FromRequest<S> for SentRun {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let has_inputs = header(&request, header::CONTENT_TYPE) == RUN_WITH_INPUTS;
        let mut body = Upload::from_request(request, state).await?;
        let request: RunRequest = body.read_json(has_inputs).await?;
        if !has_inputs && request.inputs.iter().any(|input| input.size.is_some()) {
            let hint = format!("Upload it and name it by `file`, or send a body of the type {RUN_WITH_INPUTS}.");
            return Err(Problem::invalid("an input has a `size`, and no bytes follow the request", hint));
        }
        Ok(Self(request, body.bytes))
    }
}

impl Describe for SentRun {
    fn describe(operation: &mut Operation) {
        Sent::<RunRequest>::describe(operation);
        let other = format!("As {RUN_WITH_INPUTS}: this on one line, then the bytes of each input that has a `size`.");
        operation.fields["requestBody"]["description"] = other.into();
    }
}
