//! Who may call, and the record of what they changed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Time};

/// Each may do all that the one before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Agent,
    Admin,
    Operator,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub role: Role,
    /// For the role `agent`, and only for it.
    pub agent: Option<Name>,
    /// A reminder of where the token is used.
    #[serde(default)]
    pub note: String,
}

/// All that can be read back of a token.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    pub id: Name,
    pub role: Role,
    /// An operator's has none.
    pub workspace: Option<Name>,
    pub agent: Option<Name>,
    pub note: String,
    pub created_at: Time,
}

/// Not `Debug`, since it holds the token.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// Shown this once.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

/// What the service takes a caller for.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub role: Role,
    pub workspace: Name,
    pub agent: Option<Name>,
    /// The token's id. A caller on the local socket needs none.
    pub token: Option<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: Name,
    pub at: Time,
    pub role: Role,
    /// The id of the token that was used, if any was.
    pub token: Option<Name>,
    /// Null for a change to the whole service.
    pub workspace: Option<Name>,
    /// Such as `update environment` or `revoke token`.
    pub action: String,
    /// The name or id of what was changed.
    pub subject: String,
    /// The fields that an update changed.
    pub fields: Vec<String>,
}

/// A link that signs one browser in to the console.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    /// Null for the address that was called.
    pub origin: Option<String>,
    pub path: String,
}
