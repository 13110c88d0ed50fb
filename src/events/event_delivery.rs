//! Delivers events to actions and async hooks, in order and at most once. The store holds the events that wait, so they
//! outlast a restart. Only their ids are in memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::call_size::{BARE_CALL_BYTES, fit_call};
use super::calls::{HandlerCalls, Invocation};
use super::turns::Turns;
use crate::context::Context;
use crate::definitions::{Catalog, Catalogs};
use crate::hooks::LoadedHandler;
use crate::model::{Call, CallStatus, Code, Event, HandlerId, Kind, Name, Problem, Shortage};
use crate::store::Allowance;
use crate::updates::Updates;

/// An event that this many actions in a row have led to is passed to no further action.
const MAX_DEPTH: u8 = 3;
const MAX_WAITING: usize = 10_000;
const RETRY_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct EventDelivery {
    context: Arc<Context>,
    catalogs: Arc<Catalogs>,
    turns: Arc<Turns>,
    calls: Arc<HandlerCalls>,
    backlogs: Mutex<HashMap<HandlerId, Arc<Mutex<Backlog>>>>,
}

/// The calls that wait for one handler.
#[derive(Default)]
struct Backlog {
    /// Ids sort by time, so the first has waited longest.
    waiting: BTreeSet<Name>,
    last_overflow_warning: Option<Instant>,
}

/// Room in the store for a reported event, which is held until the event has been stored.
pub struct Reservation {
    _room: Allowance,
}

#[derive(PartialEq)]
enum Attempt {
    Done,
    TryAgain,
}

/// The handlers that are notified of the event, and that it does not wait for.
fn recipients<'a>(handlers: &'a [Arc<LoadedHandler>], event: &Event) -> Vec<&'a LoadedHandler> {
    handlers
        .iter()
        .map(Arc::as_ref)
        .filter(|handler| !handler.definition.is_blocking() && handler.is_for(event))
        .collect()
}

