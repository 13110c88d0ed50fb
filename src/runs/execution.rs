//! Gets an admitted run its sandbox and runs its code there: in a clean sandbox, or in its session's.

use std::collections::BTreeSet;
use std::sync::Arc;

use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::plan::RunPlan;
use super::session_table::{SessionHandle, SessionState};
use super::sessions::Sessions;
use crate::context::Context;
use crate::guest::Sandbox;
use crate::model::{Problem, Run, Size, Status};
use crate::runner::{self, Afterwards, Caller, Executed, Input, Job, Placement, SessionHistory};
use crate::sandboxes::{Needs, Sandboxes, Slot, Ticket};
use crate::updates::Updates;

/// Stored as a session's ending when the session begins, so that it is there however the service ends.
const SERVICE_STOPPED: &str = "The service was stopped.";
/// A mount takes a sandbox of its own, and copying a smaller file is quicker than starting one.
const MIN_MOUNTED: Size = Size::megabytes(256);

pub struct Executor {
    pub context: Arc<Context>,
    pub sandboxes: Arc<Sandboxes>,
    pub sessions: Arc<Sessions>,
}

impl Executor {
    /// Leaves the result in `plan.run`. Calls `on_begin` once the run has its sandbox, and so never if the run is
    /// cancelled while it waits.
    pub async fn execute(
        &self,
        plan: &mut RunPlan,
        ticket: Ticket,
        caller: &mut Caller,
        on_begin: impl FnOnce(),
    ) -> Result<(), Problem> {
        match plan.session.take() {
            Some(session) => self.in_session(session, plan, ticket, caller, on_begin).await,
            None => self.in_clean_sandbox(plan, ticket, caller, on_begin).await,
        }
    }

    async fn in_clean_sandbox(
        &self,
        plan: &mut RunPlan,
        ticket: Ticket,
        caller: &mut Caller,
        on_begin: impl FnOnce(),
    ) -> Result<(), Problem> {
        let large = plan.job.inputs.iter().filter(|input| input.size >= MIN_MOUNTED.0);
        let mut needs = Needs { large_inputs: large.filter_map(Input::as_mount).collect(), ..needs_of(plan) };
        needs.plan_imports(&mut plan.job);
        let acquired = caller.cancel.run_until_cancelled(self.sandboxes.acquire(&needs, ticket, &caller.updates)).await;
        let Some((sandbox, slot)) = acquired.transpose()? else { return Ok(()) };
        on_begin();
        for input in &mut plan.job.inputs {
            input.look_for_mount_in(&sandbox.spec);
        }
        self.run_job(sandbox, &slot, plan, caller).await.map(drop)
    }

    /// A run that is cancelled while it waits leaves the session's state as it is.
    async fn in_session(
        &self,
        session: SessionHandle,
        plan: &mut RunPlan,
        ticket: Ticket,
        caller: &mut Caller,
        on_begin: impl FnOnce(),
    ) -> Result<(), Problem> {
        let Some(mut state) = caller.cancel.run_until_cancelled(session.lock_state()).await else { return Ok(()) };
        let taken = self.take_state(&session, &mut state, plan, ticket, &caller.updates);
        let Some((taken, slot)) = caller.cancel.run_until_cancelled(taken).await.transpose()? else {
            plan.run.state_kept = state.is_some();
            return Ok(());
        };
        let SessionState { sandbox, secrets_digest, history } = taken;
        if history.runs == 0 {
            plan.run.state_lost = self.context.store.session_ending(session.key()).await?;
            self.sessions.record_ending(&session, SERVICE_STOPPED).await?;
        }
        on_begin();
        plan.job.history = Some(history);

        let kept = self.run_job(sandbox, &slot, plan, caller).await;
        let RunPlan { job, run, .. } = plan;
        let Ok(Some(sandbox)) = kept else {
            session.set_held_inputs(BTreeSet::new());
            self.sessions.record_ending(&session, &ending_after(run)).await?;
            return kept.map(drop);
        };
        let mut history = job.history.take().expect("set above");
        history.add(run, &job.inputs);
        if !job.inputs.is_empty() {
            session.set_held_inputs(history.held());
        }
        *state = Some(SessionState { sandbox, secrets_digest, history });
        run.state_kept = true;
        Ok(())
    }

