//! The request that starts a command or a cell in a live session, and the verdict on how it ended.

use std::collections::BTreeMap;

use super::connection::{ProcessRequest, Request};
use super::pictures;
use crate::guest::Scratch;
use crate::guest::protocol::Ended;
use crate::model::{AnyVariables, Name, ProcessOptions, Status};
use crate::python;
use crate::runner::job::{Job, Placement, Program};
use crate::runner::message::variable_of;
use crate::runner::outcome::Outcome;
use crate::runner::verdict::{self, Facts};
use crate::store::{PackWriter, StoreError};

/// What has been seen of a process's end.
#[derive(Default)]
pub struct Ending {
    /// None if the attendant never reported it.
    pub ended: Option<Ended>,
    pub stopped_as: Option<Status>,
}

pub fn request_for<'a>(
    run: &'a Name,
    job: &'a Job,
    Placement { folders, limits, .. }: &Placement,
    options: &'a ProcessOptions,
    sessions_variables: &'a AnyVariables,
) -> Request<'a> {
    let is_cell = job.program == Program::Cell;
    let as_pair = |(name, text): (&'a String, &String)| (name.as_str(), text.clone());
    let mut variables = BTreeMap::new();
    // An interpreter has had these since its start.
    if !is_cell {
        variables.extend([("INPUT_DIR", folders.input.clone()), ("OUTPUT_DIR", folders.output.clone())]);
        variables.extend(sessions_variables.iter().map(as_pair));
    }
    variables.extend(job.extras.variables.iter().map(as_pair));
    variables.extend(job.secrets.iter().map(|secret| (&*secret.name, variable_of(secret))));
    let request = ProcessRequest {
        run,
        code: &job.code,
        cells: if is_cell { python::translate_cells(&job.code) } else { Vec::new() },
        folder: options.folder.as_deref().filter(|folder| !folder.is_empty()),
        variables,
        stdin: job.extras.stdin.as_deref(),
        keeps_stdin_open: options.keeps_stdin_open,
        terminal: options.terminal,
        seconds: limits.timeout.0.as_secs_f64(),
        storage_bytes: limits.storage,
    };
    if is_cell { Request::Cell(request) } else { Request::Command(request) }
}

/// Completes an outcome that has what was printed. A cell's pictures become its outputs.
pub async fn conclude(
    outcome: &mut Outcome,
    Ending { ended, stopped_as }: Ending,
    job: &Job,
    placement: &Placement,
    scratch: &Scratch,
    pack: PackWriter,
) -> Result<(), StoreError> {
    let broken_link = ended.is_none().then(|| "its live session went away".to_owned());
    let mut ended = ended.unwrap_or_default();
    // Unless the service asked for it, only its own timer makes an attendant stop a run.
    let has_timed_out = ended.exit_code.is_none() && broken_link.is_none();
    let stopped_as = stopped_as.or(has_timed_out.then_some(Status::TimedOut));
    pictures::store(&mut ended.displays, job, outcome, pack).await?;
    verdict::decide(outcome, job, placement, Facts { stopped_as, ended, broken_link, ..Facts::default() }, scratch);
    Ok(())
}
