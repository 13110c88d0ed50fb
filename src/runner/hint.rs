//! What an agent should try next, for the failures that agents commonly meet.

use serde::Deserialize;

use super::{Earlier, Job};
use crate::egress::Setback;
use crate::model::Run;

// Linux's numbers, whatever the service runs on.
const ENOENT: i64 = 2;
const EAGAIN: i64 = 11;
const EACCES: i64 = 13;
const ENOSPC: i64 = 28;
const EROFS: i64 = 30;
const ENETUNREACH: i64 = 101;
const ECONNREFUSED: i64 = 111;

const MAX_QUOTED_CHARACTERS: usize = 500;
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
    causes.iter().find_map(|cause| {
        for_files(run, job, cause).or_else(|| for_limits(run, cause)).or_else(|| for_network(run, job, cause))
    })
}

pub fn for_too_many_processes(run: &Run) -> String {
    format!("A run may have {} processes and threads at once. Start fewer.", run.limits.processes)
}

pub fn for_setback(setback: &Setback) -> String {
    let remedy = if setback.is_refusal() {
        "Use a listed host, or pass the data as an input."
    } else {
        "Check the name and port."
    };
    format!("{}. {remedy}", setback.message)
}

/// For the connections that never reached the service.
fn for_network(run: &Run, job: &Job, cause: &Cause) -> Option<String> {
    let environment = &run.summary.environment;
    let is_unknown =
        cause.kind == "gaierror" || cause.errno == Some(ENETUNREACH) || cause.message.contains("translate host name");
    Some(match job.has_network {
        false if is_unknown => format!(
            "Runs in `{environment}` have no network. Pass the data as an input, or have an admin list the host under `network`."
        ),
        true if is_unknown
            || cause.kind == "ConnectionRefusedError"
            || cause.message.contains("Connection refused") =>
        {
            format!(
                "A client that knows no proxy reaches only the hosts that the `network` of `{environment}` lists by name and port."
            )
        }
        _ if cause.errno == Some(ECONNREFUSED) => format!(
            "In a run, localhost is the sandbox itself. Any other port must be listed, as host:port, under the `network` of `{environment}`."
        ),
        _ => return None,
    })
}

fn for_limits(run: &Run, cause: &Cause) -> Option<String> {
    let environment = &run.summary.environment;
    Some(match (cause.kind.as_str(), cause.errno) {
        ("ModuleNotFoundError", _) => format!(
            "The environment `{environment}` has no module {}, and a run cannot install one. \
             Use another library, or give a task in place of the environment, so that one is chosen by the code's imports.",
            quote(cause.subject.as_deref()?)
        ),
        ("ImportError", _) if cause.message.contains("pip ") => format!(
            "The library needs an optional package that `{environment}` lacks, and a run cannot install one. \
             Use another format, function or environment."
        ),
        ("EOFError", _) if cause.message.contains("reading a line") => {
            "A run has no stdin. Put the values in the code, or pass them in an input file.".to_owned()
        }
        ("MemoryError" | "_ArrayMemoryError", _) => {
            format!("That is more than the memory cap of {} allows. Work in smaller pieces.", run.limits.memory)
        }
        (_, errno) if errno == Some(EAGAIN) || cause.message == "can't start new thread" => for_too_many_processes(run),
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
    if let Some(path) = job
        .earlier
        .iter()
        .flat_map(Earlier::paths)
        .find(|path| path.rsplit('/').next().is_some_and(|name| sought.contains(&name)))
    {
        return Some(format!("An earlier run of this session has that file in its own folder. Open {}.", quote(path)));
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
        let earlier = if job.earlier.is_some() { "" } else { ", and nothing lasts from an earlier run" };
        return format!("This run was given no inputs{earlier}.");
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
