//! The state folder holds a service's settings and socket and, unless it uses Postgres or S3, all of its data.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::model::{Code, Problem};

/// The maximum length of a Unix socket's path: the lower of the limits on Linux and macOS.
const MAX_SOCKET_PATH_BYTES: usize = 103;

#[derive(Debug, Clone)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    pub fn locate() -> Result<Self, Problem> {
        let refuse = |message: String| Problem::invalid(message, "Set HOTBED_HOME to a short path of your own.");
        let folder = match std::env::var_os("HOTBED_HOME").filter(|value| !value.is_empty()) {
            Some(folder) => std::path::absolute(folder).map_err(|error| refuse(error.to_string()))?,
            None => {
                let xdg = etcetera::choose_base_strategy().map_err(|error| refuse(error.to_string()))?;
                xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("hotbed")
            }
        };
        let state_folder = Self(folder);
        if state_folder.socket().as_os_str().len() > MAX_SOCKET_PATH_BYTES {
            return Err(refuse(format!("{} is too long a path for a Unix socket", state_folder.socket().display())));
        }
        Ok(state_folder)
    }

    #[cfg(test)]
    pub fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("service.sock")
    }

    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.yaml")
    }

    /// Opens the file that the service keeps locked for as long as it runs.
    pub fn service_lock(&self) -> Result<File, Problem> {
        self.open("service.lock")
    }

    /// Opens the file that the CLI keeps locked while it starts a service.
    pub fn start_lock(&self) -> Result<File, Problem> {
        self.open("start.lock")
    }

    pub fn log(&self) -> Result<File, Problem> {
        self.open("service.log")
    }

    fn open(&self, name: &str) -> Result<File, Problem> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .and_then(|()| OpenOptions::new().create(true).append(true).mode(0o600).open(self.0.join(name)))
            .map_err(|error| self.unusable(&error))
    }

    pub fn unusable(&self, error: &std::io::Error) -> Problem {
        let message = format!("cannot use the state folder {}: {error}", self.0.display());
        Problem::new(Code::StoreFailed, message, "Set HOTBED_HOME to a folder that you can write to.")
    }
}
