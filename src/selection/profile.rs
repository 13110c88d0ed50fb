//! The facts about an environment that are used to match it to a task.

use crate::model::Name;

#[derive(Clone)]
pub struct Profile {
    pub name: Name,
    pub description: String,
    pub examples: Vec<String>,
    pub file_types: Vec<String>,
    /// The distributions that it or an ancestor lists, except those that `default` lists.
    pub packages: Vec<String>,
    /// All distributions that it is known to have, including inherited ones and locked dependencies.
    pub installed: Vec<String>,
    /// Further import names: those of its stored modules and its preloads.
    pub modules: Vec<String>,
}
