//! The folders of this machine that the tools may use.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::model::{Code, Problem};
use crate::text;

#[derive(Clone, Default)]
pub struct Folders(Vec<PathBuf>);

impl Folders {
    pub fn new(folders: &[PathBuf]) -> Result<Self, Problem> {
        let real = |folder: &PathBuf| {
            // A client's configuration goes through no shell.
            let in_home = folder.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
            let folder = in_home.as_ref().unwrap_or(folder);
            let found = folder.read_dir().and_then(|_| folder.canonicalize());
            found.map_err(|error| text::unreadable(&format!("the folder {}", folder.display()), &error))
        };
        folders.iter().map(real).collect::<Result<_, _>>().map(Self)
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Accepts a path only if it exists and, with symlinks resolved, lies in a shared folder. The error is the same in
    /// both cases, so that it does not reveal which files exist elsewhere.
    pub fn admit(&self, path: &Path) -> Result<PathBuf, Problem> {
        let full = self.0.first().map(|first| first.join(path));
        let is_inside =
            |full: &PathBuf| full.canonicalize().is_ok_and(|real| self.0.iter().any(|folder| real.starts_with(folder)));
        full.filter(is_inside).ok_or_else(|| {
            Problem::new(
                Code::Forbidden,
                format!("{} is not there, or is outside the shared folders", path.display()),
                self.to_string(),
            )
        })
    }
}

impl fmt::Display for Folders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ").as_str() {
            "" => f.write_str(
                "No folder is shared. Give the content itself, or ask the user to start `hotbed mcp --folder DIR`.",
            ),
            list => write!(f, "The shared folders are {list}. A relative path starts in the first."),
        }
    }
}
