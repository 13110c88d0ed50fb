//! Hints that tell an agent what to try next, for the failures that agents commonly meet.

use serde::Deserialize;

use super::input::SessionHistory;
use super::job::{Job, Placement, Program, mentions_pip_install};
use super::outcome::Outcome;
use crate::egress::ConnectError;
use crate::model::{Install, Output};

// These are Linux's error numbers, because the sandbox runs Linux even if the service does not.
const ENOENT: i64 = 2;
const EAGAIN: i64 = 11;
const EACCES: i64 = 13;
const ENOSPC: i64 = 28;
const EROFS: i64 = 30;
const ENETUNREACH: i64 = 101;
const ECONNREFUSED: i64 = 111;

const COMMAND_NOT_FOUND: u8 = 127;

const MAX_QUOTED_CHARACTERS: usize = 500;
const LISTED_INPUTS: usize = 10;
const LISTED_ALTERNATIVES: usize = 30;
const PIP_FOUND_NOTHING: &str = "No matching distribution found";

// Each run has folders of its own, so a hint names their variables. Their paths would be wrong in the next run.
const WRITE_TO_OUTPUT: &str = "Write files to the working folder, which os.environ[\"OUTPUT_DIR\"] names.";
const INPUT_DIR: &str = "os.environ[\"INPUT_DIR\"]";

/// An uncaught exception, or one that led to it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    kind: String,
    errno: Option<i64>,
    /// The file or module that it is about.
    subject: Option<String>,
    /// Whether `subject` is a program that could not be started.
    is_about_program: bool,
    message: String,
    /// What the environment has in place of the missing module, locale or OCR language.
    available: Vec<String>,
}

impl Cause {
    pub fn is_out_of_space(&self) -> bool {
        self.errno == Some(ENOSPC)
    }
}

pub fn for_success(outputs: &[Output], stray_files: &[String]) -> Option<String> {
    let was_copied =
        |path: &&String| outputs.iter().any(|output| path.rsplit('/').next() == Some(output.path.file_name()));
    let stray = quote(stray_files.iter().find(|path| !was_copied(path))?);
    Some(format!("{stray} is outside the output folder, so it was not kept. {WRITE_TO_OUTPUT}"))
}

pub fn for_failure(placement: &Placement, job: &Job, causes: &[Cause], exit_code: Option<u8>) -> Option<String> {
    if job.program == Program::Shell && exit_code == Some(COMMAND_NOT_FOUND) {
        let environment = &placement.environment;
        return Some(format!(
            "A command was not found in `{environment}`. There is no sudo or apt, so use another, or have an admin add it to `system_packages`."
        ));
    }
    causes.iter().find_map(|cause| {
        for_programs(placement, cause)
            .or_else(|| for_libraries(placement, job, cause))
            .or_else(|| for_files(placement, job, cause))
            .or_else(|| for_limits(placement, job, cause))
            .or_else(|| for_network(placement, job, cause))
    })
}

/// A shell line that fails does not fail its run, so this looks at what pip has printed.
pub fn for_pip(placement: &Placement, job: &Job, outcome: &Outcome, causes: &[Cause]) -> Option<String> {
    let has_failed = [&outcome.stderr, &outcome.stdout].iter().any(|text| text.contains(PIP_FOUND_NOTHING))
        || causes.iter().any(|cause| cause.kind == "CalledProcessError" && mentions_pip_install(&cause.message));
    if !mentions_pip_install(&job.code) || !has_failed {
        return None;
    }
    Some(match (job.extras.endpoint.as_ref().and_then(|index| index.last_failure()), &job.install) {
        (Some(failure), _) => format!("pip could not install that: {failure}."),
        (None, Install::Anything) => "pip could not install that. Check the package's name and version.".to_owned(),
        (None, _) => format!("pip could not install that. {}", how_to_install(placement, job)),
    })
}

pub fn for_timeout(placement: &Placement, stderr: &str) -> String {
    let cap = placement.limits.timeout;
    let usual = format!("Finish within the time cap of {cap}: do less in one run, or save results as you go.");
    if !stderr.contains("/multiprocessing/") && !stderr.contains("/concurrent/futures/process.py") {
        return usual;
    }
    format!(
        "{usual} If stderr shows a pool that only waits, use joblib.Parallel or threads: a forked worker can hang in a \
         library that its parent has used, and a spawned one lacks the functions of earlier runs."
    )
}

pub fn for_too_many_processes(placement: &Placement) -> String {
    format!("A run may have {} processes and threads at once. Start fewer.", placement.limits.processes)
}

pub fn for_connect_error(connect_error: &ConnectError) -> String {
    let remedy = if connect_error.is_refusal() {
        "Use a listed host, or pass the data as an input."
    } else {
        "Check the name and port."
    };
    format!("{}. {remedy}", connect_error.message)
}

