//! Why a save or a restore has failed.

use crate::guest::link::LinkError;
use crate::guest::protocol::{EVERY_VARIABLE, Verdict};
use crate::model::{Code, Problem, Shortage};
use crate::store::StoreError;

const MAX_QUOTED_CHARACTERS: usize = 200;
const MAX_SKIPPED: usize = 3;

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

    /// If leaving out more variables could help, adds them to `skipped` and returns true. After a few, that is all.
    pub fn skip_more(&self, skipped: &mut Vec<String>) -> bool {
        let Self::Session { variable, .. } = self else { return false };
        if skipped.last().is_some_and(|last| last == EVERY_VARIABLE) {
            return false;
        }
        skipped.push(variable.clone().filter(|_| skipped.len() < MAX_SKIPPED).unwrap_or(EVERY_VARIABLE.to_owned()));
        true
    }

    /// `action` is what the session could not be, such as "saved".
    pub fn into_problem(self, action: &str) -> Problem {
        let message = format!("the session could not be {action}: {self}");
        match self {
            Self::Stopped => Problem::cut_off_while_waiting(),
            Self::Store(error) => error.into(),
            Self::NoRoom(shortage) => Problem::new(Code::TooLarge, message, shortage.remedy()),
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
