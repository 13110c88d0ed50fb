//! The course of a run, from its request to its record.
//!
//! 1. A run in a session that another replica has is forwarded there.
//! 2. A repeated request gets the run of the first.
//! 3. `admission` plans the run, records it and calls the hooks that come before it.
//! 4. `execution` gets it a sandbox and runs its code.
//! 5. The hooks that come after it are called, and its result is stored.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::admission::{Admission, Admitted, Handling};
use super::execution::Executor;
use super::plan::{RunPlan, session_of};
use super::recorder::Recorder;
use super::records::Records;
use super::run_hooks::RunHooks;
use super::sessions::{Sessions, Turn};
use crate::auth::Actor;
use crate::cluster::{Forwarder, RemoteReplica, SessionLeases, SessionOwner};
use crate::context::{Context, Pending};
use crate::events::RunStarter;
use crate::model::{Code, EventContext, IdempotencyKey, Problem, Run, RunRequest, Status};
use crate::runner::Caller;
use crate::store::Retry;
use crate::updates::{Update, Updates};

const RELAY_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub struct RunFlow {
    pub(super) context: Arc<Context>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) session_leases: Arc<SessionLeases>,
    pub(super) admission: Admission,
    pub(super) executor: Executor,
    pub(super) hooks: Arc<RunHooks>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) records: Arc<Records>,
    pub(super) sessions: Arc<Sessions>,
}

impl RunFlow {
    /// Await this to its end, and never drop it. Cancelling `caller.cancel` stops the run, unless the run is polled or
    /// has an idempotency key. Such a run goes on without its caller, and only a request to cancel it stops it.
    pub async fn run(
        self: &Arc<Self>,
        actor: Actor,
        mut request: RunRequest,
        key: Option<IdempotencyKey>,
        mut caller: Caller,
    ) -> Result<Run, Problem> {
        let actor = actor.in_workspace(request.workspace.take())?;
        self.admission.planner.chooser.choose_session(&actor, &mut request, &caller.updates).await?;
        let _session_lease = loop {
            match self.owner_of_session(&actor, &request).await? {
                SessionOwner::ThisReplica(lease) => break lease,
                SessionOwner::Other(owner) => match self.relay(&owner, &request, key.as_ref(), &mut caller).await {
                    // That replica is putting the session to sleep, after which this one can wake it.
                    Err(Problem { code: Code::ServiceStopping, .. }) if may_relay_again(&request, &caller) => {
                        tokio::time::sleep(RELAY_AGAIN_AFTER).await;
                    }
                    answer => return answer,
                },
            }
        };

        let is_polled = request.wait.take() == Some(false);
        let handling = Handling { retry: key.map(|key| Retry { key, request_digest: digest(&request) }), is_polled };
        if let Some(run) = self.earlier_run(&actor, &handling, &mut caller).await? {
            return Ok(run);
        }
        let Some(admitted) = self.admission.admit(&actor, request, &handling, &caller.updates, &caller.cancel).await?
        else {
            let message = "another request with this key has just been refused";
            let earlier = self.earlier_run(&actor, &handling, &mut caller).await?;
            return earlier.ok_or_else(|| Problem::new(Code::Conflict, message, "Try again."));
        };
        caller.updates.send(Update::Accepted(admitted.plan.run.summary.id.clone()));
        caller.cancel = admitted.listing.active.cancel.clone();
        if !is_polled {
            return self.carry_out(admitted, is_polled, caller).await;
        }

        let mut queued = admitted.plan.run.clone();
        queued.summary.status = Status::Queued;
        let flow = self.clone();
        let caller = Caller::silent(caller.cancel);
        self.context.spawn(async move { flow.carry_out(admitted, is_polled, caller).await });
        Ok(queued)
    }

    /// A run for `env verify`, which calls no hooks. With a command, the request's code is that command's stdin.
    pub async fn run_without_events(
        &self,
        actor: &Actor,
        request: RunRequest,
        command: Option<Vec<String>>,
        cancel: CancellationToken,
    ) -> Result<Run, Problem> {
        let admitted = self.admission.admit_without_events(actor, request, command, &cancel).await?;
        self.carry_out(admitted, false, Caller::silent(cancel)).await
    }

    async fn owner_of_session(&self, actor: &Actor, request: &RunRequest) -> Result<SessionOwner, Problem> {
        match session_of(actor, request) {
            Ok(Some(key)) => self.session_leases.find_or_claim(actor, &key).await,
            // The planner refuses a bad request.
            _ => Ok(SessionOwner::ThisReplica(None)),
        }
    }

    async fn relay(
        &self,
        owner: &RemoteReplica,
        request: &RunRequest,
        key: Option<&IdempotencyKey>,
        caller: &mut Caller,
    ) -> Result<Run, Problem> {
        let input_bytes = std::mem::replace(&mut caller.input_bytes, Box::new(tokio::io::empty()));
        let relayed = owner.client.relay_run(request, key, input_bytes, &caller.updates);
        let answer = caller.cancel.run_until_cancelled(self.forwarder.forward(owner, relayed)).await;
        answer.unwrap_or_else(|| Err(Problem::cut_off_while_waiting()))
    }

