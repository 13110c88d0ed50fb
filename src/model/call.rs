//! The records and results of calls of hooks and actions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, EventName, Name, Time};

/// One execution of a hook or an action.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: Name,
    pub event: EventName,
    pub session_id: Option<String>,
    pub tool_call_id: Option<String>,
    pub status: CallStatus,
    pub created_at: Time,
    pub duration_ms: u64,
    pub exit_code: Option<u8>,
    pub stdout: String,
    pub stderr: String,
    /// Why the hook denied the event, or why the call did not succeed.
    pub reason: Option<String>,
    /// The notes that the code recorded with `ctx.audit`.
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallDetails {
    #[serde(flatten)]
    pub call: Call,
    /// The event that the call was given. It is not kept if the call succeeded,
    /// and omits any result that a hook withheld.
    pub input: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    Queued,
    Running,
    Succeeded,
    /// The hook ran correctly and denied the event.
    Denied,
    Failed,
    TimedOut,
    /// The call was interrupted, and may have done any part of its work.
    Lost,
    /// The call was never started.
    Skipped,
}

impl fmt::Display for CallStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub name: String,
    pub data: Value,
    pub at: Time,
}

impl Call {
    pub fn queued(event: &Event) -> Self {
        let id = |field| event.text(field).map(|text| format!("{text:.256}"));
        Self {
            id: Name::generate(),
            event: event.name,
            session_id: id("session_id"),
            tool_call_id: id("tool_call_id"),
            status: CallStatus::Queued,
            created_at: Time::now(),
            duration_ms: 0,
            exit_code: None,
            stdout: String::new(),
            stderr: String::new(),
            reason: None,
            notes: Vec::new(),
        }
    }

    pub fn end(&mut self, status: CallStatus, reason: impl Into<String>) {
        self.status = status;
        self.reason = Some(reason.into());
    }

    /// Returns the reason. If the call printed anything, the details after a colon are cut,
    /// as they may quote its event.
    pub fn bare_reason(&self) -> &str {
        let reason = self.reason.as_deref().unwrap_or_default();
        let has_printed = !self.stdout.is_empty() || !self.stderr.is_empty();
        reason.split_once(": ").filter(|_| has_printed).map_or(reason, |(bare, _)| bare)
    }

    /// Removes what the call printed, because it saw a result that a hook then withheld and may have printed that.
    pub fn withhold_output(&mut self) {
        if self.status != CallStatus::Denied && self.reason.is_some() {
            self.reason = Some(self.bare_reason().to_owned());
        }
        self.replace_output("[left out, since a hook withheld or rewrote the result that this call saw]");
    }

    pub fn replace_output(&mut self, notice: &str) {
        for printed in [&mut self.stdout, &mut self.stderr].into_iter().filter(|printed| !printed.is_empty()) {
            notice.clone_into(printed);
        }
    }
}

/// The combined decision of all the hooks that were called for an event.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    #[serde(rename = "continue")]
    pub goes_on: bool,
    pub stop_reason: Option<String>,
    pub additional_context: Option<String>,
    pub updated_input: Option<Value>,
    pub updated_tool_output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_decision: Option<Permission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_instructions: Option<String>,
    /// A message that replaces the user's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// A payload that replaces the inbound event's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
    /// Whether the goal is met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub met: Option<bool>,
    /// The explanation of an `ask` decision, or of `met`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many actions and async hooks will be called.
    pub queued: usize,
    /// Whether the event was stopped because a hook failed, and not because a hook denied it.
    #[serde(skip)]
    pub is_from_error: bool,
    #[serde(skip)]
    pub by_hook: Vec<super::HookDecision>,
}

/// A hook's decision on a permission. `deny` overrides `ask`, and `ask` overrides `allow`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Allow,
    Ask,
    Deny,
}

impl Decision {
    pub fn unopposed() -> Self {
        Self { goes_on: true, ..Self::default() }
    }
}

/// The result of a test call with a sample event. Nothing from a test call is stored.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    #[serde(flatten)]
    pub call: Call,
    /// Null for an action or an async hook, which is notified and cannot decide.
    pub decision: Option<Decision>,
}

/// The latest verdict on a goal of one session.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Goal {
    pub id: Name,
    pub goal: String,
    pub session_id: Option<String>,
    pub agent_id: Option<String>,
    pub met: bool,
    pub reason: Option<String>,
    pub checked_at: Time,
}
