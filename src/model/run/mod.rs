//! The request for a run, and the run's status and record.

mod insights;
mod shown;
mod trace;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use insights::{Addition, Failures, LibraryKind, RefusedRequest, Tally, WantedLibrary};
pub use shown::{Displayed, Exception};
pub use trace::{HookDecision, HookEffect, MAX_RECORDED_INPUTS, RecordedInput};

use super::{
    Code, Duration, InputRequest, LimitRequest, Limits, LiveTerms, Name, Output, Problem, ProcessOptions, RelativePath,
    Size, Skipped, Time, Variables, checked_string,
};

pub const MAX_CODE_BYTES: usize = 4 << 20;
/// The tool name that events use for a run of code, as opposed to a run of a snippet.
pub const RUN_CODE: &str = "run_code";
pub const LOST_RUN_HINT: &str = "The code may have done part of its work. Run it again if that is safe.";

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(example = json!({"code": "print(open('hello.txt', 'w').write('hello'))", "timeout": "2s"}))]
#[schemars(example = json!({"snippet": "double", "parameters": {"n": 21}, "wait": false}))]
pub struct RunRequest {
    /// The code to run. In Python, its last expression becomes the run's value.
    pub code: Option<String>,
    #[serde(skip_serializing_if = "RunLanguage::is_python")]
    pub language: RunLanguage,
    /// The name of a stored script or function to run instead of `code`.
    pub snippet: Option<Name>,
    pub parameters: serde_json::Map<String, serde_json::Value>,
    /// More parameters, as pairs of a name and a text. Each text is parsed according to the parameter's declared type.
    pub parameter_texts: Vec<(String, String)>,
    pub environment: Option<Name>,
    /// A description of the work, which hotbed uses to choose an environment.
    pub task: Option<String>,
    /// The workspace to run in. It overrides the `workspace` query parameter.
    pub workspace: Option<Name>,
    pub chat: Option<Name>,
    pub message: Option<Name>,
    /// The person for whom the agent is working. It is passed to hooks and actions.
    pub user_id: Option<UserId>,
    pub timeout: Option<Duration>,
    pub memory: Option<Size>,
    pub storage: Option<Size>,
    pub inputs: Vec<InputRequest>,
    /// The code's standard input. A snippet takes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// Environment variables for the code. They override the environment's, but not its secrets. A snippet takes none.
    #[serde(skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
    /// Run in the caller's session for this chat,
    /// so that variables and files persist for its next run with `keep_state`.
    pub keep_state: bool,
    /// With `keep_state`: if the run's environment, task or imports lead away from the environment of the chat's
    /// session, it runs in a session of the chat `CHAT.ENVIRONMENT`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub session_per_environment: bool,
    /// With `false`, the response comes as soon as the run is accepted. The run continues, and you poll for its result.
    pub wait: Option<bool>,
    /// Only for a run in a live session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<ProcessOptions>,
    /// Set on the empty run with which hotbed opens or resumes a live session.
    #[serde(skip)]
    pub opens_live: Option<LiveTerms>,
    /// Set on the runs of `env verify`.
    #[serde(skip)]
    pub may_lack_secrets: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunLanguage {
    #[default]
    #[serde(alias = "py")]
    Python,
    #[serde(alias = "sh", alias = "shell")]
    Bash,
}

impl RunLanguage {
    pub fn is_python(&self) -> bool {
        *self == Self::Python
    }
}

impl std::str::FromStr for RunLanguage {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        serde_json::from_value(text.trim().to_lowercase().into()).map_err(|_| {
            Problem::invalid(format!("hotbed does not run the language {text:.40?}"), "Use python or bash.")
        })
    }
}

impl RunRequest {
    pub fn limits(&self) -> LimitRequest {
        LimitRequest { memory: self.memory, storage: self.storage, timeout: self.timeout, ..Default::default() }
    }
}

checked_string!(
    /// An id for a person, chosen by the caller.
    #[schemars(extend("minLength" = 1, "maxLength" = 256))]
    UserId,
    |text: &str| match (1..=256).contains(&text.chars().count()) && !text.contains(char::is_control) {
        true => Ok(()),
        false => Err(Problem::invalid("the user's id is malformed", "Use one line of 1 to 256 characters.")),
    }
);

