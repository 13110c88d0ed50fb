//! Runs that have been made: reading, cancelling and deleting them.

use tokio::io::AsyncRead;

use super::Service;
use crate::model::{Code, Name, Problem, Run, RunFilter, RunSummary};

impl Service {
    pub async fn runs(&self, workspace: &Name, filter: &RunFilter) -> Result<Vec<RunSummary>, Problem> {
        Ok(self.store.runs(workspace, filter).await?)
    }

    pub async fn find_run(&self, workspace: &Name, id: &Name) -> Result<Run, Problem> {
        self.store.run(workspace, id).await?.ok_or_else(|| {
            let message = format!("the workspace `{workspace}` has no run `{id}`");
            Problem::new(Code::NotFound, message, "See `hotbed runs list`, and check --workspace.")
        })
    }

    /// The bytes of a run's outputs, end to end, in the order of its record.
    pub async fn output_bytes(
        &self,
        workspace: &Name,
        id: &Name,
    ) -> Result<Box<dyn AsyncRead + Send + Unpin>, Problem> {
        if self.find_run(workspace, id).await?.outputs.iter().all(|output| output.size == 0) {
            return Ok(Box::new(tokio::io::empty()));
        }
        Ok(Box::new(self.store.read_pack(id).await?))
    }

    /// Returns once the run has ended, whether by this or before it.
    pub async fn cancel_run(&self, workspace: &Name, id: &Name) -> Result<Run, Problem> {
        self.find_run(workspace, id).await?;
        let live = self.live_runs.lock().unwrap().get(id).cloned();
        if let Some(live) = live {
            live.cancel.cancel();
            live.recorded.cancelled().await;
        }
        self.find_run(workspace, id).await
    }

    pub async fn delete_run(&self, workspace: &Name, id: &Name) -> Result<RunSummary, Problem> {
        let run = self.find_run(workspace, id).await?;
        if self.live_runs.lock().unwrap().contains_key(id) {
            let hint = format!("Wait for it, or use `hotbed runs cancel {id}`.");
            return Err(Problem::new(Code::Conflict, format!("the run `{id}` has not ended"), hint));
        }
        self.store.delete_run(id).await?;
        Ok(run.summary)
    }
}
