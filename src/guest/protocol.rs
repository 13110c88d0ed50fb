//! The messages of the control channel.
//!
//! The guest sends `ready`. The service sends a `job` and its inputs. The guest answers with `started`, then `ended`,
//! its outputs and `done`, and sends `ready` again once it has wiped the sandbox. In a session it wipes nothing, and
//! takes the next job after `done`. Between jobs, it answers each of the service's other requests with `ready`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{RelativePath, Shortage, Size, Skipped, UsageSample};
use crate::python::Cell;

/// The most `skipped` messages that a guest may send about one job.
pub const MAX_SKIPPED: usize = 1000;
/// Among the `skipped` variables of a save or a restore, this stands for all.
pub const EVERY_VARIABLE: &str = "*";
pub const MAX_DISPLAYS: usize = 200;
/// Of all of a run's displays together, as JSON.
pub const MAX_DISPLAY_BYTES: usize = 1 << 20;
/// In a live session, the displays hold the pictures themselves.
pub const MAX_LIVE_DISPLAY_BYTES: usize = 16 << 20;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToGuest<'a> {
    Job(Box<JobMessage<'a>>),
    /// Its bytes follow on the files channel.
    File {
        path: &'a RelativePath,
        size: u64,
    },
    Folder {
        path: &'a RelativePath,
    },
    /// Follows the inputs of a run in a session. It names those that the session already had, with the same bytes.
    Unchanged {
        names: Vec<&'a str>,
    },
    /// Make the imports of a job that is about to come.
    Learn {
        imports: &'a Imports,
    },
    /// Make the fork servers that any job is likely to need, and then one with the `popular` steps.
    WarmUp {
        popular: &'a [String],
        /// If true, make only what jobs have needed already.
        is_host_busy: bool,
    },
    Caps {
        memory_bytes: Size,
        storage_bytes: Size,
        inodes: u64,
    },
    /// Save the session, without these variables.
    Save {
        skipped: &'a [String],
    },
    /// Send the content of these files, by their places among the entries.
    Fetch {
        places: Vec<usize>,
    },
    /// Follows a job that `restores`.
    Restore {
        entries: Vec<&'a Entry>,
        variable_bytes: u64,
        skipped: &'a [String],
    },
    /// Let a live session run, and serve the tunnels that the service opens. A `stop` is answered with `paused`.
    Live,
    /// Kill one of a live session's interpreters. None stands for the default one.
    EndContext {
        context: Option<&'a str>,
    },
    EndSession,
    /// End the code, the warm-up or the save now. In a session, the code is interrupted before it is killed.
    Stop {
        /// Whether to write to stderr first where each process stands.
        shows_stacks: bool,
    },
}

/// Not `Debug`, since it holds secrets.
#[derive(Serialize)]
pub struct JobMessage<'a> {
    /// The code's file, which is run as Python unless there is a command.
    pub path: String,
    pub command: Option<Vec<String>>,
    pub arguments: &'a [String],
    /// The path of the file in `texts` to use as stdin.
    pub stdin: Option<String>,
    pub home: Option<&'a HomeSetup>,
    /// Whether the code is treated as a notebook's cell.
    pub is_cell: bool,
    /// What to run in place of the file, if that has IPython's syntax.
    pub cells: Vec<Cell>,
    pub may_return: bool,
    pub keep_state: bool,
    /// If true, the job only sets up the process into which a session is restored.
    pub restores: bool,
    /// The import names of the stored modules among `texts`.
    pub modules: Vec<&'a str>,
    /// The read-only files to create, by full path. They include the code's file, `path`.
    pub texts: BTreeMap<String, &'a str>,
    /// The secret files to create, by full path, with their contents in hex.
    pub secret_files: BTreeMap<String, String>,
    pub variables: BTreeMap<&'a str, String>,
    pub input_dir: &'a str,
    pub output_dir: &'a str,
    /// Inputs that are not sent, each with the full path at which the session has the same bytes.
    pub held_inputs: BTreeMap<&'a str, &'a str>,
    pub mounted_inputs: Vec<&'a str>,
    /// How many inputs follow this message.
    pub input_count: usize,
    pub storage_bytes: Size,
    pub max_output_files: usize,
    pub imports: &'a Imports,
    /// If true, the sandbox's next fork does not spend processor time on getting ready.
    pub is_host_busy: bool,
}

