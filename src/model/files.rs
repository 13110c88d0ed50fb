//! The files that go into a run and come out of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Problem, checked_string};

/// The most inputs, and the most outputs, of one run.
pub const MAX_FILES: usize = 50_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;

checked_string!(
    /// A path, with `/` between its parts, that stays below the folder that it is joined to.
    RelativePath,
    check
);

fn check(text: &str) -> Result<(), Problem> {
    let fault = if text.len() > MAX_PATH_BYTES || text.split('/').any(|part| part.len() > MAX_PART_BYTES) {
        "it is too long"
    } else if text.contains('\0') || text.split('/').any(|part| matches!(part, "" | "." | "..")) {
        "it is not a plain relative path"
    } else {
        return Ok(());
    };
    Err(Problem::invalid(
        format!("{text:?} cannot name a file: {fault}"),
        format!("Use a relative path without `..`, of at most {MAX_PATH_BYTES} bytes and {MAX_PART_BYTES} a part."),
    ))
}

impl RelativePath {
    pub fn file_name(&self) -> &str {
        self.rsplit('/').next().unwrap_or(self)
    }
}

/// A file, or an empty folder, under a run's input folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: RelativePath,
    /// A folder has none.
    pub size: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    pub path: RelativePath,
    pub size: u64,
    pub sha256: String,
    pub media_type: String,
}

/// Something in the output folder that was not stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Skipped {
    pub path: String,
    pub reason: String,
}

/// Paths that can all exist side by side.
#[derive(Default)]
pub struct PathSet(BTreeSet<String>);

impl PathSet {
    /// Fails with the name that would be taken twice, by two files or by a file and a folder.
    pub fn insert<'a>(&mut self, path: &'a RelativePath) -> Result<(), &'a str> {
        if let Some(folder) = path.match_indices('/').map(|(end, _)| &path[..end]).find(|&part| self.0.contains(part)) {
            return Err(folder);
        }
        let inside = format!("{path}/");
        let has_children = self.0.range(inside.clone()..).next().is_some_and(|next| next.starts_with(&inside));
        if has_children || !self.0.insert(path.to_string()) { Err(path) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_its_folder() {
        for text in ["", "/etc/passwd", "../x", "a/../../x", "a//b", "a/", "./a", "a\0b"] {
            assert!(text.parse::<RelativePath>().is_err(), "{text:?}");
        }
        assert_eq!("a/été (v2) #1.csv".parse::<RelativePath>().unwrap().file_name(), "été (v2) #1.csv");
    }

    #[test]
    fn a_clash_is_found_in_either_order() {
        let first_clash = |paths: &[&str]| {
            let mut set = PathSet::default();
            paths.iter().find_map(|path| set.insert(&path.parse().unwrap()).err().map(str::to_owned))
        };
        assert_eq!(first_clash(&["a", "a"]).as_deref(), Some("a"));
        assert_eq!(first_clash(&["a", "a/b/c"]).as_deref(), Some("a"));
        assert_eq!(first_clash(&["a.txt", "a/b/c", "a"]).as_deref(), Some("a"));
        assert_eq!(first_clash(&["a.txt", "ab", "a/b", "a/c", "b/a"]), None);
    }
}