checked_string!(
    /// A key that makes a request safe to retry. A repeated request with the same key returns the original run.
    #[schemars(extend("pattern" = "^[!-~]{1,255}$"))]
    IdempotencyKey,
    |text: &str| match (1..=255).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(()),
        false => Err(Problem::invalid(
            "the idempotency key is malformed",
            "Use 1 to 255 printable ASCII characters with no space, such as a UUID.",
        )),
    }
);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The run is waiting for a slot, its image or its sandbox.
    Queued,
    #[default]
    Running,
    Succeeded,
    Failed,
    TimedOut,
    MemoryExceeded,
    StorageExceeded,
    Cancelled,
    /// A hook kept the code from running, or withheld its result.
    Denied,
    /// The sandbox, the engine or the service went away, so the code may have done any part of its work.
    Lost,
}

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::MemoryExceeded | Self::StorageExceeded | Self::Lost)
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl std::str::FromStr for Status {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.into())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The fields of a run that appear in lists.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RunSummary {
    pub id: Name,
    pub workspace: Name,
    /// Null if an admin or the operator started the run.
    pub agent: Option<Name>,
    pub chat: Name,
    pub message: Name,
    pub user_id: Option<UserId>,
    pub environment: Name,
    pub snippet: Option<Name>,
    pub status: Status,
    /// The code's exit code, or 128 plus the signal's number if a signal killed it. Null if hotbed stopped the code.
    pub exit_code: Option<u8>,
    pub created_at: Time,
    /// How long the code ran, not counting queueing, builds or file transfers.
    pub duration_ms: u64,
    /// The uncaught exception, or else the first line of the code.
    pub headline: Option<String>,
    pub exception_type: Option<String>,
    /// Whether it found a sandbox that had already started. Null if it never got one.
    pub was_warm: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    #[serde(flatten)]
    pub summary: RunSummary,
    #[serde(default)]
    pub language: RunLanguage,
    pub stdout: String,
    pub stderr: String,
    /// Whether the middle of `stdout` or `stderr` is left out.
    pub truncated: bool,
    pub value: serde_json::Value,
    /// Whether `value` is only a description, because the real value has no JSON form or is too large.
    pub value_is_repr: bool,
    /// What the code displayed, in order.
    #[serde(default)]
    pub displays: Vec<Displayed>,
    /// The uncaught exception, if there was one.
    pub exception: Option<Exception>,
    /// Why hotbed chose the environment, if the request named none and it is not simply `default`.
    pub environment_reason: Option<String>,
    /// Why the run ended, if the code did not end by itself.
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub input_dir: String,
    pub output_dir: String,
    pub peak_memory_bytes: u64,
    /// The highest storage use that was measured during the run.
    pub peak_storage_bytes: Option<u64>,
    pub limits: Limits,
    pub outputs: Vec<Output>,
    pub skipped: Vec<Skipped>,
    /// Whether what the run did to its session's variables and files was kept for the next run.
    #[serde(default)]
    pub state_kept: bool,
    /// Set if the session was brought back from a save before this run.
    pub state_restored: Option<StateRestored>,
    /// Why the variables and files of the session's earlier runs were gone when this run began, if they were.
    pub state_lost: Option<String>,
    /// Text that hooks have added for the agent to read.
    pub additional_context: Option<String>,
    /// The first 100.
    #[serde(default)]
    pub inputs: Vec<RecordedInput>,
    /// Of all its inputs.
    #[serde(default)]
    pub input_count: usize,
    /// The packages that pip fetched for it.
    #[serde(default)]
    pub installed: Vec<String>,
    /// What each hook that it waited for has decided, in order.
    #[serde(default)]
    pub hooks: Vec<HookDecision>,
    /// The hook that kept the code from running, or withheld its result.
    pub denied_by: Option<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RunWithCode {
    #[serde(flatten)]
    pub run: Run,
    /// As it ran, with its secrets masked.
    pub code: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StateRestored {
    /// The variables and files are as this run left them. Whatever a later run did is gone.
    pub run: Name,
    /// The variables that could not be kept.
    pub missing: Vec<String>,
}

impl fmt::Display for StateRestored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Variables and files are back as the run {} left them, without any later run's changes.", self.run)?;
        if !self.missing.is_empty() {
            write!(f, " These variables could not be kept, so make them again: {}.", self.missing.join(", "))?;
        }
        Ok(())
    }
}

