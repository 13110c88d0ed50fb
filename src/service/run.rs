//! Running code: accepting a run, carrying it out and recording it.

use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};

use super::live::Listing;
use super::peers::Place;
use super::plan::Plan;
use super::queue::{Slot, Ticket};
use super::{Actor, Service};
use crate::model::{Code, IdempotencyKey, Problem, Run, RunRequest, Status};
use crate::runner::{self, Afterwards, Caller};
use crate::sandbox::Sandbox;
use crate::store::Retry;
use crate::updates::Update;

/// A run that has its record and its place in the queue.
struct Accepted {
    plan: Plan,
    ticket: Ticket,
    listing: Listing,
    /// Whether its caller has been answered, so that a failure to begin must go into the record.
    is_polled: bool,
}

impl Service {
    /// Must be awaited to its end; the caller's token is the way to stop it. A run that is polled, or has a key,
    /// outlives its caller. A refusal leaves no record.
    pub async fn run(
        self: &Arc<Self>,
        actor: Actor,
        mut request: RunRequest,
        key: Option<IdempotencyKey>,
        mut caller: Caller,
    ) -> Result<Run, Problem> {
        let actor = actor.in_workspace(request.workspace.take())?;
        let _tenure = match request.chat.clone().filter(|_| request.keep_state) {
            None => None,
            Some(chat) => match self.place_of_session(&actor, &actor.session_in(chat)).await? {
                Place::Here(tenure) => tenure,
                Place::There(peer) => {
                    let relayed = peer.client.relay_run(&request, key.as_ref(), caller.input_bytes, &caller.updates);
                    let answer = caller.cancel.run_until_cancelled(self.forward(&peer, relayed)).await;
                    return answer.unwrap_or_else(|| Err(Problem::cut_off_while_waiting()));
                }
            },
        };
        let is_polled = request.wait.take() == Some(false);
        let retry = key.map(|key| Retry { key, request_digest: digest(&request) });
        if let Some(run) = self.repeated(&actor, retry.as_ref(), is_polled, &mut caller).await? {
            return Ok(run);
        }
        self.check_open_for_runs(&actor)?;
        let is_detached = is_polled || retry.is_some();
        if is_detached && request.inputs.iter().any(|input| input.size.is_some()) {
            let message = "inputs cannot follow the request of a run that outlives it";
            return Err(Problem::invalid(message, "Upload them, and name each by `file`."));
        }
        let (mut plan, ticket) = self.plan_run(&actor, request, &caller.updates).await?;
        self.before_run(&actor, &mut plan, &caller.updates).await;
        let cancel = if is_detached { actor.lifetime().child_token() } else { caller.cancel.clone() };
        let listing = self.live_runs.list(&plan.run.summary, plan.seat.as_ref().map(|seat| seat.key().clone()), cancel);
        if !self.record_start(&mut plan, retry.as_ref(), is_detached).await? {
            drop((plan, ticket, listing));
            let busy =
                || Problem::new(Code::Conflict, "another request with this key has just been refused", "Try again.");
            return self.repeated(&actor, retry.as_ref(), is_polled, &mut caller).await?.ok_or_else(busy);
        }
        caller.updates.send(Update::Accepted(plan.run.summary.id.clone()));
        caller.cancel = listing.live.cancel.clone();
        if !is_polled {
            return self.carry_out(Accepted { plan, ticket, listing, is_polled }, caller).await;
        }
        let (service, mut queued) = (self.clone(), plan.run.clone());
        queued.summary.status = Status::Queued;
        let caller = Caller::silent(caller.cancel);
        self.spawn(async move { service.carry_out(Accepted { plan, ticket, listing, is_polled }, caller).await });
        Ok(queued)
    }

    /// For hotbed's own checks. With a command, the request's code is that command's stdin.
    pub(super) async fn run_check(
        self: &Arc<Self>,
        actor: &Actor,
        request: RunRequest,
        command: Option<Vec<String>>,
        caller: Caller,
    ) -> Result<Run, Problem> {
        let (mut plan, ticket) = self.plan_run(actor, request, &caller.updates).await?;
        plan.job.program = command.map_or(plan.job.program, runner::Program::Command);
        let listing = self.live_runs.list(&plan.run.summary, None, caller.cancel.clone());
        self.record_start(&mut plan, None, false).await?;
        self.carry_out(Accepted { plan, ticket, listing, is_polled: false }, caller).await
    }

    async fn record_start(&self, plan: &mut Plan, retry: Option<&Retry>, is_durable: bool) -> Result<bool, Problem> {
        let inserted = self.store.insert_run(&plan.run, &plan.job.mask.text(&plan.job.code), retry, is_durable).await;
        let inserted = inserted.map_err(Problem::from);
        plan.room.note_first_record_stored();
        // Only the database's answer may have been lost, and the record would then say `running` for good.
        if let Some(problem) = inserted.as_ref().err().filter(|_| self.store.is_shared()) {
            self.give_up_on(&mut plan.run, problem).await;
        }
        inserted
    }

    /// The run of an earlier request with the same key.
    async fn repeated(
        &self,
        actor: &Actor,
        retry: Option<&Retry>,
        is_polled: bool,
        caller: &mut Caller,
    ) -> Result<Option<Run>, Problem> {
        let Some(retry) = retry else { return Ok(None) };
        let Some((id, digest)) = self.store.run_with_key(&actor.workspace, &actor.agent, &retry.key).await? else {
            return Ok(None);
        };
        if digest != retry.request_digest {
            let message = format!("the idempotency key was used for another request, which became the run `{id}`");
            return Err(Problem::new(Code::Conflict, message, "Use a new key for each new request."));
        }
        let followed = match is_polled {
            true => None,
            false => caller.cancel.run_until_cancelled(self.follow_run(actor, &id, &caller.updates)).await,
        };
        Ok(Some(match followed {
            Some(outcome) => outcome?,
            None => self.find_run(actor, &id).await?,
        }))
    }