    /// Returns the session's state, or a new one. It is taken out of `state` only when nothing is left to wait for, so
    /// that dropping this future loses nothing.
    async fn take_state(
        &self,
        session: &SessionHandle,
        state: &mut Option<SessionState>,
        plan: &mut RunPlan,
        ticket: Ticket,
        updates: &Updates,
    ) -> Result<(SessionState, Slot), Problem> {
        let mut needs = Needs { is_for_session: true, ..needs_of(plan) };
        let secrets_digest = secrets_digest(&plan.job);
        if let Some(kept) = state {
            let spec = self.sandboxes.spec_for(&needs, updates).await?;
            if !kept.sandbox.spec.runs_code_like(&spec) || kept.secrets_digest != secrets_digest {
                self.sessions.drop_state(session, state, "The environment or its secrets were changed.").await?;
            } else if !kept.sandbox.is_alive() {
                self.sessions.drop_state(session, state, "The session's sandbox went away.").await?;
            }
        }
        if let Some(kept) = state {
            kept.history.reuse_inputs(&mut plan.job.inputs)?;
            let slot = ticket.into_slot().await;
            return Ok((state.take().expect("checked above"), slot));
        }
        let history = SessionHistory::default();
        history.reuse_inputs(&mut plan.job.inputs)?;
        needs.plan_imports(&mut plan.job);
        let (sandbox, slot) = self.sandboxes.acquire(&needs, ticket, updates).await?;
        Ok((SessionState { sandbox, secrets_digest, history }, slot))
    }

    /// Returns the sandbox if a session keeps it.
    async fn run_job(
        &self,
        sandbox: Sandbox,
        slot: &Slot,
        RunPlan { job, run, record_quota, .. }: &mut RunPlan,
        caller: &mut Caller,
    ) -> Result<Option<Sandbox>, Problem> {
        let store = &self.context.store;
        let mut pack = store.write_pack(&run.summary.id);
        pack.allowance = Some(record_quota.allowance.clone());
        let placement = Placement {
            environment: run.summary.environment.clone(),
            folders: run.summary.folders(),
            limits: run.limits,
        };
        let Executed { outcome, afterwards, .. } = runner::execute(sandbox, job, &placement, pack, caller, slot).await;
        outcome.write_into(run);
        if afterwards.is_err() {
            run.outputs.clear();
            store.discard_packs(std::slice::from_ref(&run.summary.id)).await;
        }
        match afterwards? {
            Afterwards::Kept(mut sandbox) => {
                self.sandboxes.note_imports(&mut sandbox);
                return Ok(Some(*sandbox));
            }
            Afterwards::Reusable(mut sandbox) => {
                self.sandboxes.note_imports(&mut sandbox);
                self.sandboxes.release(*sandbox);
            }
            Afterwards::Destroyed => {}
        }
        Ok(None)
    }
}

fn needs_of(plan: &RunPlan) -> Needs {
    let usual = Needs::new(&plan.run.summary.workspace, &plan.environment, plan.run.limits);
    Needs { may_install: !plan.job.install.is_off(), ..usual }
}

fn secrets_digest(job: &Job) -> Vec<u8> {
    let mut digest = Sha256::new();
    for secret in &job.secrets {
        let value = secret.value.expose_secret();
        digest.update(format!("{} {} {} ", secret.name, secret.is_file, value.len()));
        digest.update(value);
    }
    digest.finalize().to_vec()
}

/// Why the session has no state after this run.
fn ending_after(run: &Run) -> String {
    match run.summary.status {
        Status::Succeeded | Status::Failed => format!("The run {} ended the session's process.", run.summary.id),
        Status::Running => format!("The run {} was lost.", run.summary.id),
        status => format!("The run {} ended as {status}.", run.summary.id),
    }
}
