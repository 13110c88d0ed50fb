//! Decides a run's status from what the service and the guest observed. A breached limit or a timeout is never inferred
//! from the exit code alone.

use super::hint::{self, Cause};
use super::job::{Job, Placement};
use super::outcome::Outcome;
use super::shown;
use crate::egress::ConnectError;
use crate::guest::Scratch;
use crate::guest::protocol::{Breach, Done, Ended};
use crate::model::{Limits, MAX_FILES, Status};

#[derive(Default)]
pub struct Facts {
    /// Set if the service stopped the code.
    pub stopped_as: Option<Status>,
    pub had_slow_inputs: bool,
    pub ended: Ended,
    /// Set once all outputs have been received.
    pub done: Option<Done>,
    pub broken_link: Option<String>,
    pub connect_error: Option<ConnectError>,
}

pub fn decide(outcome: &mut Outcome, job: &Job, placement: &Placement, facts: Facts, scratch: &Scratch) {
    let Facts { stopped_as, had_slow_inputs, ended, done, broken_link, connect_error } = facts;
    let done = done.unwrap_or_default();
    shown::read_into(outcome, &ended, &job.mask);
    let causes: Vec<Cause> = shown::read(ended.causes.as_ref(), &job.mask).unwrap_or_default();
    let stray_files: Vec<_> = done.stray_files.iter().map(|path| job.mask.text(path).into_owned()).collect();
    outcome.peak_memory_bytes = ended.peak_memory_bytes;
    outcome.peak_storage_bytes = ended.peak_storage_bytes;
    outcome.exit_code = ended.exit_code;

    let ran_out_of_space = ended.exit_code != Some(0) && causes.iter().any(Cause::is_out_of_space);
    let breach = ended.breach.or(ran_out_of_space.then_some(Breach::Storage)).or(done.breach);
    // A blocked connection gets a hint even if the code succeeded. Code that caught the error may well have an empty or
    // wrong result.
    let connect_error = connect_error.filter(|connect_error| connect_error.is_refusal() || ended.exit_code != Some(0));
    let network_hint =
        connect_error.map(|connect_error| job.mask.text(&hint::for_connect_error(&connect_error)).into_owned());
    let likeliest_hint = network_hint.or_else(|| hint::for_pip(placement, job, outcome, &causes));
    match (stopped_as, breach, broken_link) {
        _ if had_slow_inputs => {
            let reason = "The run was cancelled before its code began, because its inputs came too slowly.";
            let hint = "Send them faster, or upload them first and name each by `file`.";
            outcome.end(Status::Cancelled, reason.to_owned(), Some(hint.to_owned()));
        }
        (Some(Status::TimedOut), ..) => {
            let cap = placement.limits.timeout;
            let hint = hint::for_timeout(placement, &outcome.stderr);
            outcome.end(Status::TimedOut, format!("The run reached its time cap of {cap}."), Some(hint));
        }
        (Some(status), ..) => outcome.end(status, "The run was cancelled.".to_owned(), None),
        (_, Some(breach), _) => name_breach(outcome, placement, breach, scratch),
        (_, _, Some(why)) => outcome.mark_lost(format!("The run was cut off: {why}.")),
        _ if ended.exit_code == Some(0) => {
            outcome.status = Status::Succeeded;
            outcome.hint = likeliest_hint.or_else(|| hint::for_success(&outcome.outputs, &stray_files));
        }
        _ => {
            outcome.status = Status::Failed;
            outcome.hint = likeliest_hint.or_else(|| hint::for_failure(placement, job, &causes, ended.exit_code));
        }
    }
}

fn name_breach(outcome: &mut Outcome, placement: &Placement, breach: Breach, scratch: &Scratch) {
    let Limits { memory, storage, .. } = placement.limits;
    let shared = match scratch {
        Scratch::Disk => "",
        Scratch::Memory { .. } => " Here files are kept in memory, so they count towards both caps.",
    };
    let (status, reason, hint) = match breach {
        Breach::HostMemory => {
            return outcome
                .mark_lost(format!("The host ran out of memory before the run reached its cap of {memory}."));
        }
        Breach::Memory => {
            outcome.peak_memory_bytes = memory.0;
            (
                Status::MemoryExceeded,
                format!("The run reached its memory cap of {memory}.{shared}"),
                format!("Stay under the memory cap of {memory}: work in chunks, and drop what is no longer needed."),
            )
        }
        Breach::Storage => (
            Status::StorageExceeded,
            format!("The run reached its storage cap of {storage}.{shared}"),
            format!(
                "Inputs, outputs and temporary files share the storage cap of {storage}: write less, or fewer files."
            ),
        ),
        Breach::Processes => (
            Status::Failed,
            "The run was ended for starting too many processes.".to_owned(),
            hint::for_too_many_processes(placement),
        ),
        Breach::NoRoom(shortage) => (
            Status::StorageExceeded,
            format!("The code has ended, and some of its outputs do not fit {shortage}."),
            shortage.remedy().to_owned(),
        ),
        Breach::Home => (
            Status::StorageExceeded,
            "Its home folder is full, and stays as it was before the call.".to_owned(),
            "Fetch and clear the home, rotate its logs, or raise `home.size`.".to_owned(),
        ),
        Breach::FileCount => (
            Status::StorageExceeded,
            format!("The run left more than {MAX_FILES} outputs, and only that many are stored."),
            "Put the files into one archive.".to_owned(),
        ),
    };
    outcome.end(status, reason, Some(hint));
}
