//! What selection knows of one environment.

use crate::model::Name;

#[derive(Clone)]
pub struct Profile {
    pub name: Name,
    pub description: String,
    pub examples: Vec<String>,
    pub file_types: Vec<String>,
    /// The distributions that it asks for itself.
    pub packages: Vec<String>,
    /// Those with all others that it is known to have.
    pub installed: Vec<String>,
    /// Import names that come from no distribution: stored modules and preloads.
    pub modules: Vec<String>,
}