impl Run {
    pub fn new(workspace: Name, chat: Name, message: Name, environment: Name, limits: Limits) -> Self {
        let folders = Folders::new(&workspace, &chat, &message);
        let summary = RunSummary {
            id: Name::generate(),
            workspace,
            agent: None,
            chat,
            message,
            environment,
            snippet: None,
            user_id: None,
            status: Status::Running,
            exit_code: None,
            created_at: Time::now(),
            duration_ms: 0,
            headline: None,
            exception_type: None,
            was_warm: None,
        };
        Self {
            language: RunLanguage::Python,
            stdout: String::new(),
            stderr: String::new(),
            truncated: false,
            value: serde_json::Value::Null,
            value_is_repr: false,
            displays: Vec::new(),
            exception: None,
            environment_reason: None,
            reason: None,
            hint: None,
            input_dir: folders.input,
            output_dir: folders.output,
            peak_memory_bytes: 0,
            peak_storage_bytes: None,
            limits,
            outputs: Vec::new(),
            skipped: Vec::new(),
            state_kept: false,
            state_restored: None,
            state_lost: None,
            additional_context: None,
            inputs: Vec::new(),
            input_count: 0,
            installed: Vec::new(),
            hooks: Vec::new(),
            denied_by: None,
            summary,
        }
    }

    pub fn output_bytes(&self) -> u64 {
        self.outputs.iter().map(|output| output.size).sum()
    }

    pub fn output(&self, path: &RelativePath) -> Result<&Output, Problem> {
        let paths = self.outputs.iter().map(|output| &output.path);
        self.outputs.iter().find(|output| output.path == *path).ok_or_else(|| self.summary.lacks_output(path, paths))
    }

    pub fn mark_lost(&mut self, reason: String) {
        self.summary.status = Status::Lost;
        self.reason = Some(reason);
        self.hint = Some(LOST_RUN_HINT.to_owned());
    }
}

impl RunSummary {
    pub fn tool_name(&self) -> &str {
        self.snippet.as_deref().unwrap_or(RUN_CODE)
    }

    pub fn lacks_output<'a>(
        &self,
        path: &RelativePath,
        has: impl ExactSizeIterator<Item = &'a RelativePath>,
    ) -> Problem {
        let count = has.len();
        let names: Vec<_> = has.take(10).map(|path| format!("{:?}", &**path)).collect();
        let hint = match count {
            0 => format!("It has none, and its status is {}.", self.status),
            count => format!("It has {count}, starting with {}.", names.join(", ")),
        };
        Problem::new(Code::NotFound, format!("the run `{}` has no output {:?}", self.id, &**path), hint)
    }

    pub fn folders(&self) -> Folders {
        Folders::new(&self.workspace, &self.chat, &self.message)
    }
}

/// A run's folders inside its sandbox.
pub struct Folders {
    /// Holds the script and the other two folders.
    pub root: String,
    pub input: String,
    pub output: String,
}

impl Folders {
    pub fn new(workspace: &str, chat: &str, message: &str) -> Self {
        let root = format!("{}/{message}", Self::of_chat(workspace, chat));
        Self { input: format!("{root}/input"), output: format!("{root}/output"), root }
    }

    /// The folder that holds those of all of a chat's messages.
    pub fn of_chat(workspace: &str, chat: &str) -> String {
        format!("/tmp/{workspace}/{chat}")
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunFilter {
    pub chat: Option<Name>,
    pub message: Option<Name>,
    pub agent: Option<Name>,
    pub environment: Option<Name>,
    /// Only runs with this status. `running` and `queued` each match both running and queued runs.
    pub status: Option<Status>,
    /// Only ended runs that have all of these words in their code or their error, in any letter case.
    pub search: Option<String>,
    /// Only runs that were created at this time or later.
    pub since: Option<Time>,
    /// Only runs that were created before this time.
    pub until: Option<Time>,
}
