//! Gets an admitted run its sandbox and runs its code there: in a clean sandbox, or in its session's.

use std::sync::Arc;

use super::live::execution::LiveExecutor;
use super::live::keeper::Keeper;
use super::plan::{LiveStep, RunPlan};
use super::sessions::{Process, Saver, SessionHandle, Step, Turn, Waker};
use crate::context::Context;
use crate::egress::Rule;
use crate::guest::Sandbox;
use crate::model::{Code, EventContext, Problem, Run, Size, Status};
use crate::runner::{self, Afterwards, Caller, Executed, Input, Placement};
use crate::sandboxes::{Needs, Sandboxes, Slot, Ticket};

/// Stored as a session's ending when the session begins, so that it is there however the service ends.
const SERVICE_STOPPED: &str = "The service was stopped.";
/// A mount takes a sandbox of its own, and copying a smaller file is quicker than starting one.
const MIN_MOUNTED: Size = Size::megabytes(256);

pub struct Executor {
    pub context: Arc<Context>,
    pub sandboxes: Arc<Sandboxes>,
    pub saver: Arc<Saver>,
    pub waker: Waker,
    pub live: LiveExecutor,
    pub keeper: Arc<Keeper>,
}

/// A sandbox that a session keeps after a job.
struct Kept {
    sandbox: Sandbox,
    lacks_inputs: bool,
}

impl Executor {
    /// Leaves the result in `plan.run`. Calls `on_begin` once the run has its sandbox, and so never if the run is
    /// cancelled while it waits. If a session has kept the run's work, pass the result on to `end_turn`.
    ///
    /// `filtered_as` is set if hooks read what the run prints.
    pub async fn execute(
        &self,
        plan: &mut RunPlan,
        ticket: Ticket,
        filtered_as: Option<&EventContext>,
        caller: &mut Caller,
        on_begin: impl FnOnce(),
    ) -> Result<Option<Turn>, Problem> {
        match plan.session.take() {
            Some(session) if plan.process_options().is_some() => {
                // The session's caps cover it, so it needs no slot.
                drop((ticket, session));
                Box::pin(self.live.execute(plan, filtered_as, &caller.cancel, &caller.updates, on_begin))
                    .await
                    .map(|()| None)
            }
            Some(session) => self.in_session(session, plan, ticket, caller, on_begin).await,
            None => self.in_clean_sandbox(plan, ticket, caller, on_begin).await.map(|()| None),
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
        let acquired =
            caller.cancel.run_until_cancelled(self.sandboxes.acquire(&needs, &ticket, &caller.updates)).await;
        drop(ticket);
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
    ) -> Result<Option<Turn>, Problem> {
        let Some(process) = caller.cancel.run_until_cancelled(session.lock_process()).await else { return Ok(None) };
        let mut turn = Turn { process, session };
        let mut needs = Needs { is_for_session: true, ..needs_of(plan) };
        if let Some(LiveStep::Opening(live)) = &plan.live {
            turn.session.change_live_terms(|terms| *terms = Some(live.clone()));
            needs.is_live = true;
            if !live.has_network {
                needs.network = Rule::default();
            }
        } else if turn.session.terms().live.is_some() {
            return Err(Problem::new(Code::Conflict, "the chat's session has just become live", "Try again."));
        }
        let placement = Placement::of(&plan.run);
        let step = Step { job: &mut plan.job, needs, placement: &placement, ticket, updates: &caller.updates };
        let Some((mut process, slot)) = self.waker.take_process(&mut turn, step, &caller.cancel).await? else {
            plan.run.state_kept = turn.process.is_some() || turn.session.is_saved();
            return Ok(None);
        };
        plan.run.state_restored = process.restored.take();
        if process.history.runs == 0 {
            plan.run.state_lost = self.context.store.session_ending(turn.session.key()).await?;
        }
        if process.history.runs == 0 || plan.live.is_some() {
            self.saver.record_ending(&turn.session, SERVICE_STOPPED).await?;
        }
        on_begin();

        plan.job.history = Some(process.history);
        let kept = self.run_job(process.sandbox, &slot, plan, caller).await;
        let RunPlan { job, run, live, .. } = plan;
        let Ok(Some(Kept { sandbox, lacks_inputs })) = kept else {
            self.saver.end_process(&turn.session, &mut turn.process, &ending_after(run)).await?;
            return kept.map(|_| None);
        };
        let mut history = job.history.take().expect("set above");
        history.add(run, &job.inputs, lacks_inputs);
        if live.is_some() {
            history.variables = job.extras.variables.clone();
        }
        if !job.inputs.is_empty() {
            turn.session.set_held_inputs(history.held());
        }
        *turn.process = Some(Process { sandbox, history, ..process });
        turn.session.note_run(&run.summary.id);
        run.state_kept = true;
        Ok(Some(turn))
    }

    /// Lets the session go on. A step that a hook has withheld is undone, by ending the process that holds its work.
    pub async fn end_turn(&self, turn: Option<Turn>, RunPlan { run, live, .. }: &mut RunPlan) -> Result<(), Problem> {
        let Some(mut turn) = turn else { return Ok(()) };
        if run.summary.status != Status::Denied {
            if live.is_some() {
                self.keeper.start(turn, &run.summary.id);
            }
            return Ok(());
        }
        run.state_kept = false;
        let why = format!("A hook withheld the result of the run {}, so its work was undone.", run.summary.id);
        self.saver.end_process(&turn.session, &mut turn.process, &why).await
    }

    /// Returns the sandbox if a session keeps it.
    async fn run_job(
        &self,
        mut sandbox: Sandbox,
        slot: &Slot,
        RunPlan { job, run, record_quota, .. }: &mut RunPlan,
        caller: &mut Caller,
    ) -> Result<Option<Kept>, Problem> {
        let store = &self.context.store;
        let mut pack = store.write_pack(&run.summary.id);
        pack.allowance = Some(record_quota.allowance.clone());
        run.summary.was_warm = Some(!std::mem::take(&mut sandbox.notes.was_started_for_job));
        let Executed { outcome, lacks_inputs, afterwards, .. } =
            runner::execute(sandbox, job, &Placement::of(run), pack, caller, slot).await;
        outcome.write_into(run);
        // The size of an input that the session had already is known only now.
        for (record, input) in run.inputs.iter_mut().zip(&job.inputs) {
            record.size = Some(input.size);
        }
        run.installed = job.extras.endpoint.iter().flat_map(|index| index.fetched_packages()).collect();
        if afterwards.is_err() {
            run.outputs.clear();
            store.discard_packs(std::slice::from_ref(&run.summary.id)).await;
        }
        match afterwards? {
            Afterwards::Kept(mut sandbox) => {
                self.sandboxes.note_imports(&mut sandbox);
                return Ok(Some(Kept { sandbox: *sandbox, lacks_inputs }));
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

/// Why the session has no state after this run.
fn ending_after(run: &Run) -> String {
    match run.summary.status {
        Status::Succeeded | Status::Failed => format!("The run {} ended the session's process.", run.summary.id),
        Status::Running => format!("The run {} was lost.", run.summary.id),
        status => format!("The run {} ended as {status}.", run.summary.id),
    }
}
