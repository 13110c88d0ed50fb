//! Roles, tokens and the audit log.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Time};

/// A caller's level of access. An admin may do all that an agent may, and the operator all that an admin may.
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
    /// The agent that the token acts as. Required for the role `agent`, and not allowed for other roles.
    pub agent: Option<Name>,
    /// A reminder of where the token is used.
    #[serde(default)]
    pub note: String,
}

/// A token's details. The token itself cannot be read back.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TokenInfo {
    pub id: Name,
    pub role: Role,
    /// Null for an operator's token.
    pub workspace: Option<Name>,
    pub agent: Option<Name>,
    pub note: String,
    pub created_at: Time,
}

/// A newly created token, with its details.
// This does not derive `Debug`, so that the token cannot end up in a log.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The token. It is shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

/// Who the service has identified the caller as.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub role: Role,
    pub workspace: Name,
    pub agent: Option<Name>,
    /// The id of the caller's token. A caller on the local socket does not need a token.
    pub token: Option<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    pub id: Name,
    pub at: Time,
    pub role: Role,
    /// The id of the token that made the change, if one was used.
    pub token: Option<Name>,
    /// Null for a change to the whole service.
    pub workspace: Option<Name>,
    /// What was done, such as `update environment` or `revoke token`.
    pub action: String,
    /// The name or id of what was changed.
    pub subject: String,
    /// The fields that an update changed.
    pub fields: Vec<String>,
}

/// A link that signs one browser in to the console.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    /// The link's origin. If it is null, use the address to which this request was sent.
    pub origin: Option<String>,
    pub path: String,
}
