//! The definitions that admins store, their positions in source files, and the requests that apply and lock them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Agent, Destination, Duration, Environment, Handler, Lock, Module, Name, Problem, Size, Snippet};

const REPORTED_MISTAKES: usize = 20;

/// One YAML document in a file that `hotbed apply` reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
pub enum Definition {
    Action(Box<Handler>),
    Agent(Agent),
    Environment(Box<Environment>),
    Hook(Box<Handler>),
    Module(Module),
    Snippet(Snippet),
    Workspace(Workspace),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Workspace,
    Module,
    Environment,
    Snippet,
    Agent,
    Hook,
    Action,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A workspace's settings. Its own admins may change `retention`, and set or lower `storage_quota`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: Name,
    /// With `false`, the workspace has only the `default` environment. It can still set that environment's descriptive
    /// fields, network, secrets and modules.
    #[serde(default = "super::yes")]
    pub custom_environments: bool,
    /// The most space that the workspace's outputs, uploads and records may use in total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_quota: Option<Size>,
    /// How long runs, uploads and calls are kept, such as 30d. By default they are kept until they are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Duration>,
}

impl Workspace {
    pub fn named(name: Name) -> Self {
        Self { kind: IgnoredAny, name, custom_environments: true, storage_quota: None, retention: None }
    }
}

/// A definition's kind and name, which identify it within a workspace.
pub type Key = (Kind, String);

impl Definition {
    pub fn key(&self) -> Key {
        match self {
            Self::Agent(agent) => (Kind::Agent, agent.name.to_string()),
            Self::Environment(environment) => (Kind::Environment, environment.name.to_string()),
            Self::Hook(hook) => (Kind::Hook, hook.name.to_string()),
            Self::Action(action) => (Kind::Action, action.name.to_string()),
            Self::Module(module) => (Kind::Module, module.name.to_string()),
            Self::Snippet(snippet) => (Kind::Snippet, snippet.name.to_string()),
            Self::Workspace(workspace) => (Kind::Workspace, workspace.name.to_string()),
        }
    }

    /// Returns a hash that changes whenever the definition does.
    pub fn revision(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(self).expect("definitions are plain data")))
    }

    pub fn handler(&self) -> Option<&Handler> {
        match self {
            Self::Hook(handler) | Self::Action(handler) => Some(handler),
            _ => None,
        }
    }

    /// Removes and returns the workspace that the definition names, because that field is not stored with it.
    pub fn take_workspace(&mut self) -> Option<Name> {
        match self {
            Self::Agent(agent) => agent.workspace.take(),
            Self::Environment(environment) => environment.workspace.take(),
            Self::Hook(handler) | Self::Action(handler) => handler.workspace.take(),
            Self::Module(module) => module.workspace.take(),
            Self::Snippet(snippet) => snippet.workspace.take(),
            Self::Workspace(workspace) => Some(workspace.name.clone()),
        }
    }
}

/// A definition, with the content of any files that it refers to already included.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    pub definition: Definition,
    pub lock: Option<Lock>,
    #[serde(default)]
    pub origin: Origin,
    /// The entries of `network` that the operator has applied. Only these may connect to private addresses. The service
    /// sets this field, and ignores any value that a caller sends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub granted: Vec<Destination>,
}

/// Where a definition is in its source file, so that error messages can point to the right line.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    /// The file's path as the user gave it.
    pub file: String,
    pub full_path: PathBuf,
    pub first_line: usize,
    /// The line of each top-level key.
    pub keys: BTreeMap<String, usize>,
    /// The file and line at which the code begins.
    pub code_start: Option<(String, usize)>,
}

/// The location of a mistake in a definition.
#[derive(Default)]
pub struct Place {
    text: String,
    /// The top-level key that contains the mistake, or empty if that is unknown.
    pub key: String,
    pub code_line: Option<usize>,
}

impl From<String> for Place {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Origin {
    pub fn of_key(&self, key: &str) -> Place {
        let text = match self.keys.get(key).unwrap_or(&self.first_line) {
            0 => format!("{}.{key}", self.file),
            line => format!("{}:{line}", self.file),
        };
        Place { text, key: key.to_owned(), code_line: None }
    }

    pub fn of_code_line(&self, line: usize) -> Place {
        let place = Place { code_line: Some(line), ..self.of_key("code") };
        match &self.code_start {
            Some((file, first)) => Place { text: format!("{file}:{}", first.saturating_add(line) - 1), ..place },
            None => place,
        }
    }
}

/// Collects all the mistakes in a set of definitions, so that the user sees them in one attempt.
#[derive(Default)]
pub struct Mistakes(pub Vec<(Place, Problem)>);

impl Mistakes {
    pub fn add(&mut self, place: impl Into<Place>, problem: Problem) {
        self.0.push((place.into(), problem));
    }

    pub fn into_result(self) -> Result<(), Problem> {
        let placed = |(place, problem): (Place, Problem)| Problem {
            message: format!("{place}: {}", problem.message),
            ..problem
        };
        let mut all: Vec<_> = self.0.into_iter().map(placed).collect();
        if all.len() <= 1 {
            return all.pop().map_or(Ok(()), Err);
        }
        let listed = all.iter().take(REPORTED_MISTAKES).map(|found| format!("\n{}\n  {}", found.message, found.hint));
        let message = format!("{} mistakes{}", all.len(), listed.collect::<String>());
        Err(Problem::new(all[0].code, message, "Correct them and try again. Nothing was changed."))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyRequest {
    pub documents: Vec<Document>,
    /// Report the changes without making them.
    #[serde(default)]
    pub dry_run: bool,
    /// Also delete the stored definitions that are not among the documents, in the workspaces that the documents go to.
    #[serde(default)]
    pub prune: bool,
    /// Reject any environment whose lock is missing or out of date.
    #[serde(default)]
    pub locked: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub dry_run: bool,
    pub changes: Vec<Change>,
    /// Warnings about things that are allowed but probably unintended.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub action: Action,
    pub workspace: Name,
    pub kind: Kind,
    pub name: String,
    /// The fields that an update changes.
    pub fields: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Delete,
    Unchanged,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LockRequest {
    /// Definitions to use instead of the stored ones, so that files can be locked before they are applied.
    pub documents: Vec<Document>,
    /// The one environment to lock. By default, every environment among the documents is locked.
    pub only: Option<Name>,
    /// Use the newest versions instead of keeping those in the existing lock.
    #[serde(default)]
    pub upgrade: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Locked {
    pub name: Name,
    /// The index of the environment's definition in the request's `documents`.
    pub document: usize,
    pub lock: Lock,
}