/// Hints for connections that failed inside the sandbox, and so never reached the service's proxy.
fn for_network(placement: &Placement, job: &Job, cause: &Cause) -> Option<String> {
    let environment = &placement.environment;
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

fn for_programs(placement: &Placement, cause: &Cause) -> Option<String> {
    let program = cause.subject.as_deref().filter(|_| cause.is_about_program && cause.errno == Some(ENOENT))?;
    Some(match program.split(' ').next() {
        // A path may well name an input or an output, and the hints about files cover those.
        Some(first_word) if first_word.contains('/') => return None,
        _ if program.contains(' ') => {
            format!("{} was taken for one program's name. Pass a list of words, or shell=True.", quote(program))
        }
        _ => format!(
            "The environment `{}` has no program {}. Use a Python library, or have an admin add it to `system_packages`.",
            placement.environment,
            quote(program)
        ),
    })
}

fn for_libraries(placement: &Placement, job: &Job, cause: &Cause) -> Option<String> {
    let environment = &placement.environment;
    let is_name = |name: &&String| name.len() < 64 && name.bytes().all(|byte| byte.is_ascii_graphic());
    let available: Vec<_> = cause.available.iter().filter(is_name).take(LISTED_ALTERNATIVES).cloned().collect();
    let available = available.join(", ");
    let install = how_to_install(placement, job);
    Some(match cause.kind.as_str() {
        "ModuleNotFoundError" => {
            let instead =
                if available.is_empty() { String::new() } else { format!(" For the same job it has {available}.") };
            format!(
                "The environment `{environment}` has no module {}.{instead} {install}",
                quote(cause.subject.as_deref()?)
            )
        }
        "ImportError" if cause.message.contains("pip ") => {
            format!("The library needs an optional package that `{environment}` lacks. {install}")
        }
        "locale.Error" if !available.is_empty() => format!("The locales of `{environment}` are {available}."),
        "TesseractError" if !available.is_empty() => format!("The OCR languages of `{environment}` are {available}."),
        _ => return None,
    })
}

fn how_to_install(placement: &Placement, job: &Job) -> String {
    let environment = &placement.environment;
    match &job.install {
        Install::Nothing => format!(
            "A run cannot install packages unless an admin sets `install` on `{environment}`, so use another library."
        ),
        Install::Anything => job.install.to_string(),
        Install::Only(_) => format!("{} An admin can add others to `install` on `{environment}`.", job.install),
    }
}

fn for_limits(placement: &Placement, job: &Job, cause: &Cause) -> Option<String> {
    Some(match (cause.kind.as_str(), cause.errno) {
        ("EOFError", _) if cause.message.contains("reading a line") => match job.extras.stdin {
            Some(_) => "The code read more lines than `stdin` has.".to_owned(),
            None => "This run was given no stdin. Put the values in the code, or pass them as `stdin`.".to_owned(),
        },
        ("NameError", _) if starts_afresh(job) => {
            "This run started afresh. If an earlier run defined that name, define it again here, \
             or give each run `keep_state` and the same `chat`."
                .to_owned()
        }
        ("MemoryError" | "_ArrayMemoryError", _) => {
            format!("That is more than the memory cap of {} allows. Work in smaller pieces.", placement.limits.memory)
        }
        (_, errno) if errno == Some(EAGAIN) || cause.message == "can't start new thread" => {
            for_too_many_processes(placement)
        }
        _ => return None,
    })
}

fn for_files(placement: &Placement, job: &Job, cause: &Cause) -> Option<String> {
    let subject = cause.subject.as_deref().unwrap_or_default();
    if matches!(cause.errno, Some(EACCES | EROFS))
        && !subject.is_empty()
        && !subject.starts_with(&placement.folders.output)
    {
        let place = if subject.starts_with(&placement.folders.input) { "Inputs are" } else { "That place is" };
        return Some(format!("{place} read-only. {WRITE_TO_OUTPUT}"));
    }
    // Libraries that check for a file themselves set no errno, and put the path in their message.
    let message = cause.message.to_lowercase();
    let says_missing = ["not found", "no such file", "not exist", "non-existent"].iter().any(|w| message.contains(w));
    if cause.errno != Some(ENOENT) && !(says_missing && cause.kind != "KeyError") {
        return None;
    }
    let words = cause.message.split(['\'', '"']).chain(cause.message.split(' '));
    let sought: Vec<_> =
        words.chain([subject]).filter_map(|path| path.trim_end_matches('/').rsplit('/').next()).collect();
    if let Some(path) = job.inputs.iter().find_map(|input| part_named(&input.name, &sought)) {
        return Some(format!("That input is in another folder. Open {INPUT_DIR} + {:?}.", format!("/{path}")));
    }
    if let Some(path) = job
        .history
        .iter()
        .flat_map(SessionHistory::paths)
        .find(|path| path.rsplit('/').next().is_some_and(|name| sought.contains(&name)))
    {
        return Some(format!("An earlier run of this session has that file in its own folder. Open {}.", quote(path)));
    }
    let is_elsewhere = subject.starts_with('/') && !subject.starts_with(&placement.folders.root);
    if is_elsewhere || message.contains("non-existent directory: '/") {
        return Some(format!("A run sees none of the host's files. {} {WRITE_TO_OUTPUT}", list_inputs(job)));
    }
    (cause.errno == Some(ENOENT)).then(|| list_inputs(job))
}

/// Whether the run could have kept state from earlier runs, and did not ask to.
fn starts_afresh(job: &Job) -> bool {
    job.program == Program::Cell && job.history.is_none()
}

/// The longest prefix of `path` that ends in a file or folder with one of these names.
fn part_named<'a>(path: &'a str, names: &[&str]) -> Option<&'a str> {
    let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    ends.rev().map(|end| &path[..end]).find(|part| part.rsplit('/').next().is_some_and(|name| names.contains(&name)))
}

fn list_inputs(job: &Job) -> String {
    if job.inputs.is_empty() {
        let earlier = " To use an earlier run's file, pass that output as an input, or run both with `keep_state`.";
        return format!("This run was given no inputs.{}", if starts_afresh(job) { earlier } else { "" });
    }
    let names: Vec<_> = job.inputs.iter().take(LISTED_INPUTS).map(|input| &*input.name).collect();
    let more = if job.inputs.len() > LISTED_INPUTS { " and more" } else { "" };
    format!("The inputs in {INPUT_DIR} are: {}{more}.", names.join(", "))
}

/// Quotes and truncates untrusted text from the sandbox.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_QUOTED_CHARACTERS).collect::<String>())
}
