//! What an agent should try next, for the failures that agents commonly meet.

use serde::Deserialize;

use super::Job;
use crate::model::Run;

// Linux's numbers, whatever the service runs on.
const ENOENT: i64 = 2;
const EAGAIN: i64 = 11;
const EACCES: i64 = 13;
const ENOSPC: i64 = 28;
const EROFS: i64 = 30;
const ENETUNREACH: i64 = 101;

const MAX_QUOTED_CHARACTERS: usize = 200;
const LISTED_INPUTS: usize = 10;

/// An uncaught exception, or one that led to it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    kind: String,
    errno: Option<i64>,
    /// The file or module that it is about.
    subject: Option<String>,
    message: String,
}

impl Cause {
    pub fn is_out_of_space(&self) -> bool {
        self.errno == Some(ENOSPC)
    }
}

pub fn for_success(run: &Run, stray_files: &[String]) -> Option<String> {
    let was_copied =
        |path: &&String| run.outputs.iter().any(|output| path.rsplit('/').next() == Some(output.path.file_name()));
    let stray = quote(stray_files.iter().find(|path| !was_copied(path))?);
    Some(format!("{stray} is outside the output folder, so it was not kept. {}", write_to_output(run)))
}

pub fn for_failure(run: &Run, job: &Job, causes: &[Cause]) -> Option<String> {
    causes.iter().find_map(|cause| for_files(run, job, cause).or_else(|| for_limits(run, cause)))
}

fn for_limits(run: &Run, cause: &Cause) -> Option<String> {
    let environment = &run.summary.environment;
    Some(match (cause.kind.as_str(), cause.errno) {
        ("ModuleNotFoundError", _) => format!(
            "The environment `{environment}` has no module {}, and a run cannot install one. \
             `hotbed env show {environment}` lists its packages, and --task chooses an environment by the code's imports.",
            quote(cause.subject.as_deref()?)
        ),
        ("ImportError", _) if cause.message.contains("pip ") => format!(
            "The library needs an optional package that `{environment}` lacks, and a run cannot install one. \
             Use another format, function or environment."
        ),
        ("gaierror", _) | (_, Some(ENETUNREACH)) => {
            format!("Runs in `{environment}` have no network. Fetch the data beforehand, and pass it as an input.")
        }
        ("EOFError", _) if cause.message.contains("reading a line") => {
            "A run has no stdin. Put the values in the code, or pass them in an input file.".to_owned()
        }
        ("MemoryError" | "_ArrayMemoryError", _) => {
            format!("That is more than the memory cap of {} allows. Work in smaller pieces.", run.limits.memory)
        }
        (_, errno) if errno == Some(EAGAIN) || cause.message == "can't start new thread" => {
            format!("A run may have {} processes and threads at once. Start fewer.", run.limits.processes)
        }
        _ => return None,
    })
}

fn for_files(run: &Run, job: &Job, cause: &Cause) -> Option<String> {
    let subject = cause.subject.as_deref().unwrap_or_default();
    if matches!(cause.errno, Some(EACCES | EROFS)) && !subject.is_empty() && !subject.starts_with(&run.output_dir) {
        let place = if subject.starts_with(&run.input_dir) { "Inputs are" } else { "That place is" };
        return Some(format!("{place} read-only. {}", write_to_output(run)));
    }
    // Libraries that check for themselves put the path in their message.
    let message = cause.message.to_lowercase();
    let says_missing = ["not found", "no such file", "not exist", "non-existent"].iter().any(|w| message.contains(w));
    if cause.errno != Some(ENOENT) && !(says_missing && cause.kind != "KeyError") {
        return None;
    }
    let words = cause.message.split(['\'', '"']).chain(cause.message.split(' '));
    let sought: Vec<_> =
        words.chain([subject]).filter_map(|path| path.trim_end_matches('/').rsplit('/').next()).collect();
    if let Some(path) = job.inputs.iter().find_map(|input| part_named(&input.name, &sought)) {
        return Some(format!(
            "Inputs are not in the working folder. Open {}/{path}; os.environ[\"INPUT_DIR\"] names that folder.",
            run.input_dir
        ));
    }
    let is_elsewhere = subject.starts_with('/') && !subject.starts_with(&run.summary.folder());
    if is_elsewhere || message.contains("non-existent directory: '/") {
        return Some(format!(
            "A run sees none of the host's files. {} {}",
            list_inputs(run, job),
            write_to_output(run)
        ));
    }
    (cause.errno == Some(ENOENT)).then(|| list_inputs(run, job))
}

/// The start of `path` up to a file or folder with one of these names.
fn part_named<'a>(path: &'a str, names: &[&str]) -> Option<&'a str> {
    let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    ends.rev().map(|end| &path[..end]).find(|part| part.rsplit('/').next().is_some_and(|name| names.contains(&name)))
}

fn list_inputs(run: &Run, job: &Job) -> String {
    if job.inputs.is_empty() {
        return "This run was given no inputs, and nothing lasts from an earlier run.".to_owned();
    }
    let names: Vec<_> = job.inputs.iter().take(LISTED_INPUTS).map(|input| &*input.name).collect();
    let more = if job.inputs.len() > LISTED_INPUTS { " and more" } else { "" };
    format!("The inputs in {} are: {}{more}.", run.input_dir, names.join(", "))
}

fn write_to_output(run: &Run) -> String {
    format!("Write files to the working folder, {}, which os.environ[\"OUTPUT_DIR\"] names.", run.output_dir)
}

/// For text that came from the sandbox.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_QUOTED_CHARACTERS).collect::<String>())
}
