//! What a test can see of the fake backend, and how it steers it.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::Value;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use crate::guest::EndCause;
use crate::model::Problem;

#[derive(Default)]
pub struct FakeWorld {
    /// The guest of each sandbox that has been started, in order.
    pub(super) guests: Mutex<Vec<AbortHandle>>,
    jobs: Mutex<Vec<SeenJob>>,
    gates: Mutex<HashMap<String, CancellationToken>>,
    /// While this is set, no sandbox starts.
    pub start_failure: Mutex<Option<Problem>>,
    /// While this is set, each start waits at the gate of this name.
    pub start_gate: Mutex<Option<String>>,
    /// The steps that sandboxes have been asked to import ahead, each with the sandbox's number.
    pub warm_ups: Mutex<Vec<(usize, Value)>>,
    /// How many saves have been asked for, and the names of the files that they have fetched.
    pub saves: Mutex<usize>,
    pub fetched_files: Mutex<Vec<String>>,
    /// While this is set, no image builds.
    pub build_failure: Mutex<Option<Problem>>,
    /// What the backend says of a sandbox that has died.
    pub end_cause: Mutex<Option<EndCause>>,
}

/// A job whose code has begun.
#[derive(Debug, Clone)]
pub struct SeenJob {
    /// Sandboxes are numbered from 0, in the order of their starts.
    pub sandbox: usize,
    pub code: String,
    /// Null for a run.
    pub event: Value,
}

impl FakeWorld {
    /// Lets every job through that waits at this gate, now or later.
    pub fn open(&self, gate: &str) {
        self.gate(gate).cancel();
    }

    pub(super) fn gate(&self, name: &str) -> CancellationToken {
        self.gates.lock().unwrap().entry(name.to_owned()).or_default().clone()
    }

    pub(super) fn note_job(&self, job: SeenJob) {
        self.jobs.lock().unwrap().push(job);
    }

    /// The runs whose code has begun, in order.
    pub fn runs(&self) -> Vec<SeenJob> {
        self.jobs.lock().unwrap().iter().filter(|job| job.event.is_null()).cloned().collect()
    }

    /// The events that hooks and actions have been called with, in order.
    pub fn events(&self) -> Vec<Value> {
        self.jobs.lock().unwrap().iter().map(|job| job.event.clone()).filter(|event| !event.is_null()).collect()
    }

    pub fn started_sandboxes(&self) -> usize {
        self.guests.lock().unwrap().len()
    }

    pub fn living_sandboxes(&self) -> usize {
        self.guests.lock().unwrap().iter().filter(|guest| !guest.is_finished()).count()
    }

    pub fn kill_sandboxes(&self) {
        self.guests.lock().unwrap().iter().for_each(AbortHandle::abort);
    }
}
