use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Name, Problem, RunRequest, Size, Time};

/// One agent has at most one session in a chat. A workspace's admins and the operator share theirs.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SessionKey {
    pub workspace: Name,
    pub agent: Option<Name>,
    pub chat: Name,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SessionInfo {
    #[serde(flatten)]
    pub key: SessionKey,
    pub environment: Name,
    /// That of its last run, and of the next unless that names another.
    pub message: Name,
    pub created_at: Time,
    pub last_used_at: Time,
}

/// What a session's first run has fixed. It holds until the session is closed, even if its state is lost.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SessionTerms {
    pub info: SessionInfo,
    pub memory: Size,
    pub storage: Size,
}

impl SessionTerms {
    /// A later run need not repeat the terms, and cannot change them.
    pub fn apply_to(&self, request: &mut RunRequest) -> Result<(), Problem> {
        request.task = None;
        request.message.get_or_insert_with(|| self.info.message.clone());
        self.check(
            request.environment.get_or_insert_with(|| self.info.environment.clone()),
            *request.memory.get_or_insert(self.memory),
            *request.storage.get_or_insert(self.storage),
        )
    }

    pub fn check(&self, environment: &Name, memory: Size, storage: Size) -> Result<(), Problem> {
        if self.info.environment == *environment && self.memory == memory && self.storage == storage {
            return Ok(());
        }
        let hint = "Leave those out, or close the session first, or use another chat.";
        Err(Problem::new(Code::Conflict, self.to_string(), hint))
    }
}

impl std::fmt::Display for SessionTerms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { info, memory, storage } = self;
        write!(f, "this chat's session is in `{}`, with {memory} of memory and {storage} of storage", info.environment)
    }
}

/// The content of an input that a session already has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HeldInput {
    pub sha256: String,
    pub size: u64,
}
