//! The files that go into a run and come out of it.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Problem, Time, checked_string};

/// The maximum number of a run's inputs, and also of its outputs.
pub const MAX_FILES: usize = 50_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;

checked_string!(
    /// A relative path with `/` as its separator.
    /// It cannot contain `.` or `..` as a part, so it stays inside its folder.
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

/// A file to put in a run's input folder. Give its `name` and exactly one source for its content.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InputRequest {
    pub name: RelativePath,
    /// The id of an upload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Name>,
    /// The id of an earlier run. `path` says which of that run's outputs to use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelativePath>,
    /// The content as text, which is saved as UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The content, encoded as base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// The content's length in bytes, if the content follows the JSON in the request's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The checksum of an input that the run's session already has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// With `true`, the input is an empty folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folder: bool,
}

impl InputRequest {
    /// Creates an input that has no source yet.
    pub fn named(name: RelativePath) -> Self {
        Self {
            name,
            file: None,
            run: None,
            path: None,
            text: None,
            base64: None,
            size: None,
            sha256: None,
            folder: false,
        }
    }
}

/// Decodes base64, ignoring whitespace such as line breaks.
pub fn decode_base64(mut digits: String, what: &str) -> Result<Vec<u8>, Problem> {
    digits.retain(|digit| !digit.is_ascii_whitespace());
    let refuse =
        |error| Problem::invalid(format!("{what} is not base64: {error}"), "Encode it again, or give it as `text`.");
    BASE64_STANDARD.decode(digits).map_err(refuse)
}

/// An upload.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileInfo {
    pub id: Name,
    /// The agent that uploaded it, if one did.
    pub agent: Option<Name>,
    pub size: u64,
    pub sha256: String,
    pub created_at: Time,
}

/// An output file, with the run that produced it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListedOutput {
    pub run: Name,
    pub chat: Name,
    pub message: Name,
    #[serde(flatten)]
    pub output: Output,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    pub path: RelativePath,
    pub size: u64,
    pub sha256: String,
    pub media_type: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkRequest {
    pub run: Name,
    /// One of the run's outputs.
    pub path: RelativePath,
    /// The address at which the link's user reaches the service. The default is the one that this request was sent to.
    pub origin: Option<String>,
}

/// An address at which anyone can download one output, without a token.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub url: String,
    pub expires_at: Time,
}

/// Something in the output folder that was not stored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub path: String,
    pub reason: String,
}

/// A set of file paths that can all exist in one folder without conflict.
#[derive(Default)]
pub struct PathSet(BTreeSet<String>);

impl PathSet {
    /// Adds a path. On a conflict, returns the name that two files, or a file and a folder, would share.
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
