//! The HTTP responses that the API and the console share: errors, and downloads of untrusted files.

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_util::io::ReaderStream;

use crate::model::{Code, Problem, Refusal};
use crate::store::Slice;

const DOWNLOAD_CHUNK_BYTES: usize = 256 << 10;

pub fn status_of(code: Code) -> StatusCode {
    match code {
        Code::InvalidInput => StatusCode::BAD_REQUEST,
        Code::LimitExceeded | Code::BuildFailed => StatusCode::UNPROCESSABLE_ENTITY,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::Conflict => StatusCode::CONFLICT,
        Code::QueueFull | Code::TooManySessions | Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::SandboxFailed | Code::StoreFailed => StatusCode::INTERNAL_SERVER_ERROR,
        Code::EngineUnavailable | Code::CapUnenforceable | Code::ServiceUnavailable | Code::ServiceStopping => {
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

/// The address to which a request's sender has sent it, even if that was through a proxy.
pub fn origin_of(headers: &HeaderMap) -> Option<String> {
    let first = |name: &str| Some(headers.get(name)?.to_str().ok()?.split(',').next()?.trim());
    let host = first("x-forwarded-host").or(first("host"))?;
    Some(format!("{}://{host}", if first("x-forwarded-proto") == Some("https") { "https" } else { "http" }))
}

/// An extension of an error response, for the log and for the list of refusals.
#[derive(Clone)]
pub struct WhyRefused(pub String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = status_of(self.code);
        if status.is_server_error() && self.code != Code::ServiceStopping {
            tracing::warn!(problem = self.message, "a request failed");
        }
        let retry_after = self.retry_after_seconds.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        let challenge = (self.code == Code::Unauthorized).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let why = axum::Extension(WhyRefused(self.message.clone()));
        (status, retry_after, challenge, why, Json(Refusal { error: self })).into_response()
    }
}

/// A streamed file response. Its headers make a browser save the file and never run anything in it.
pub struct Download(Response);

impl Download {
    pub async fn of(bytes: Slice, name: &str, media_type: &str) -> Result<Self, Problem> {
        let body = Body::from_stream(ReaderStream::with_capacity(bytes.open().await?, DOWNLOAD_CHUNK_BYTES));
        let mut download = Self::streaming(body, name, media_type);
        download.0.headers_mut().insert(header::CONTENT_LENGTH, bytes.size.into());
        Ok(download)
    }

    /// Takes the file's name and its media type from its path.
    pub fn of_path(body: Body, path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default();
        Self::streaming(body, name, mime_guess::from_path(name).first_or_octet_stream().as_ref())
    }

    pub fn streaming(body: Body, name: &str, media_type: &str) -> Self {
        let saved_as = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_DISPOSITION, &saved_as),
            (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        Self((headers, body).into_response())
    }
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        self.0
    }
}
