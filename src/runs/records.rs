//! Runs that have been admitted: reading, following, cancelling and deleting them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::active::ActiveRuns;
use super::recorder::Recorder;
use crate::auth::{Actor, Admin};
use crate::client::Client;
use crate::cluster::Forwarder;
use crate::context::Context;
use crate::model::{Code, Name, Page, Paging, Problem, Run, RunFilter, RunSummary, Status};
use crate::sandboxes::Sandboxes;
use crate::updates::{Update, Updates};

const INDEX_PATIENCE: Duration = Duration::from_secs(20);

pub struct Records {
    pub(super) context: Arc<Context>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) sandboxes: Arc<Sandboxes>,
    pub(super) active: Arc<ActiveRuns>,
    pub(super) recorder: Arc<Recorder>,
}

impl Records {
    /// Newest first. A cursor is the id of a run.
    pub async fn list(&self, actor: &Actor, filter: RunFilter, paging: &Paging) -> Result<Page<RunSummary>, Problem> {
        let size = paging.size()?;
        let filter = visible_to(actor, filter)?;
        if filter.search.is_some() {
            self.await_index().await?;
        }
        let mut runs = self.context.store.runs(&actor.workspace, &filter, paging.cursor.as_deref(), size + 1).await?;
        for run in &mut runs {
            self.correct_status(run);
        }
        Ok(Page::first_of(runs, size, |run| run.id.to_string()))
    }

    /// Returns once all runs that have ended are indexed, unless an upgrade or a restore has left too many.
    pub async fn await_index(&self) -> Result<(), Problem> {
        let began = Instant::now();
        while self.context.store.index_some_runs().await? {
            if began.elapsed() > INDEX_PATIENCE {
                let problem =
                    Problem::new(Code::ServiceUnavailable, "earlier runs are still being indexed", "Try again soon.");
                return Err(problem.retry_after(INDEX_PATIENCE));
            }
        }
        Ok(())
    }

    /// As this replica knows it.
    pub async fn find(&self, actor: &Actor, id: &Name) -> Result<Run, Problem> {
        let found = self.context.store.run(&actor.workspace, id).await?;
        let mut run =
            found.filter(|run| actor.sees_work_of(&run.summary.agent)).ok_or_else(|| no_such_run(actor, id))?;
        self.correct_status(&mut run.summary);
        Ok(self.recorder.unrecorded(id).unwrap_or(run))
    }

    /// Quick, however large the record is.
    pub(super) async fn find_summary(&self, actor: &Actor, id: &Name) -> Result<RunSummary, Problem> {
        let found = self.context.store.run_summary(&actor.workspace, id).await?;
        let mut summary = found.filter(|run| actor.sees_work_of(&run.agent)).ok_or_else(|| no_such_run(actor, id))?;
        self.correct_status(&mut summary);
        Ok(summary)
    }

    /// A record says `running` from the start, which saves each run a write. Memory knows better.
    fn correct_status(&self, run: &mut RunSummary) {
        if run.status != Status::Running {
            return;
        }
        if self.recorder.unrecorded(&run.id).is_some() {
            run.status = Status::Lost;
        } else if self.active.get(&run.id).is_some_and(|active| !active.has_begun()) {
            run.status = Status::Queued;
        }
    }

    /// Like `find`, but asks the replica that has the run, since only that knows whether it is still queued.
    pub async fn show(&self, actor: &Actor, id: &Name) -> Result<Run, Problem> {
        let run = self.find(actor, id).await?;
        if run.summary.status.has_ended() {
            return Ok(run);
        }
        Ok(self.forwarder.ask_owner_of_run(actor, id).await.unwrap_or(run))
    }

    /// The code is as it ran, with its secrets masked.
    pub async fn find_with_code(&self, actor: &Actor, id: &Name) -> Result<(Run, String), Problem> {
        Ok((self.show(actor, id).await?, self.context.store.code_of_run(&actor.workspace, id).await?))
    }

