//! The responses that describe the service and its environments.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ImportPath, Install, Limits, ModuleName, Name, Network, Requirement, SecretUse, SystemPackage};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServiceStatus {
    pub pid: u32,
    pub version: String,
    /// The value of the `hotbed.owner` label on this service's containers and volumes.
    pub id: String,
    /// The number of unfinished runs, including queued ones.
    pub live_runs: usize,
    pub queued_runs: usize,
    pub sessions: usize,
    pub idle_sandboxes: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EnvironmentInfo {
    pub name: Name,
    pub description: String,
    pub instructions: Option<String>,
    /// The engine's reference for the image that runs use. Null until the packages have been resolved.
    pub image: Option<String>,
    /// The image's size. Null if the engine does not have the image, and always null in a list of environments.
    pub image_bytes: Option<u64>,
    pub warm_sandboxes: usize,
    /// Why the last build failed. Runs use an older image in the meantime, if there is one.
    pub build_error: Option<String>,
    pub extends: Option<Name>,
    /// The requested packages, including inherited ones.
    pub packages: Vec<Requirement>,
    /// Every package with its version, once they have been resolved.
    pub locked: Vec<String>,
    pub system_packages: Vec<SystemPackage>,
    pub preload: Vec<ImportPath>,
    pub secrets: Vec<SecretUse>,
    pub modules: Vec<ModuleName>,
    pub limits: Limits,
    pub network: Network,
    pub install: Install,
    /// The file from which the environment was applied.
    pub source: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    pub name: Name,
    pub image: String,
    /// False if this request built or changed the image, and true if the image was already up to date.
    pub cached: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    /// The references of the removed images.
    pub removed: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

/// The findings of `doctor` or `env verify`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub passed: bool,
    pub checks: Vec<Check>,
}

impl Default for Report {
    fn default() -> Self {
        Self { passed: true, checks: Vec::new() }
    }
}

impl Report {
    pub fn add(&mut self, name: impl Into<String>, finding: Result<String, String>) {
        self.passed &= finding.is_ok();
        self.checks.push(Check { name: name.into(), passed: finding.is_ok(), detail: finding.unwrap_or_else(|e| e) });
    }
}
