use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Time};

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

/// The content of an input that a session already has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HeldInput {
    pub sha256: String,
    pub size: u64,
}
