//! A live session: its terms, its processes and contexts, and the files on its disk.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Identity, Name, Problem, RunLanguage, Size, Time};

pub const MAX_LIFETIME: Duration = Duration::seconds(24 * 3600);
const MAX_VARIABLE_BYTES: usize = 512 << 10;

/// Environment variables. Unlike a run's own, they may replace such ones as `PATH`.
pub type AnyVariables = BTreeMap<String, String>;

pub fn check_any_variables(variables: &AnyVariables) -> Result<(), Problem> {
    let is_malformed =
        |(name, text): &(&String, &String)| name.is_empty() || name.contains(['=', '\0']) || text.contains('\0');
    if let Some((name, _)) = variables.iter().find(is_malformed) {
        let message = format!("{name:.100?} cannot be set as a variable");
        return Err(Problem::invalid(message, "A name has no `=`, and neither a name nor a value has a NUL."));
    }
    if variables.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() > MAX_VARIABLE_BYTES {
        return Err(Problem::invalid("the variables are larger than 512 KB in all", "Pass large data in a file."));
    }
    Ok(())
}

/// Opens a live session, resumes it, or lengthens its life. What is left out has its default, or stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LiveRequest {
    pub environment: Option<Name>,
    pub memory: Option<Size>,
    pub storage: Option<Size>,
    /// How long it runs from now: 5 minutes by default, and 24 hours at most. This never shortens its life.
    pub lifetime: Option<Duration>,
    pub when_time_is_up: Option<WhenTimeIsUp>,
    /// With `true`, a call on a paused session resumes it.
    pub resumes_on_use: Option<bool>,
    /// With `false`, it has no network, even if its environment has one.
    pub has_network: Option<bool>,
    /// For finding it again.
    pub labels: Option<BTreeMap<String, String>>,
    /// For all of its processes.
    pub variables: AnyVariables,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenTimeIsUp {
    #[default]
    Close,
    Pause,
    /// Like `pause`, but its Python variables are not kept.
    PauseFiles,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LiveState {
    Running,
    /// Saved because its service stopped. The next call on it resumes it.
    Suspended,
    Paused,
    /// A saved copy that never runs itself, and is only forked.
    Snapshot,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LiveTerms {
    pub state: LiveState,
    pub started_at: Time,
    pub ends_at: Time,
    pub when_time_is_up: WhenTimeIsUp,
    pub resumes_on_use: bool,
    pub has_network: bool,
    pub cpus: u32,
    pub labels: BTreeMap<String, String>,
    /// Who last opened it.
    pub holder: Identity,
    /// The chat of which it is a fork or a snapshot.
    pub origin: Option<Name>,
}

/// How a run in a live session is started.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProcessOptions {
    /// The working folder. A command's default is the home folder, and a cell's is where the last one left it.
    pub folder: Option<String>,
    /// Run the command on a terminal of this size. All that it prints is then `stdout`.
    pub terminal: Option<TerminalSize>,
    /// Let the command read what is sent to it later.
    pub keeps_stdin_open: bool,
    /// The context in which the code runs, if not the default one.
    pub context: Option<Name>,
    /// A name by which to find the process.
    pub tag: Option<String>,
    /// Like the run's own `variables`, but with any names.
    pub variables: AnyVariables,
    /// For an admin: the agent whose session it is.
    pub agent: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// A command that is running in a live session.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LiveProcess {
    pub pid: u32,
    pub run: Name,
    pub code: String,
    pub options: ProcessOptions,
}

/// What is given is done in this order.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProcessInput {
    pub resize: Option<TerminalSize>,
    /// Bytes for its stdin or its terminal.
    pub base64: Option<String>,
    pub closes_stdin: bool,
    pub signal: Option<Signal>,
}

/// It goes to the process's whole group.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Interrupt = 2,
    Kill = 9,
    Terminate = 15,
}

/// An interpreter with variables of its own. One for bash only has a working folder.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InterpreterContext {
    #[serde(default = "Name::generate")]
    #[schemars(!default)]
    pub id: Name,
    #[serde(default)]
    pub language: RunLanguage,
    /// Where its first cell begins.
    pub folder: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct UsageSample {
    #[serde(default = "Time::now")]
    #[schemars(!default)]
    pub at: Time,
    /// How many cores were busy, on average since the last sample.
    pub cores: f64,
    pub memory_bytes: u64,
    pub storage_bytes: u64,
}

/// A relative path starts in the home folder.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum DiskRequest {
    Stat {
        path: String,
    },
    List {
        path: String,
        depth: u32,
    },
    /// Also makes the folders above it.
    MakeFolder {
        path: String,
    },
    Move {
        path: String,
        to: String,
    },
    /// Also removes all that is in it.
    Remove {
        path: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiskEntry {
    pub path: String,
    pub kind: EntryKind,
    pub size: u64,
    pub mode: u32,
    /// As `ls -l` shows them.
    pub permissions: String,
    /// Whether the run's user owns it.
    pub is_users: bool,
    /// Since 1970.
    pub modified_ns: i64,
    /// Set for a link.
    pub target: Option<String>,
    pub labels: BTreeMap<String, String>,
}

/// A link has the kind of its target, if that exists.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Folder,
    Link,
}

/// Something that has happened in a watched folder.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiskChange {
    pub kind: ChangeKind,
    /// The path below that folder.
    pub name: String,
    pub entry: Option<DiskEntry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Written,
    Attributes,
    Moved,
    Removed,
}
