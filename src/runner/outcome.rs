//! The result of a job.

use serde_json::Value;

use crate::model::{Displayed, Exception, LOST_RUN_HINT, Output, Run, Skipped, Status};

/// The fields mean the same as those of [`Run`].
#[derive(Debug, Default)]
pub struct Outcome {
    pub status: Status,
    pub exit_code: Option<u8>,
    pub duration_ms: u64,
    pub stdout: String,
    pub stderr: String,
    pub truncated: bool,
    pub value: Value,
    pub value_is_repr: bool,
    pub displays: Vec<Displayed>,
    pub exception: Option<Exception>,
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub peak_memory_bytes: u64,
    pub peak_storage_bytes: Option<u64>,
    pub outputs: Vec<Output>,
    pub skipped: Vec<Skipped>,
}

impl Outcome {
    /// Whether the code ended by itself, well or badly, and was not stopped or cut off.
    pub fn ran_to_its_end(&self) -> bool {
        matches!(self.status, Status::Succeeded | Status::Failed)
    }

    pub(super) fn end(&mut self, status: Status, reason: String, hint: Option<String>) {
        self.status = status;
        self.reason = Some(reason);
        self.hint = hint;
    }

    pub(super) fn mark_lost(&mut self, reason: String) {
        self.end(Status::Lost, reason, Some(LOST_RUN_HINT.to_owned()));
    }

    pub fn note_lost_interpreter(&mut self) {
        let lost = "The context's interpreter has ended, and its variables are gone.";
        self.reason = Some(self.reason.as_ref().map_or_else(|| lost.to_owned(), |reason| format!("{reason} {lost}")));
    }

    /// For a run that was stopped because a hook withheld a piece of its output.
    pub fn withheld(self, reason: String) -> Self {
        let mut withheld = Self { duration_ms: self.duration_ms, truncated: self.truncated, ..Self::default() };
        let hint = "A hook withheld what the code printed, so it was stopped.";
        withheld.end(Status::Denied, reason, Some(hint.to_owned()));
        withheld
    }

    pub fn write_into(self, run: &mut Run) {
        run.summary.status = self.status;
        run.summary.exit_code = self.exit_code;
        run.summary.duration_ms = self.duration_ms;
        run.stdout = self.stdout;
        run.stderr = self.stderr;
        run.truncated = self.truncated;
        run.value = self.value;
        run.value_is_repr = self.value_is_repr;
        run.displays = self.displays;
        run.exception = self.exception;
        run.reason = self.reason;
        run.hint = self.hint;
        run.peak_memory_bytes = self.peak_memory_bytes;
        run.peak_storage_bytes = self.peak_storage_bytes;
        run.outputs = self.outputs;
        run.skipped = self.skipped;
    }
}
