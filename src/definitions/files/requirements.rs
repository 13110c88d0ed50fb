//! Reads requirements files in pip's format.

use std::path::Path;

use super::reading::{Located, read};
use crate::model::{Environment, Index, Problem, logical_lines};

const MAX_NESTING: usize = 8;

/// Adds the file's packages and indexes to `environment`. `named_at` is the location that refers to the file, which is
/// used in error messages.
pub fn read_into(environment: &mut Environment, path: &Path, named_at: &str, nesting: usize) -> Result<(), Located> {
    if nesting > MAX_NESTING {
        return Err((
            named_at.to_owned(),
            Problem::invalid("requirements files include each other", "Remove the circle."),
        ));
    }
    for (number, line) in logical_lines(&read(path).map_err(|problem| (named_at.to_owned(), problem))?) {
        let place = format!("{}:{number}", path.display());
        let here = |problem| (place.clone(), problem);
        let (option, value) = match line.starts_with("--") {
            true => line.split_once(['=', ' ']).unwrap_or((&line, "")),
            false => line.split_at_checked(2).filter(|_| line.starts_with('-')).unwrap_or(("", &line)),
        };
        match (option, value.trim()) {
            ("", requirement) => environment.packages.push(requirement.parse().map_err(here)?),
            ("-r" | "--requirement", name) => {
                read_into(environment, &path.with_file_name("").join(name), &place, nesting + 1)?
            }
            ("-i" | "--index-url" | "--extra-index-url", url) => {
                environment.indexes.push(Index {
                    url: url.parse().map_err(here)?,
                    username: None,
                    password_secret: None,
                });
            }
            // These change nothing: every install already checks hashes and prefers wheels.
            ("--require-hashes" | "--prefer-binary", _) => {}
            _ => {
                let hint = "A file may list packages, other files with -r, and indexes with --index-url.";
                return Err(here(Problem::invalid(format!("pip's option {option} is not supported"), hint)));
            }
        }
    }
    Ok(())
}