impl EventDelivery {
    pub(super) fn new(
        context: &Arc<Context>,
        catalogs: &Arc<Catalogs>,
        turns: &Arc<Turns>,
        calls: &Arc<HandlerCalls>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalogs: catalogs.clone(),
            turns: turns.clone(),
            calls: calls.clone(),
            backlogs: Mutex::default(),
        })
    }

    fn backlog(&self, id: &HandlerId) -> Arc<Mutex<Backlog>> {
        self.backlogs.lock().unwrap().entry(id.clone()).or_default().clone()
    }

    pub(super) fn waiting(&self, id: &HandlerId) -> usize {
        self.backlog(id).lock().unwrap().waiting.len()
    }

    /// Refuses a reported event unless it can be stored for all of its recipients.
    pub(super) async fn reserve(
        &self,
        catalog: &Catalog,
        handlers: &[Arc<LoadedHandler>],
        event: &Event,
    ) -> Result<Reservation, Problem> {
        let send_later =
            |message| Problem::new(Code::QueueFull, message, "Send it again later.").retry_after(RETRY_AFTER);
        let allowance = catalog.allowance(&self.context.store);
        for handler in recipients(handlers, event) {
            if self.waiting(&handler.id) >= MAX_WAITING {
                return Err(send_later(format!("{MAX_WAITING} events are waiting for {}", handler.id)));
            }
            match allowance.take_for_record(handler.json_line_of(event).len() as u64 + BARE_CALL_BYTES).await? {
                Some(Shortage::Disk) => return Err(send_later("the service's disk has no room for events".to_owned())),
                Some(shortage) => return Err(shortage.refuse("the event")),
                None => {}
            }
        }
        Ok(Reservation { _room: allowance })
    }

    /// Stores a call for each recipient, and returns how many will be delivered. hotbed's own events have no
    /// reservation, since they cannot be refused.
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        handlers: &[Arc<LoadedHandler>],
        event: &Event,
        reservation: Option<Reservation>,
    ) -> Result<usize, Problem> {
        let mut calls = Vec::new();
        for handler in recipients(handlers, event) {
            let mut call = Call::queued(event);
            if event.depth() >= MAX_DEPTH && handler.id.kind == Kind::Action {
                call.end(CallStatus::Skipped, format!("A chain of actions stops at a depth of {MAX_DEPTH}."));
            } else if handler.would_lend_rights(event) {
                let reason = "An agent reported the event, and the action has another agent's rights. \
                              To allow that, list the reporting agent under the action's `agents`.";
                call.end(CallStatus::Skipped, reason);
            } else if reservation.is_none() && self.waiting(&handler.id) >= MAX_WAITING {
                self.note_overflow(&handler.id);
                call.end(CallStatus::Skipped, format!("{MAX_WAITING} events were waiting already."));
            }
            calls.push((&handler.id, call, handler.json_line_of(event)));
        }
        let rows: Vec<_> = calls.iter().map(|(id, call, line)| (*id, call, Some(&**line))).collect();
        self.context.store.insert_calls(&rows).await?;

        calls.retain(|(_, call, _)| call.status == CallStatus::Queued);
        for (id, call, _) in &calls {
            self.deliver_stored((*id).clone(), call.id.clone());
        }
        Ok(calls.len())
    }

    fn note_overflow(&self, id: &HandlerId) {
        self.context.metrics.count_skipped_event(&id.workspace);
        let backlog = self.backlog(id);
        let last_warning = &mut backlog.lock().unwrap().last_overflow_warning;
        if last_warning.is_none_or(|last| last.elapsed() > WARN_EVERY) {
            *last_warning = Some(Instant::now());
            tracing::warn!(workspace = &*id.workspace, "events are skipped, since {MAX_WAITING} are waiting for {id}");
        }
    }

    /// Takes over the calls that were waiting when a replica died, or when this service last stopped.
    pub async fn adopt_abandoned(self: &Arc<Self>) -> Result<(), Problem> {
        for (handler, call) in self.context.store.adopt_abandoned_calls().await? {
            self.deliver_stored(handler, call);
        }
        Ok(())
    }

    /// Starts a task for a call that the store has as `queued`.
    pub(super) fn deliver_stored(self: &Arc<Self>, handler: HandlerId, call: Name) {
        let backlog = self.backlog(&handler);
        backlog.lock().unwrap().waiting.insert(call);
        let delivery = self.clone();
        self.context.spawn(async move {
            while !delivery.context.draining.is_cancelled()
                && delivery.deliver_oldest(&handler, &backlog).await == Attempt::TryAgain
            {}
        });
    }

    /// Each task takes the oldest call, and not its own, so that the order holds however the tasks are scheduled.
    async fn deliver_oldest(&self, id: &HandlerId, backlog: &Mutex<Backlog>) -> Attempt {
        let is_exclusive = self.keeps_home(id).await.unwrap_or(true);
        let turn = self.turns.take(id, is_exclusive).await;
        let call = backlog.lock().unwrap().waiting.pop_first().expect("each task has put one there");
        let attempt = match &turn {
            Ok(_) => Box::pin(self.deliver(id, &call, is_exclusive)).await,
            Err(problem) => Err(problem.clone()),
        };
        if !matches!(attempt, Ok(Attempt::Done)) {
            backlog.lock().unwrap().waiting.insert(call);
        }
        if let Err(problem) = &attempt {
            tracing::warn!(%problem, "an event is still waiting for {id}");
            self.context.stopping.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
        }
        attempt.unwrap_or(Attempt::TryAgain)
    }

    async fn keeps_home(&self, id: &HandlerId) -> Result<bool, Problem> {
        Ok(self.catalogs.get(&id.workspace).await?.handler(id.kind, &id.name)?.definition.keeps_home())
    }

    /// The call stays `queued` until its code is about to start. From then on it is never started again.
    async fn deliver(&self, id: &HandlerId, call: &Name, has_exclusive_turn: bool) -> Result<Attempt, Problem> {
        let Context { store, draining, stopping, .. } = &*self.context;
        if draining.is_cancelled() {
            return Ok(Attempt::TryAgain);
        }
        let catalog = self.catalogs.get(&id.workspace).await?;
        let Ok(handler) = catalog.handler(id.kind, &id.name) else { return Ok(Attempt::Done) };
        let Some((mut call, Some(event))) = store.call(id, call).await? else { return Ok(Attempt::Done) };
        let invocation = Invocation { catalog: &catalog, handler, event: &event, is_trial: false };
        if invocation.changes_home() && !has_exclusive_turn {
            return Ok(Attempt::TryAgain);
        }

        let updates = Updates::default();
        let prepared = match draining.run_until_cancelled(self.calls.prepare(invocation, &updates)).await {
            None => return Ok(Attempt::TryAgain),
            Some(Err(problem)) if may_pass(&problem) => return Err(problem),
            Some(prepared) => prepared,
        };
        call.status = CallStatus::Running;
        if stopping.is_cancelled() || !store.advance_call(&call, CallStatus::Queued).await? {
            return Ok(Attempt::Done);
        }
        self.calls.perform(invocation, prepared, &mut call).await;

        let allowance = catalog.allowance(store);
        // This fails only if the store cannot be read, which the loop below waits out.
        let _ = fit_call(&allowance, &mut call, &mut None).await;
        while store.advance_call(&call, CallStatus::Running).await.is_err() && !stopping.is_cancelled() {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Ok(Attempt::Done)
    }
}

/// Whether the trouble is the service's and may pass, so that the call should wait instead of failing.
fn may_pass(problem: &Problem) -> bool {
    matches!(problem.code, Code::EngineUnavailable | Code::QueueFull | Code::StoreFailed)
}
