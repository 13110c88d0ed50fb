use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why hotbed refused or failed, as callers see it. Code that fails in a sandbox is an outcome, not a problem.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    /// The cause.
    pub message: String,
    /// The remedy.
    pub hint: String,
    /// When the same request may succeed, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u64>,
}

/// A problem as it is sent and printed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    pub error: Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidInput,
    LimitExceeded,
    /// A request's body is past its limit.
    TooLarge,
    /// There is no token, or it is not known.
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
    /// The service is making way for a newer one. The CLI starts that and asks again.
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

    /// For a name that is not among those known, with the nearest one that is.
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

    /// Spells out an error with all of its causes, which most libraries leave out of their own message.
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