    /// Passes on what the run prints, and returns once it has ended. Dropping this leaves the run alone.
    pub async fn follow(&self, actor: &Actor, id: &Name, updates: &Updates) -> Result<Run, Problem> {
        self.follow_from(0, actor, id, updates).await
    }

    /// Like `follow`, without what a run on this replica has printed so far.
    pub async fn follow_from_now(&self, actor: &Actor, id: &Name, updates: &Updates) -> Result<Run, Problem> {
        self.follow_from(self.active.get(id).map_or(0, |active| active.feed.position()), actor, id, updates).await
    }

    async fn follow_from(&self, position: usize, actor: &Actor, id: &Name, updates: &Updates) -> Result<Run, Problem> {
        // In this order: if the run is no longer live, the record that is read next has its result.
        let active = self.active.get(id);
        let run = self.find(actor, id).await?;
        updates.send(Update::Accepted(id.clone()));
        match active {
            Some(active) => {
                active.feed.relay(position, updates).await;
                active.ended.wait().await.clone()?;
                self.find(actor, id).await
            }
            None if run.summary.status.has_ended() => {
                updates.send_output(&run);
                Ok(run)
            }
            None => {
                self.await_end_elsewhere(actor, id, |owner| async move { owner.relay_follow(id, updates).await }).await
            }
        }
    }

    /// Returns once the run has ended, whether because of this or before it.
    pub async fn cancel(&self, actor: &Actor, id: &Name) -> Result<Run, Problem> {
        let run = self.find(actor, id).await?;
        match self.active.get(id) {
            Some(active) => {
                active.cancel.cancel();
                active.ended.wait().await.clone()?;
                self.find(actor, id).await
            }
            None if run.summary.status.has_ended() => Ok(run),
            None => {
                let cancel = |owner: Client| async move { owner.post(&format!("runs/{id}/cancel"), &()).await };
                self.await_end_elsewhere(actor, id, cancel).await
            }
        }
    }

    /// Makes the call to the replica that has the run. If that replica dies meanwhile, the run ends as `lost`.
    async fn await_end_elsewhere<Ended>(
        &self,
        actor: &Actor,
        id: &Name,
        call: impl Fn(Client) -> Ended,
    ) -> Result<Run, Problem>
    where
        Ended: Future<Output = Result<Run, Problem>>,
    {
        while let Some(owner) = self.forwarder.owner_of_run(actor, id).await? {
            match self.forwarder.forward(&owner, call(owner.client.clone())).await {
                Err(Problem { code: Code::ServiceUnavailable | Code::ServiceStopping, .. }) => {}
                answer => return answer,
            }
        }
        self.context.store.settle_abandoned_runs().await?;
        self.find(actor, id).await
    }

    /// Takes an admin, since an agent could otherwise erase what it has done.
    pub async fn delete(&self, admin: &Admin, id: &Name) -> Result<RunSummary, Problem> {
        let run = self.find_summary(admin, id).await?;
        if self.active.get(id).is_some() || !run.status.has_ended() {
            let hint = format!("Wait for it, or use `hotbed runs cancel {id}`.");
            return Err(Problem::new(Code::Conflict, format!("the run `{id}` has not ended"), hint));
        }
        self.context.store.delete_run(&admin.workspace, id, admin.audit("delete run", id)).await?;
        self.sandboxes.unmount(id);
        Ok(run)
    }
}

/// Narrows the filter to the runs that the caller may see.
pub(super) fn visible_to(actor: &Actor, filter: RunFilter) -> Result<RunFilter, Problem> {
    if filter.agent.is_some() && !actor.sees_work_of(&filter.agent) {
        return Err(Problem::new(Code::Forbidden, "an agent sees only its own work", "Leave `agent` out."));
    }
    Ok(RunFilter { agent: filter.agent.or_else(|| actor.agent.clone()), ..filter })
}

fn no_such_run(actor: &Actor, id: &Name) -> Problem {
    let message = format!("the workspace `{}` has no run `{id}`", actor.workspace);
    Problem::new(Code::NotFound, message, "Check the id, and the workspace.")
}
