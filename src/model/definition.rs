//! What admins store, and where in their files it came from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Agent, Destination, Duration, Environment, Handler, Lock, Module, Name, Problem, Size, Snippet};

const REPORTED_MISTAKES: usize = 20;

/// One YAML document of a file for `hotbed apply`.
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

/// A tenant's settings. Its own admins may change `retention`, and set or lower `storage_quota`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: Name,
    /// False leaves it only `default`, whose words, network, secrets and modules it may still set.
    #[serde(default = "super::yes")]
    pub custom_environments: bool,
    /// The most that its outputs, uploads and records may take together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_quota: Option<Size>,
    /// How long its runs, uploads and calls are kept, such as 30d. Without it, until they are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Duration>,
}

impl Workspace {
    pub fn named(name: Name) -> Self {
        Self { kind: IgnoredAny, name, custom_environments: true, storage_quota: None, retention: None }
    }
}

/// Unique in a workspace.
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

    /// Changes whenever the definition does.
    pub fn revision(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(self).expect("definitions are plain data")))
    }

    pub fn handler(&self) -> Option<&Handler> {
        match self {
            Self::Hook(handler) | Self::Action(handler) => Some(handler),
            _ => None,
        }
    }

    /// The workspace that it asks to be in, which is no part of what is stored there.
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

/// A definition with the files that it names read in.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    pub definition: Definition,
    pub lock: Option<Lock>,
    #[serde(default)]
    pub origin: Origin,
    /// The entries of `network` that the operator has applied, which alone may lead to private addresses.
    /// The service sets this, whatever a caller sends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub granted: Vec<Destination>,
}

/// Where a definition came from, for the messages about its mistakes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Origin {
    /// As the user named it.
    pub file: String,
    pub full_path: PathBuf,
    pub first_line: usize,
    /// The line of each top-level key.
    pub keys: BTreeMap<String, usize>,
    /// The file and line at which the code begins.
    pub code_start: Option<(String, usize)>,
}

/// Where a mistake is.
#[derive(Default)]
pub struct Place {
    text: String,
    /// The top-level key that it is under, if that is known.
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

/// All that is wrong with some definitions, so that one attempt shows it all.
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
    /// Show the changes, and make none.
    #[serde(default)]
    pub dry_run: bool,
    /// Delete what the documents do not define, in the workspaces that they fill.
    #[serde(default)]
    pub prune: bool,
    /// Refuse an environment whose lock is missing or no longer fits.
    #[serde(default)]
    pub locked: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub dry_run: bool,
    pub changes: Vec<Change>,
    /// What is allowed, and probably not meant.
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
    /// Seen in place of what is stored, so that files can be locked before they are applied.
    pub documents: Vec<Document>,
    /// Without it, every environment among the documents is locked.
    pub only: Option<Name>,
    /// Take the newest versions, not those of the existing lock.
    #[serde(default)]
    pub upgrade: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Locked {
    pub name: Name,
    /// The place of its definition among the request's documents.
    pub document: usize,
    pub lock: Lock,
}
