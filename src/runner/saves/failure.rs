//! Why a save or a restore has failed.

use crate::guest::link::LinkError;
use crate::guest::protocol::Verdict;
use crate::model::{Code, Problem, Shortage};
use crate::store::StoreError;

const MAX_QUOTED_CHARACTERS: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it was stopped")]
    Stopped,
    /// The session's own code or data is the cause.
    #[error("{why}{}", .variable.as_ref().map(|name| format!(", at the variable {name:?}")).unwrap_or_default())]
    Session { why: String, variable: Option<String> },
    #[error("it does not fit {0}")]
    NoRoom(Shortage),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The sandbox cannot be used again.
    #[error(transparent)]
    Link(#[from] LinkError),
}

impl Failure {
    pub(super) fn of_session(why: impl Into<String>) -> Self {
        Self::Session { why: why.into(), variable: None }
    }

    pub(super) fn out_of_turn() -> Self {
        LinkError::Violation("it spoke out of turn").into()
    }

    /// Returns the variables that did not load.
    pub(super) fn check(Verdict { failure, variable, missing }: Verdict) -> Result<Vec<String>, Self> {
        let bounded = |text: String| text.chars().take(MAX_QUOTED_CHARACTERS).collect::<String>();
        match failure {
            Some(why) => Err(Self::Session { why: bounded(why), variable: variable.map(bounded) }),
            None => Ok(missing.into_iter().map(bounded).collect()),
        }
    }

    /// `action` is what the session could not be, such as "saved".
    pub fn into_problem(self, action: &str) -> Problem {
        let message = format!("the session could not be {action}: {self}");
        match self {
            Self::Stopped => Problem::cut_off_while_waiting(),
            Self::Store(error) => error.into(),
            Self::NoRoom(shortage) => Problem::new(Code::TooLarge, message, shortage.remedy()),
            Self::Session { variable: Some(_), .. } => Problem::new(Code::Conflict, message, "Delete that variable."),
            Self::Session { .. } => Problem::new(Code::Conflict, message, "Keep less in it, or close it."),
            Self::Link(_) => Problem::new(Code::SandboxFailed, message, "Try again."),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}
