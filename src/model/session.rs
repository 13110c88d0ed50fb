//! A session's identity, its fixed settings, and what is listed of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, LiveState, LiveTerms, Name, Problem, RelativePath, RunRequest, Size, Time};

/// Identifies a session. Each agent has at most one per chat. A workspace's admins and the operator share one per chat.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SessionKey {
    pub workspace: Name,
    pub agent: Option<Name>,
    pub chat: Name,
}

impl SessionKey {
    pub fn not_found(&self) -> Problem {
        let hint = "`hotbed session list` shows the open ones. An admin names an agent's with --agent.";
        Problem::new(Code::NotFound, format!("there is no such session in the chat `{}`", self.chat), hint)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SessionInfo {
    #[serde(flatten)]
    pub key: SessionKey,
    pub environment: Name,
    /// The message id of the session's last run. The next run uses it too, unless it gives another.
    pub message: Name,
    pub created_at: Time,
    pub last_used_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListedSession {
    #[serde(flatten)]
    pub info: SessionInfo,
    /// Whether it has a sandbox. If not, its next run wakes it from its save.
    pub is_awake: bool,
    /// A live session that is not awake is paused.
    #[serde(default)]
    pub is_live: bool,
    /// What its save counts towards the storage quota.
    pub saved_bytes: u64,
    /// Why its latest state could not be saved, if that is so.
    pub save_failure: Option<String>,
}

impl ListedSession {
    pub fn state(&self) -> &'static str {
        match (self.is_live, self.is_awake) {
            (true, true) => "live",
            (true, false) => "paused",
            (false, true) => "awake",
            (false, false) => "asleep",
        }
    }

    pub fn cursor(&self) -> String {
        format!("{}/{}", self.info.key.chat, self.info.key.agent.as_deref().unwrap_or_default())
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForkRequest {
    /// The chat for the copy. It must have no session yet.
    pub chat: Name,
}

/// A file in one of a session's working folders.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SessionFile {
    /// Each message has a working folder of its own.
    pub message: Name,
    pub path: RelativePath,
    /// Before any secret is masked.
    pub size: u64,
}

/// The settings that a session's first run fixes. They apply until the session is closed, even if its state is lost.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SessionTerms {
    pub info: SessionInfo,
    pub memory: Size,
    pub storage: Size,
    /// Set for a live session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveTerms>,
}

impl SessionTerms {
    pub fn live_state(&self) -> Option<LiveState> {
        self.live.as_ref().map(|live| live.state)
    }

    /// Fills in the settings that a later request leaves out, and fails if the request tries to change one.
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
        let Self { info, memory, storage, .. } = self;
        write!(f, "this chat's session is in `{}`, with {memory} of memory and {storage} of storage", info.environment)
    }
}

/// The content of an input that a session already has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HeldInput {
    pub sha256: String,
    pub size: u64,
}
