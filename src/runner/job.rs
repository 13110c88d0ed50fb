//! What the runner is asked to run.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::input::{Input, SessionHistory};
use super::mask::{Mask, Secret};
use crate::guest::Endpoint;
use crate::guest::protocol::{HomeSetup, Imports};
use crate::model::{Folders, Install, Limits, ModuleName, Name, Run};

static PIP_INSTALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\bpip3?\b.*\binstall\b").expect("valid"));

#[derive(Default)]
pub struct Job {
    pub code: String,
    pub program: Program,
    pub inputs: Vec<Input>,
    pub modules: Vec<(ModuleName, String)>,
    pub secrets: Vec<Secret>,
    /// Masks the secrets in everything that comes out of the sandbox.
    pub mask: Mask,
    pub has_network: bool,
    pub install: Install,
    /// Set if the job runs in a session.
    pub history: Option<SessionHistory>,
    pub imports: Imports,
    pub extras: Extras,
}

impl Job {
    /// Whether the job goes on in a session's process that has already begun.
    pub(super) fn has_process(&self) -> bool {
        self.history.as_ref().is_some_and(|history| history.has_process)
    }
}

/// Whether code appears to call `pip install`, in any spelling.
pub fn mentions_pip_install(code: &str) -> bool {
    code.contains("pip") && PIP_INSTALL.is_match(code)
}

/// The parts of a job that most runs leave empty.
#[derive(Default)]
pub struct Extras {
    /// Names and texts of files to put beside the code's own file.
    pub files: Vec<(&'static str, String)>,
    pub stdin: Option<String>,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub home: Option<HomeSetup>,
    /// Secrets that the job is not given, but that are masked in its output too.
    pub also_masked: Arc<[Secret]>,
    /// An action's `ctx`, or the package index of a run that may install.
    pub endpoint: Option<Arc<dyn Endpoint>>,
    /// Set if stdout is a hook's answer, which must be kept in full up to this size.
    pub answer_bytes: Option<usize>,
}

/// How a job's code is run.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Program {
    /// Code that a caller sent. As in a notebook, its tables are printed whole and its charts are saved.
    Cell,
    /// A bash script that a caller sent.
    Shell,
    #[default]
    Script,
    /// A script that may have a top-level `return`.
    Function,
    /// The code is the stdin of this command.
    Command(Vec<String>),
    /// The code is a file of this name, for another language's interpreter.
    Foreign { interpreter: &'static [&'static str], file: &'static str },
}

impl Program {
    /// Whether it is code that a caller sent, which finds its inputs in its working folder.
    pub fn is_callers(&self) -> bool {
        matches!(self, Self::Cell | Self::Shell)
    }
}

/// Where a job runs, and under which limits.
pub struct Placement {
    pub environment: Name,
    pub folders: Folders,
    pub limits: Limits,
}

impl Placement {
    pub fn of(run: &Run) -> Self {
        Self { environment: run.summary.environment.clone(), folders: run.summary.folders(), limits: run.limits }
    }
}
