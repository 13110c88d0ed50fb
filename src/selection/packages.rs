//! Looks up facts about popular packages in `packages.tsv`. Package names must be normalised.

use std::collections::HashMap;
use std::sync::LazyLock;

const MODULES: usize = 0;
const FILE_TYPES: usize = 1;
const USES: usize = 2;

static TABLE: LazyLock<HashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let rows = include_str!("packages.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.split_once('\t')).map(|(name, rest)| (name, rest.split('\t').collect())).collect()
});

fn column(package: &str, column: usize) -> &'static str {
    TABLE.get(package).and_then(|row| row.get(column)).unwrap_or(&"")
}

/// The package's likely import names, in lower case.
pub fn modules(package: &str) -> Vec<String> {
    let listed = column(package, MODULES);
    if !listed.is_empty() {
        return listed.split(' ').map(str::to_lowercase).collect();
    }
    let bare = package
        .trim_start_matches("python-")
        .trim_end_matches("-binary")
        .trim_end_matches("-python")
        .trim_end_matches("-py");
    // Hyphens stand for underscores, or for the dots of a namespace such as `azure.storage.blob`.
    [package, bare].into_iter().flat_map(|name| [name.replace('-', "_"), name.replace('-', ".")]).collect()
}

/// The listed package that has this module. A name that is not listed is never guessed, since anyone may own it.
pub fn known_provider_of(module: &str) -> Option<&'static str> {
    let providers = TABLE.keys().copied().filter(|package| has_module(package, module));
    providers.min_by_key(|package| (package.len(), *package))
}

pub fn has_module(package: &str, module: &str) -> bool {
    modules(package).contains(&module.to_lowercase())
}

pub fn file_types(package: &str) -> impl Iterator<Item = &'static str> + use<> {
    column(package, FILE_TYPES).split_whitespace()
}

/// Phrases that describe what the package is used for.
pub fn uses(package: &str) -> impl Iterator<Item = &'static str> + use<> {
    column(package, USES).split("; ").filter(|phrase| !phrase.is_empty())
}
