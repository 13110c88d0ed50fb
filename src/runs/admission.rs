//! Admits a run or refuses it. A refused run leaves no record.
//!
//! The run is listed and recorded before any hook is called. So a retry with the same idempotency key finds it instead
//! of calling the hooks again, and its workspace cannot be deleted while they run.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::active::{ActiveRuns, Listing};
use super::plan::{Planner, RunPlan};
use super::recorder::Recorder;
use super::run_hooks::{self, RunHooks};
use crate::auth::Actor;
use crate::context::Context;
use crate::model::{Code, EventContext, Problem, RunRequest};
use crate::runner::Program;
use crate::sandboxes::Ticket;
use crate::store::Retry;
use crate::updates::Updates;

const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Admission {
    pub context: Arc<Context>,
    pub active: Arc<ActiveRuns>,
    pub planner: Arc<Planner>,
    pub recorder: Arc<Recorder>,
    pub hooks: Arc<RunHooks>,
}

/// How a request wants its run to be handled.
pub struct Handling {
    /// Set if the request has an idempotency key.
    pub retry: Option<Retry>,
    /// Whether the caller is answered at once, and asks for the result later.
    pub is_polled: bool,
}

/// A run that has its record and its place in the queue.
pub struct Admitted {
    pub plan: RunPlan,
    pub ticket: Ticket,
    pub listing: Listing,
    /// The context for the run's closing events. None if it has none, because it was denied or is hotbed's own check.
    pub event_context: Option<EventContext>,
    /// Set if something went wrong after the hooks had let the run through.
    pub failure: Option<Problem>,
}

impl Admission {
    /// Returns None if another request with the same idempotency key got there first.
    pub async fn admit(
        &self,
        actor: &Actor,
        request: RunRequest,
        handling: &Handling,
        updates: &Updates,
        callers_cancel: &CancellationToken,
    ) -> Result<Option<Admitted>, Problem> {
        self.check_open(actor)?;
        let outlives_caller = handling.is_polled || handling.retry.is_some();
        if outlives_caller && request.inputs.iter().any(|input| input.size.is_some()) {
            let message = "inputs cannot follow the request of a run that outlives it";
            return Err(Problem::invalid(message, "Upload them, and name each by `file`."));
        }
        let workspace = self.active.enter_workspace(actor)?;
        let (mut plan, ticket) = self.planner.plan(actor, request, updates).await?;
        let cancel = if outlives_caller { actor.lifetime().child_token() } else { callers_cancel.clone() };
        let session = plan.session.as_ref().map(|session| session.key().clone());
        let listing = self.active.list(workspace, &plan.run.summary, session, cancel);

        // A hook may rewrite the code to take something out of it, so only the code that it lets through is stored.
        let waits_for_code = run_hooks::may_rewrite_input(&plan);
        let code = if waits_for_code { "".into() } else { plan.job.mask.text(&plan.job.code) };
        let inserted = self.recorder.insert(&mut plan.run, &code, handling.retry.as_ref(), outlives_caller).await;
        if !waits_for_code {
            plan.record_quota.note_first_record_stored();
        }
        if !inserted? {
            return Ok(None);
        }

        let event_context = self.hooks.run_pre_hooks(actor, &mut plan, updates).await;
        let mut failure = None;
        if waits_for_code {
            let code = plan.job.mask.text(&plan.job.code);
            failure = self.recorder.store_code(&mut plan.run, &code).await.err();
            plan.record_quota.note_first_record_stored();
        }
        Ok(Some(Admitted { plan, ticket, listing, event_context, failure }))
    }

    /// For hotbed's own runs, such as those of `env verify`. With a command, the request's code is that command's stdin.
    pub async fn admit_without_events(
        &self,
        actor: &Actor,
        request: RunRequest,
        command: Option<Vec<String>>,
        cancel: &CancellationToken,
    ) -> Result<Admitted, Problem> {
        let workspace = self.active.enter_workspace(actor)?;
        let (mut plan, ticket) = self.planner.plan(actor, request, &Updates::default()).await?;
        if let Some(command) = command {
            plan.job.program = Program::Command(command);
        }
        let listing = self.active.list(workspace, &plan.run.summary, None, cancel.clone());
        self.recorder.insert(&mut plan.run, &plan.job.mask.text(&plan.job.code), None, false).await?;
        plan.record_quota.note_first_record_stored();
        Ok(Admitted { plan, ticket, listing, event_context: None, failure: None })
    }

    /// Refuses new runs while the service drains. An action that is already under way may still start its own.
    pub fn check_open(&self, actor: &Actor) -> Result<(), Problem> {
        if self.context.draining.is_cancelled() && actor.origin().depth == 0 {
            let hint = "Try again once its last runs have ended.";
            return Err(Problem::new(Code::ServiceStopping, "the service is stopping", hint).retry_after(RETRY_AFTER));
        }
        Ok(())
    }
}
