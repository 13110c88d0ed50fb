//! The messages of the control channel.
//!
//! The guest says `ready`. The service sends a `job` and its inputs. The guest answers with `started`, then
//! `ended`, its outputs and `done`, and says `ready` again once it has wiped everything. In a session it wipes
//! nothing, and takes the next job after `done`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{RelativePath, Shortage, Size, Skipped};

/// The most `skipped` messages that a guest may send about one job.
pub const MAX_SKIPPED: usize = 1000;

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
    /// End the code now, and go on as if it had ended by itself.
    Stop,
}

/// Not `Debug`, since it holds secrets.
#[derive(Serialize)]
pub struct JobMessage<'a> {
    /// The code's file, which is run as Python unless there is a command.
    pub path: String,
    pub command: Option<Vec<String>>,
    pub arguments: &'a [String],
    /// The path of one of `texts`.
    pub stdin: Option<String>,
    pub home: Option<&'a HomeSetup>,
    pub may_return: bool,
    pub keep_state: bool,
    /// The import names of the stored modules among `texts`.
    pub modules: Vec<&'a str>,
    /// Read-only files by their full paths, `path` among them.
    pub texts: BTreeMap<String, &'a str>,
    /// Likewise, in hex.
    pub secret_files: BTreeMap<String, String>,
    pub variables: BTreeMap<&'a str, String>,
    pub input_dir: &'a str,
    pub output_dir: &'a str,
    /// Inputs that are not sent, each with the full path at which the session has the same bytes.
    pub held_inputs: BTreeMap<&'a str, &'a str>,
    pub input_count: usize,
    pub storage_bytes: Size,
    pub max_output_files: usize,
}

/// A job that works in a home folder. That comes as the input `home.tar`, and goes back as such an output if it changed.
#[derive(Default, Serialize)]
pub struct HomeSetup {
    pub is_kept: bool,
    /// Texts to write into it first.
    pub files: BTreeMap<RelativePath, String>,
    pub folders: Vec<RelativePath>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromGuest {
    Ready,
    Started,
    /// The code has begun, or has ceased, to leave the processors idle.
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
}

/// No process of the run can act any more.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ended {
    pub exit_code: Option<u8>,
    pub breach: Option<Breach>,
    /// Its processes are only stopped, for the session's next run.
    pub is_kept: bool,
    /// How long `started` was held back.
    pub quiet_microseconds: u16,
    pub peak_memory_bytes: u64,
    pub peak_storage_bytes: Option<u64>,
    /// JSON written by the run's own process, and so perhaps not JSON at all.
    pub value: Option<String>,
    /// Likewise: the repr, as a JSON string, of a value that has no JSON form.
    pub repr: Option<String>,
    /// Likewise: an uncaught exception and those that led to it.
    pub causes: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Done {
    pub breach: Option<Breach>,
    /// Files left outside the output folder.
    pub stray_files: Vec<String>,
    /// The run has left so many files that a new sandbox would be ready sooner.
    pub is_slow_to_wipe: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breach {
    Memory,
    /// The kernel killed a process, but not because of the sandbox's own cap.
    HostMemory,
    Storage,
    Home,
    /// Only where no cgroup refuses the process that is one too many.
    Processes,
    /// Found by the service, and never by the guest.
    #[serde(skip)]
    NoRoom(Shortage),
    FileCount,
}
