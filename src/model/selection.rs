//! The request and response for choosing an environment for a task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;

/// A description of some work, for which an environment is to be chosen.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub task: String,
    pub code: Option<String>,
    /// The names of the task's input files.
    pub files: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub environment: Name,
    pub reason: String,
    pub instructions: Option<String>,
    pub snippets: Vec<Guide>,
    /// The environments that were considered, best first.
    pub candidates: Vec<Candidate>,
    /// Whether the embedding model was used to make the choice.
    pub used_model: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Guide {
    pub name: Name,
    pub description: String,
    pub code: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub name: Name,
    pub score: f64,
}
