//! The error type that callers of hotbed see.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why hotbed refused a request or failed. An error in the code that a sandbox runs is reported in the run instead.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    /// What went wrong.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// How long to wait before the same request may succeed, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

/// The body of an error response.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub error: Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    LimitExceeded,
    /// The request, or the data that it would store, exceeds a size limit.
    TooLarge,
    /// The token is missing or unknown.
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    QueueFull,
    TooManySessions,
    RateLimited,
    EngineUnavailable,
    CapUnenforceable,
    BuildFailed,
    SandboxFailed,
    StoreFailed,
    ServiceUnavailable,
    /// The service is stopping, for example to be replaced by a newer one. The CLI then starts a service and retries.
    ServiceStopping,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into(), retry_after_seconds: None }
    }

    pub fn cut_off_while_waiting() -> Self {
        Self::new(Code::ServiceStopping, "the service is stopping, or the token was revoked", "Ask again.")
    }

    /// The message, with the hint on a line of its own.
    pub fn with_hint_below(self) -> String {
        format!("{}\n{}", self.message, self.hint)
    }

    pub fn retry_after(self, wait: std::time::Duration) -> Self {
        Self { retry_after_seconds: Some(wait.as_secs_f64().ceil() as u64), ..self }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message, hint)
    }

    /// Creates a not-found error. The hint suggests the closest known name, or is `otherwise` if none is close.
    pub fn unknown<'a>(
        what: impl Display,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        otherwise: &str,
    ) -> Self {
        let hint =
            super::nearest(name, known).map_or_else(|| otherwise.to_owned(), |near| format!("Did you mean `{near}`?"));
        Self::new(Code::NotFound, format!("there is no {what} `{name}`"), hint)
    }

    /// Creates a problem whose message includes the error's chain of causes, which most libraries leave out.
    pub fn caused_by(code: Code, error: &dyn std::error::Error, hint: impl Into<String>) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(code, message, hint)
    }
}