    async fn carry_out(self: &Arc<Self>, accepted: Accepted, mut caller: Caller) -> Result<Run, Problem> {
        let Accepted { mut plan, ticket, mut listing, is_polled } = accepted;
        caller.updates.copy_to(&listing.live.feed);
        let unheld = plan.may_be_filtered().then(|| caller.updates.hold_back_output());
        let (accepted_at, mut waited) = (Instant::now(), None);
        let begin = || {
            listing.begin();
            waited = Some(accepted_at.elapsed());
        };
        let is_denied = plan.run.summary.status == Status::Denied;
        let began = match plan.seat.take() {
            _ if is_denied => {
                drop(ticket);
                Ok(())
            }
            Some(seat) => self.run_in_session(seat, &mut plan, ticket, &mut caller, begin).await,
            None => self.run_afresh(&mut plan, ticket, &mut caller, begin).await,
        };
        let run = &mut plan.run;
        match began {
            Ok(()) if waited.is_some() || is_denied => {}
            Ok(()) => {
                (run.summary.status, run.reason) =
                    (Status::Cancelled, Some("The run was cancelled before it began.".to_owned()))
            }
            Err(problem) if is_polled || waited.is_some() => {
                run.mark_lost(format!("The run could not be carried out: {}", problem.message));
                run.hint = Some(problem.hint);
            }
            Err(problem) => {
                listing.refusal = Some(problem.clone());
                if self.store.withdraw_run(&run.summary.id).await.is_err() {
                    self.give_up_on(run, &problem).await;
                }
                return Err(problem);
            }
        }
        let recorded = async {
            self.filter_result(&mut plan, &caller.updates).await?;
            plan.room.fit(&mut plan.run).await?;
            let overtaken = || Problem::new(Code::StoreFailed, "its replica had been taken for dead", "");
            self.store.update_run(&plan.run).await?.then_some(()).ok_or_else(overtaken)
        };
        if let Err(problem) = recorded.await {
            self.give_up_on(&mut plan.run, &problem).await;
        }
        self.after_run(&plan).await;
        let run = plan.run;
        unheld.inspect(|updates| updates.send_output(&run));
        let summary = &run.summary;
        self.metrics.count_run(summary, waited.unwrap_or_else(|| accepted_at.elapsed()));
        tracing::info!(
            run = &*summary.id,
            workspace = &*summary.workspace,
            agent = summary.agent.as_deref(),
            environment = &*summary.environment,
            status = %summary.status,
            duration_ms = summary.duration_ms,
            "run ended"
        );
        Ok(run)
    }

    /// A result that cannot be stored is not reported either.
    async fn give_up_on(&self, run: &mut Run, problem: &Problem) {
        (run.stdout, run.stderr, run.value, run.outputs, run.skipped, run.additional_context) = Default::default();
        run.mark_lost(format!("The run's result could not be stored: {}", problem.message));
        self.live_runs.unrecorded.lock().unwrap().insert(run.summary.id.clone(), run.clone());
        self.record_lost_runs().await;
    }

    /// Until the store takes them, readers are told from memory.
    pub(super) async fn record_lost_runs(&self) {
        let unrecorded: Vec<_> = self.live_runs.unrecorded.lock().unwrap().values().cloned().collect();
        for run in unrecorded {
            self.store.discard_packs(std::slice::from_ref(&run.summary.id)).await;
            if self.store.update_run(&run).await.is_err() {
                return;
            }
            self.live_runs.unrecorded.lock().unwrap().remove(&run.summary.id);
        }
    }

    /// Does not call `begin` if the run is cancelled while it waits.
    async fn run_afresh(
        self: &Arc<Self>,
        plan: &mut Plan,
        ticket: Ticket,
        caller: &mut Caller,
        begin: impl FnOnce(),
    ) -> Result<(), Problem> {
        let needs = plan.needs_afresh();
        let leased = caller.cancel.run_until_cancelled(self.lease(&needs, ticket, &caller.updates));
        let Some((sandbox, slot)) = leased.await.transpose()? else { return Ok(()) };
        begin();
        plan.job.inputs.iter_mut().for_each(|input| input.look_for_mount_in(&sandbox.spec));
        let lacks_preloads =
            sandbox.spec.mounts.is_empty() && needs.more_preloads.iter().any(|module| !sandbox.spec.preloads(module));
        let for_the_next = lacks_preloads.then(|| sandbox.spec.preloading(&needs.more_preloads));
        let afterwards = self.execute(sandbox, &slot, plan, caller).await?;
        self.give_back(afterwards, &plan.environment);
        for_the_next.into_iter().for_each(|spec| self.start_ahead(spec));
        Ok(())
    }

    pub(super) async fn execute(
        &self,
        sandbox: Sandbox,
        slot: &Slot,
        Plan { job, run, room, .. }: &mut Plan,
        caller: &mut Caller,
    ) -> Result<Afterwards, Problem> {
        let id = run.summary.id.clone();
        let mut pack = self.store.write_pack(&id);
        pack.allowance = Some(room.allowance.clone());
        let executed = runner::execute(sandbox, job, run, pack, caller, slot).await;
        if executed.is_err() {
            run.outputs.clear();
            self.store.discard_packs(&[id]).await;
        }
        Ok(executed?)
    }
}

/// The same for the same request, in whatever order its parameters come.
fn digest(request: &RunRequest) -> String {
    let mut request = serde_json::json!(request);
    request.sort_all_objects();
    hex::encode(Sha256::digest(request.to_string()))
}
