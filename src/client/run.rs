//! Submits a run with its local input files in the request's body, so that they stream straight into the sandbox.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Body, Method};

use super::{Client, Inputs};
use crate::model::{Code, HeldInput, Name, Problem, RUN_WITH_INPUTS, Run, RunRequest};

impl Client {
    pub async fn run(&self, request: &RunRequest, inputs: &Inputs) -> Result<Run, Problem> {
        if let Some(chat) = request.chat.as_ref().filter(|_| request.keep_state && inputs.has_bytes()) {
            let held: Vec<HeldInput> = self.list(&format!("sessions/{chat}/inputs")).await?;
            match self.submit(request, inputs.without(&held)?).await {
                // The session may have lost its inputs since they were listed. Nothing ran, so retry with all files.
                Err(Problem { code: Code::Conflict | Code::InvalidInput, .. }) if !held.is_empty() => {}
                outcome => return outcome,
            }
        }
        self.submit(request, inputs.clone()).await
    }

    /// Waits for a run that is under way. Giving up leaves the run alone.
    pub async fn follow_run(&self, id: &Name) -> Result<Run, Problem> {
        self.follow_request(|| self.request(Method::GET, &format!("runs/{id}/follow"))).await
    }

    async fn submit(&self, request: &RunRequest, inputs: Inputs) -> Result<Run, Problem> {
        let mut request = request.clone();
        request.inputs.extend(inputs.listed());
        let line = Bytes::from(serde_json::to_string(&request).expect("a request is plain data") + "\n");
        let inputs = Arc::new(inputs);
        let post = || {
            let chunks = futures_util::stream::iter(std::iter::once(Ok(line.clone())).chain(inputs.clone().chunks()));
            self.request(Method::POST, "runs").header(CONTENT_TYPE, RUN_WITH_INPUTS).body(Body::wrap_stream(chunks))
        };
        let outcome = self.follow_request(post).await;
        inputs.failure.get().cloned().map_or(outcome, Err)
    }
}
