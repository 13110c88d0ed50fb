//! Runs that have been accepted: reading, following, cancelling and deleting them.

use super::outputs::own_runs;
use super::{Actor, Admin, Service};
use crate::client::Client;
use crate::model::{Code, Name, Page, Paging, Problem, Run, RunFilter, RunSummary};
use crate::updates::{Update, Updates};

impl Service {
    /// Newest first. A cursor is the id of a run.
    pub async fn runs(&self, actor: &Actor, filter: RunFilter, paging: &Paging) -> Result<Page<RunSummary>, Problem> {
        let (size, filter) = (paging.size()?, own_runs(actor, filter)?);
        let mut runs = self.store.runs(&actor.workspace, &filter, paging.cursor.as_deref(), size + 1).await?;
        runs.iter_mut().for_each(|run| self.live_runs.correct(run));
        Ok(Page::first_of(runs, size, |run| run.id.to_string()))
    }

    pub async fn find_run(&self, actor: &Actor, id: &Name) -> Result<Run, Problem> {
        let found = self.store.run(&actor.workspace, id).await?.filter(|run| actor.sees_work_of(&run.summary.agent));
        let mut run = found.ok_or_else(|| no_such_run(actor, id))?;
        self.live_runs.correct(&mut run.summary);
        Ok(self.live_runs.unrecorded.lock().unwrap().get(id).cloned().unwrap_or(run))
    }

    /// Quick, however large the record is.
    pub(super) async fn find_summary(&self, actor: &Actor, id: &Name) -> Result<RunSummary, Problem> {
        let found = self.store.run_summary(&actor.workspace, id).await?.filter(|run| actor.sees_work_of(&run.agent));
        let mut summary = found.ok_or_else(|| no_such_run(actor, id))?;
        self.live_runs.correct(&mut summary);
        Ok(summary)
    }

    /// Only its owner knows whether it has begun.
    pub async fn show_run(&self, actor: &Actor, id: &Name) -> Result<Run, Problem> {
        let run = self.find_run(actor, id).await?;
        Ok(if run.summary.status.has_ended() { run } else { self.ask_owner_of_run(actor, id).await.unwrap_or(run) })
    }

    /// For one that this replica does not have. If its owner dies meanwhile, it is `lost`.
    async fn end_elsewhere<Ended>(
        &self,
        actor: &Actor,
        id: &Name,
        call: impl Fn(Client) -> Ended,
    ) -> Result<Run, Problem>
    where
        Ended: Future<Output = Result<Run, Problem>>,
    {
        while let Some(peer) = self.peer_with_run(actor, id).await? {
            match self.forward(&peer, call(peer.client.clone())).await {
                Err(Problem { code: Code::ServiceUnavailable | Code::ServiceStopping, .. }) => {}
                answer => return answer,
            }
        }
        self.store.settle_abandoned_runs().await?;
        self.find_run(actor, id).await
    }

    /// As it ran, with its secrets masked.
    pub async fn run_with_code(&self, actor: &Actor, id: &Name) -> Result<(Run, String), Problem> {
        Ok((self.find_run(actor, id).await?, self.store.code_of_run(&actor.workspace, id).await?))
    }

    /// Passes on its output, and returns once it has ended. Dropping this leaves the run alone.
    pub async fn follow_run(&self, actor: &Actor, id: &Name, updates: &Updates) -> Result<Run, Problem> {
        // Looked for first, so that a run that is not live has its last record.
        let live = self.live_runs.get(id);
        let run = self.find_run(actor, id).await?;
        updates.send(Update::Accepted(id.clone()));
        let Some(live) = live else {
            if run.summary.status.has_ended() {
                updates.send_output(&run);
                return Ok(run);
            }
            return self.end_elsewhere(actor, id, |owner| async move { owner.relay_follow(id, updates).await }).await;
        };
        live.feed.relay(updates).await;
        live.ended.wait().await.clone()?;
        self.find_run(actor, id).await
    }

    /// Returns once the run has ended, whether by this or before it.
    pub async fn cancel_run(&self, actor: &Actor, id: &Name) -> Result<Run, Problem> {
        let run = self.find_run(actor, id).await?;
        match self.live_runs.get(id) {
            Some(live) => {
                live.cancel.cancel();
                live.ended.wait().await.clone()?;
                self.find_run(actor, id).await
            }
            None if run.summary.status.has_ended() => Ok(run),
            None => {
                self.end_elsewhere(
                    actor,
                    id,
                    |owner| async move { owner.post(&format!("runs/{id}/cancel"), &()).await },
                )
                .await
            }
        }
    }

    /// Not for an agent, which could otherwise erase what it has done.
    pub async fn delete_run(&self, admin: &Admin, id: &Name) -> Result<RunSummary, Problem> {
        let run = self.find_summary(admin, id).await?;
        if self.live_runs.get(id).is_some() || !run.status.has_ended() {
            let hint = format!("Wait for it, or use `hotbed runs cancel {id}`.");
            return Err(Problem::new(Code::Conflict, format!("the run `{id}` has not ended"), hint));
        }
        self.store.delete_run(&admin.workspace, id, admin.audit("delete run", id)).await?;
        self.let_go_of_pack(id);
        Ok(run)
    }
}

fn no_such_run(actor: &Actor, id: &Name) -> Problem {
    let message = format!("the workspace `{}` has no run `{id}`", actor.workspace);
    Problem::new(Code::NotFound, message, "Check the id, and the workspace.")
}
