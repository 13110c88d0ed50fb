use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Arguments, Input, LimitRequest, Limits, Name, Output, Skipped};

pub const MAX_CODE_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    pub code: Option<String>,
    /// In place of code.
    pub snippet: Option<Name>,
    pub arguments: Arguments,
    pub environment: Option<Name>,
    /// In place of an environment, which is then chosen.
    pub task: Option<String>,
    pub chat: Option<Name>,
    pub message: Option<Name>,
    pub limits: LimitRequest,
    /// Their bytes follow the request, in this order.
    pub inputs: Vec<Input>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    TimedOut,
    MemoryExceeded,
    StorageExceeded,
    Cancelled,
    /// The sandbox, the engine or the service went away, so the code may have done any part of its work.
    Lost,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a list shows of a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunSummary {
    pub id: Name,
    pub workspace: Name,
    pub chat: Name,
    pub message: Name,
    pub environment: Name,
    pub snippet: Option<Name>,
    pub status: Status,
    /// 128 plus the number of a fatal signal. Absent where hotbed ended the code.
    pub exit_code: Option<u8>,
    pub created_at: Timestamp,
    /// The code's own time, without queueing, building or moving files.
    pub duration_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub stdout: String,
    pub stderr: String,
    /// Whether the middle of `stdout` or `stderr` is left out.
    pub truncated: bool,
    pub value: serde_json::Value,
    /// Whether the value has no JSON form, or too large a one, so that `value` only describes it.
    pub value_is_repr: bool,
    /// Why the run ended, where that was not the code's own doing.
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub input_dir: String,
    pub output_dir: String,
    pub peak_memory_bytes: u64,
    pub limits: Limits,
    pub outputs: Vec<Output>,
    pub skipped: Vec<Skipped>,
}

impl Run {
    pub fn new(workspace: Name, chat: Name, message: Name, environment: Name, limits: Limits) -> Self {
        let summary = RunSummary {
            id: Name::generate(),
            workspace,
            chat,
            message,
            environment,
            snippet: None,
            status: Status::Running,
            exit_code: None,
            created_at: Timestamp::now(),
            duration_ms: 0,
        };
        Self {
            stdout: String::new(),
            stderr: String::new(),
            truncated: false,
            value: serde_json::Value::Null,
            value_is_repr: false,
            reason: None,
            hint: None,
            input_dir: format!("{}/input", summary.folder()),
            output_dir: format!("{}/output", summary.folder()),
            peak_memory_bytes: 0,
            limits,
            outputs: Vec::new(),
            skipped: Vec::new(),
            summary,
        }
    }

    pub fn mark_lost(&mut self, reason: String) {
        self.summary.status = Status::Lost;
        self.reason = Some(reason);
        self.hint = Some("The code may have done part of its work. Run it again if that is safe.".to_owned());
    }
}

impl RunSummary {
    /// In the sandbox. It holds the script and the input and output folders.
    pub fn folder(&self) -> String {
        format!("/tmp/{}/{}/{}", self.workspace, self.chat, self.message)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunFilter {
    pub chat: Option<Name>,
    pub message: Option<Name>,
    /// Only runs older than this one.
    pub before: Option<Name>,
    pub limit: u16,
}