    /// The run of an earlier request with the same idempotency key. Waits for its end, unless this request polls.
    async fn earlier_run(
        &self,
        actor: &Actor,
        handling: &Handling,
        caller: &mut Caller,
    ) -> Result<Option<Run>, Problem> {
        let Some(retry) = &handling.retry else { return Ok(None) };
        let found = self.context.store.run_with_key(&actor.workspace, &actor.agent, &retry.key).await?;
        let Some((id, digest)) = found else { return Ok(None) };
        if digest != retry.request_digest {
            let message = format!("the idempotency key was used for another request, which became the run `{id}`");
            return Err(Problem::new(Code::Conflict, message, "Use a new key for each new request."));
        }
        if !handling.is_polled
            && let Some(ended) =
                caller.cancel.run_until_cancelled(self.records.follow(actor, &id, &caller.updates)).await
        {
            return ended.map(Some);
        }
        self.records.find(actor, &id).await.map(Some)
    }

    async fn carry_out(&self, admitted: Admitted, is_polled: bool, mut caller: Caller) -> Result<Run, Problem> {
        let Admitted { mut plan, ticket, mut listing, event_context, failure } = admitted;
        caller.updates.copy_to(&listing.active.feed);
        let is_filtered = event_context.as_ref().is_some_and(|about| self.hooks.may_filter_output(&plan, about));
        let updates_for_filtered_output = is_filtered.then(|| caller.updates.hold_back_output());

        let admitted_at = Instant::now();
        let mut waited = None;
        let on_begin = || {
            listing.active.note_begun();
            waited = Some(admitted_at.elapsed());
        };
        let mut turn = None;
        let executed = if failure.is_some() || plan.run.summary.status == Status::Denied {
            // The code will not run, so others may have its place in the queue and its session.
            drop((ticket, plan.session.take()));
            failure.map_or(Ok(()), Err)
        } else {
            let filtered_as = event_context.as_ref().filter(|_| is_filtered);
            self.executor.execute(&mut plan, ticket, filtered_as, &mut caller, on_begin).await.map(|own| turn = own)
        };
        match &executed {
            Ok(()) if plan.run.summary.status.has_ended() => {}
            Ok(()) => {
                plan.run.summary.status = Status::Cancelled;
                plan.run.reason = Some("The run was cancelled before it began.".to_owned());
            }
            Err(problem) => mark_not_carried_out(&mut plan.run, problem),
        }
        // If its code never began and its caller is still waiting, the run is refused after all.
        let has_begun = waited.is_some();
        listing.refusal = executed.err().filter(|_| !is_polled && !has_begun);

        self.finish(&mut plan, turn, event_context.as_ref(), listing.refusal.as_ref(), &caller.updates).await;
        if let Some(refusal) = &listing.refusal {
            return Err(refusal.clone());
        }
        if let Some(updates) = updates_for_filtered_output {
            updates.send_output_after(&plan.run, plan.passed_output.each_ref().map(String::len));
        }
        self.log_end(&plan.run, waited.unwrap_or_else(|| admitted_at.elapsed()));
        Ok(plan.run)
    }

    /// Stores the result, or withdraws the record of a refused run. Either way, a run that hooks saw begin gets its
    /// closing events.
    async fn finish(
        &self,
        plan: &mut RunPlan,
        turn: Option<Turn>,
        event_context: Option<&EventContext>,
        refusal: Option<&Problem>,
        updates: &Updates,
    ) {
        let filtered = match event_context {
            Some(about) => self.hooks.filter_result(plan, about, updates).await,
            None => Ok(()),
        };
        let [stdout, stderr] = &plan.passed_output;
        plan.run.stdout.insert_str(0, stdout);
        plan.run.stderr.insert_str(0, stderr);
        let filtered = filtered.and(self.executor.end_turn(turn, plan).await);
        if let Some(refusal) = refusal {
            // The caller gets the refusal, whatever the hooks did with the empty result.
            mark_not_carried_out(&mut plan.run, refusal);
            self.recorder.withdraw(&mut plan.run, refusal).await;
        } else {
            let stored = async {
                filtered?;
                plan.record_quota.fit(&mut plan.run).await?;
                plan.run.sum_up();
                self.recorder.store_result(&plan.run).await
            };
            if let Err(problem) = stored.await {
                self.recorder.record_as_lost(&mut plan.run, &problem).await;
            }
        }
        if let Some(about) = event_context {
            self.hooks.announce_end(plan, about).await;
        }
        self.sessions.call_end_hooks(&plan.run.summary.workspace).await;
    }

    fn log_end(&self, Run { summary, .. }: &Run, waited: Duration) {
        self.context.metrics.count_run(summary, waited);
        tracing::info!(
            run = &*summary.id,
            workspace = &*summary.workspace,
            agent = summary.agent.as_deref(),
            environment = &*summary.environment,
            status = %summary.status,
            duration_ms = summary.duration_ms,
            "run ended"
        );
    }
}

impl RunStarter for RunFlow {
    fn start(self: Arc<Self>, actor: Actor, request: RunRequest) -> Pending<'static, Run> {
        let caller = Caller::silent(actor.lifetime().child_token());
        let context = self.context.clone();
        Box::pin(async move { context.run_to_end(async move { self.run(actor, request, None, caller).await }).await })
    }
}

/// Inputs that follow the request can be read only once.
fn may_relay_again(request: &RunRequest, caller: &Caller) -> bool {
    !caller.cancel.is_cancelled() && request.inputs.iter().all(|input| input.size.is_none())
}

fn mark_not_carried_out(run: &mut Run, problem: &Problem) {
    run.mark_lost(format!("The run could not be carried out: {}", problem.message));
    run.hint = Some(problem.hint.clone());
}

/// Equal for equal requests, in whatever order their parameters come.
fn digest(request: &RunRequest) -> String {
    let mut request = serde_json::json!(request);
    request.sort_all_objects();
    hex::encode(Sha256::digest(request.to_string()))
}