/// What a job's fork server may have imported. `from a.b import c` takes the steps `a`, `a.b` and `a.b.c`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Imports {
    /// The steps that the job would begin with anyway, outside the standard library and in it.
    pub libraries: Vec<String>,
    pub standard: Vec<String>,
    pub uses_preloads: bool,
    /// The names of the job's own variables and files. No import that looks for one of them is made ahead.
    pub variables: Vec<String>,
    pub files: Vec<String>,
    /// How long the guest may take to make a new fork server.
    pub seconds: f64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Readiness {
    pub memory_bytes: u64,
    /// The top-level packages that some fork server has imported.
    pub packages: Vec<String>,
    /// Whether a warm-up would have something to do.
    pub is_cold: bool,
}

/// The settings of a job that has a home folder. The folder is sent as the input `home.tar`, and comes back as an
/// output of that name if it changed much.
#[derive(Default, Serialize)]
pub struct HomeSetup {
    pub is_kept: bool,
    /// The guest keeps an archive under its version, and is not sent one that it has.
    pub version: String,
    /// The version that the archive gets if the job changes it.
    pub next_version: String,
    /// Seed files to write into the folder before the code starts.
    pub files: BTreeMap<RelativePath, String>,
    pub folders: Vec<RelativePath>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromGuest {
    /// One of these two comes first.
    Confined {
        seen: String,
    },
    Unconfined {
        cause: String,
    },
    Ready(Readiness),
    Started,
    /// The code has started or stopped waiting without using the CPU.
    Activity {
        is_waiting: bool,
    },
    Ended(Ended),
    /// Its bytes follow on the files channel.
    File {
        path: RelativePath,
        size: u64,
    },
    Skipped(Skipped),
    Done(Done),
    Entries {
        entries: Vec<Entry>,
    },
    /// There are no more entries.
    Listed,
    Saved(Verdict),
    Restored(Verdict),
    Usage(UsageSample),
    Paused,
}

/// A folder, a file or a symbolic link on a session's disk.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Absolute, and percent-encoded because a name need not be UTF-8.
    pub path: String,
    pub mode: u16,
    pub is_roots: bool,
    #[serde(flatten)]
    pub kind: EntryKind,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EntryKind {
    Folder,
    Link {
        target: String,
    },
    File {
        size: u64,
        /// Names one version of the content. Hard links have the same one.
        stamp: String,
        modified_ns: String,
        is_working_copy: bool,
    },
}

/// How a save or a restore has ended.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub failure: Option<String>,
    /// The variable that was being worked on when it failed.
    pub variable: Option<String>,
    /// The variables that did not load.
    pub missing: Vec<String>,
}

/// Sent once all of the run's processes have exited or been suspended.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ended {
    pub exit_code: Option<u8>,
    pub breach: Option<Breach>,
    /// Whether the processes were suspended instead of killed, so that the session's next run can use them.
    pub is_kept: bool,
    /// The job was stopped before all of its inputs were in, so its code never began.
    pub lacks_inputs: bool,
    /// How long the guest delayed `started` after the code began. The service adds this to the run's duration.
    pub quiet_microseconds: u16,
    pub peak_memory_bytes: u64,
    pub peak_storage_bytes: Option<u64>,
    /// The run's value as JSON. The run's own process wrote this field and those after it, so they may be invalid.
    pub value: Option<String>,
    /// The repr, as a JSON string, of a value that has no JSON form.
    pub repr: Option<String>,
    /// An uncaught exception and those that led to it, as JSON.
    pub causes: Option<String>,
    pub exception: Option<String>,
    pub displays: Vec<String>,
}

/// The exit code after SIGKILL, which is also what ends a process at the memory cap.
pub const KILLED: u8 = 128 + 9;

impl Ended {
    pub fn was_killed(&self) -> bool {
        self.exit_code == Some(KILLED)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Done {
    pub breach: Option<Breach>,
    /// Files left outside the output folder.
    pub stray_files: Vec<String>,
    /// The run left so many files that starting a new sandbox would be faster than wiping this one.
    pub is_slow_to_wipe: bool,
    /// The job's steps that its fork server had taken.
    pub libraries: Vec<String>,
    /// Set if a hook's home has changed a little.
    pub home_patch: Option<HomePatch>,
    /// The versions of the homes that the guest has.
    pub homes: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct HomePatch {
    /// Of the new archive.
    pub size: u64,
    /// Offsets in the archive, with the bytes to put there in base64.
    pub pieces: Vec<(usize, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breach {
    Memory,
    /// The kernel killed a process because the host ran out of memory, and not because of the sandbox's own limit.
    HostMemory,
    Storage,
    Home,
    /// The run started too many processes. This is reported only where no cgroup enforces that limit.
    Processes,
    /// The outputs do not fit into the store. Only the service detects this, and the guest cannot report it.
    #[serde(skip)]
    NoRoom(Shortage),
    FileCount,
}
