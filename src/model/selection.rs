use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;

/// What is known of a piece of work before an environment is chosen for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub task: String,
    pub code: Option<String>,
    /// The names of its input files.
    pub files: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub environment: Name,
    pub reason: String,
    pub instructions: Option<String>,
    pub snippets: Vec<Guide>,
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// False where the choice was made without the embedding model.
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
