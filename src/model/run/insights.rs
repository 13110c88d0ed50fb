//! What many runs add up to: their failures, the libraries that they lacked, and the requests that never became runs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Run;
use crate::model::{Name, Requirement, Role, SystemPackage, Time};

const MAX_LIBRARIES_OF_A_RUN: usize = 50;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Failures {
    /// An exception's type, or else a status. Denied runs count too.
    pub by_cause: Vec<Tally>,
    /// An admin's runs have no name.
    pub by_agent: Vec<Tally>,
    pub by_environment: Vec<Tally>,
    /// Whether there were too many, so that only the newest of each status are counted.
    pub is_partial: bool,
    /// How many of the newest runs, up to 2,000, were given a sandbox.
    pub started: u64,
    /// How many of those did not have to wait for one to start.
    pub started_warm: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub name: Option<String>,
    pub runs: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LibraryKind {
    MissingModule,
    MissingProgram,
    /// A package that runs have installed, or that one of those needs.
    Installed,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WantedLibrary {
    pub kind: LibraryKind,
    /// It comes from untrusted code. A module's or a program's name is no package's name.
    pub name: String,
    pub environment: Name,
    pub runs: u64,
    pub latest_run: Name,
    /// The package that provides it, if hotbed knows one.
    pub package: Option<String>,
}

/// What to add to an environment.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Addition {
    pub packages: Vec<Requirement>,
    pub system_packages: Vec<SystemPackage>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RefusedRequest {
    pub id: Name,
    pub at: Time,
    pub role: Role,
    pub agent: Option<Name>,
    pub token: Option<Name>,
    /// Such as `POST /v1/runs`.
    pub route: String,
    pub status: u16,
    pub message: String,
}

impl Run {
    /// Read from the stored result, so that nothing counts which a hook has withheld.
    pub fn wanted_libraries(&self) -> BTreeSet<(LibraryKind, &str)> {
        static PATTERNS: LazyLock<[(LibraryKind, Regex); 2]> = LazyLock::new(|| {
            let program = r#"(?:line )?\d+: NAME: (?:command )?not found|has no program "NAME""#;
            [
                (LibraryKind::MissingModule, r"No module named '([A-Za-z0-9_]{1,64})[.']"),
                (LibraryKind::MissingProgram, program),
            ]
            .map(|(kind, pattern)| {
                (kind, Regex::new(&pattern.replace("NAME", "([A-Za-z0-9_+.-]{1,64})")).expect("valid"))
            })
        });
        let texts = [&self.stderr, &self.stdout].into_iter().chain(&self.hint);
        let missing = texts.flat_map(|text| {
            PATTERNS.iter().flat_map(move |(kind, pattern)| {
                pattern
                    .captures_iter(text)
                    .filter_map(|found| Some((*kind, found.iter().skip(1).flatten().next()?.as_str())))
            })
        });
        let installed = self.installed.iter().map(|package| (LibraryKind::Installed, &**package));
        missing.take(MAX_LIBRARIES_OF_A_RUN).chain(installed).collect()
    }
}
