//! Starts the service in the background, and detects when a running service is out of date.

use std::cell::LazyCell;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use super::Audience;
use crate::config::{Config, StateFolder, affects_service, is_for_bucket};
use crate::model::{Code, Problem, Refusal};

/// The line that a background service prints once it is listening. If it cannot start, it prints a JSON error instead.
pub const READY: &str = "ready\n";

/// The header for the client's fingerprint. A background service exits, once it is idle, unless its own fingerprint
/// starts with that.
pub const FINGERPRINT_HEADER: &str = "hotbed-fingerprint";

/// Changes with the binary, and with any setting that the service reads only at start-up.
pub fn fingerprint(state_folder: &StateFolder) -> String {
    let has_bucket = LazyCell::new(|| Config::load(state_folder).is_ok_and(|config| config.files.is_some()));
    let mut variables: Vec<_> = std::env::vars_os()
        .filter(|(name, _)| {
            let name = name.to_string_lossy().to_uppercase();
            affects_service(&name) || (is_for_bucket(&name) && *has_bucket)
        })
        .collect();
    variables.sort();
    let of_variables = Sha256::digest(format!("{variables:?} {:?}", bollard::context::current_context_name()));
    fingerprint_of_files(state_folder) + &hex::encode(of_variables)
}

/// The first part of the fingerprint, which changes with the binary and with `config.yaml`.
pub fn fingerprint_of_files(state_folder: &StateFolder) -> String {
    let mut digest = Sha256::new();
    for path in [std::env::current_exe().unwrap_or_default(), state_folder.config_file()] {
        let identity = path.metadata().map(|file| (file.len(), file.mtime(), file.mtime_nsec())).ok();
        digest.update(format!("{identity:?}"));
    }
    hex::encode(digest.finalize())
}

/// Starts the service unless it is running, and returns once it listens. A lock lets only one command start it.
pub(super) fn ensure_service(state_folder: &StateFolder, audience: &dyn Audience) -> Result<(), Problem> {
    let starting = state_folder.start_lock()?;
    starting.lock().map_err(|error| state_folder.unusable(&error))?;
    if UnixStream::connect(state_folder.socket()).is_ok() {
        return Ok(());
    }
    let failed = |fault: &dyn std::fmt::Display| {
        let hint = format!("See {}.", state_folder.path().join("service.log").display());
        Problem::new(Code::ServiceUnavailable, format!("the service did not start: {fault}"), hint)
    };
    // Otherwise the service would hold open whatever pipes this command was given.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut service = Command::new(std::env::current_exe().map_err(|error| failed(&error))?)
        .args(["serve", "--background", "--json"])
        .env("HOTBED_HOME", state_folder.path())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(state_folder.log()?)
        .spawn()
        .map_err(|error| failed(&error))?;
    let mut stdout = BufReader::new(service.stdout.take().expect("piped above"));
    let mut answer = String::new();
    while stdout.read_line(&mut answer).map_err(|error| failed(&error))? > 0 {
        if answer == READY {
            audience.note(&format!("started the service (pid {}); `hotbed stop` ends it", service.id()));
            return Ok(());
        }
    }
    let _ = service.wait();
    match serde_json::from_str(&answer) {
        // Another `hotbed serve` was starting at the same time, so use that one.
        Ok(Refusal { error: Problem { code: Code::Conflict, .. } }) => Ok(()),
        Ok(Refusal { error }) => Err(error),
        Err(_) => Err(failed(&"it ended without a word")),
    }
}
