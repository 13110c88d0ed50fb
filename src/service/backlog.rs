//! Accepted events on their way to actions and async hooks. The store holds them; only their ids wait here.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Service;
use super::calls::{self, Occasion};
use super::catalog::Catalog;
use super::record_size::{BARE_CALL_BYTES, fit_call};
use crate::hooks::{self, Listener};
use crate::model::{Call, CallStatus, Code, Event, HandlerId, Kind, Name, Problem, Shortage};
use crate::store::{Allowance, Lease};
use crate::updates::Updates;

/// An event that this many actions in a row have led to is passed to no more.
const MAX_DEPTH: u8 = 3;
const MAX_WAITING: usize = 10_000;
const MAX_OVERLAPPING: u32 = 32;
const RETRY_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Backlog(Mutex<HashMap<HandlerId, Arc<Line>>>);

/// The calls of one hook or action.
struct Line {
    turns: Arc<Semaphore>,
    waiting: Mutex<BTreeSet<Name>>,
    last_warning: Mutex<Option<Instant>>,
}

/// Room for an event from outside, which is kept until the event is stored.
pub struct Admission {
    _room: Allowance,
}

pub struct Turn {
    _everywhere: Option<Lease>,
    _here: OwnedSemaphorePermit,
}

impl Backlog {
    fn line(&self, id: &HandlerId) -> Arc<Line> {
        let new = || {
            Arc::new(Line {
                turns: Semaphore::new(MAX_OVERLAPPING as usize).into(),
                waiting: Mutex::default(),
                last_warning: Mutex::default(),
            })
        };
        self.0.lock().unwrap().entry(id.clone()).or_insert_with(new).clone()
    }

    pub fn waiting(&self, id: &HandlerId) -> usize {
        self.line(id).waiting.lock().unwrap().len()
    }
}

fn told<'a>(listeners: &'a [Arc<Listener>], event: &Event) -> Vec<&'a Listener> {
    let all = listeners.iter().map(|listener| &**listener);
    all.filter(|listener| !listener.handler.is_consulted() && listener.is_for(event)).collect()
}

impl Service {
    /// Calls that change the home go one at a time, on all replicas together, so that none loses another's update.
    pub(super) async fn await_turn(&self, id: &HandlerId, is_alone: bool) -> Result<Turn, Problem> {
        let places = if is_alone { MAX_OVERLAPPING } else { 1 };
        let _here = self.backlog.line(id).turns.clone().acquire_many_owned(places).await.expect("it is never closed");
        let home = format!("home/{}/{}/{}", id.workspace, id.kind, id.name);
        Ok(Turn { _everywhere: if is_alone { Some(self.store.lock(&home).await?) } else { None }, _here })
    }

    /// Refuses an event from outside that could not be stored for all that are told of it.
    pub(super) async fn admit(
        &self,
        catalog: &Catalog,
        listeners: &[Arc<Listener>],
        event: &Event,
    ) -> Result<Admission, Problem> {
        let send_later =
            |message| Problem::new(Code::QueueFull, message, "Send it again later.").retry_after(RETRY_AFTER);
        let allowance = self.allowance(catalog);
        for listener in told(listeners, event) {
            if self.backlog.waiting(&listener.id) >= MAX_WAITING {
                return Err(send_later(format!("{MAX_WAITING} events are waiting for {}", listener.id)));
            }
            match allowance.take_for_record(listener.line_of(event).len() as u64 + BARE_CALL_BYTES).await? {
                Some(Shortage::Disk) => return Err(send_later("the service's disk has no room for events".to_owned())),
                Some(shortage) => return Err(shortage.refuse("the event")),
                None => {}
            }
        }
        Ok(Admission { _room: allowance })
    }

    /// Returns how many calls it has stored for delivery. One of hotbed's own events comes without an admission.
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        listeners: &[Arc<Listener>],
        event: &Event,
        admission: Option<Admission>,
    ) -> Result<usize, Problem> {
        let mut calls = Vec::new();
        for listener in told(listeners, event) {
            let mut call = Call::queued(event);
            if event.depth() >= MAX_DEPTH && listener.id.kind == Kind::Action {
                call.end(CallStatus::Skipped, format!("A chain of actions stops at a depth of {MAX_DEPTH}."));
            } else if listener.would_lend_rights(event) {
                let reason = "An agent reported the event, and the action has another agent's rights. \
                              To allow that, list the reporting agent under the action's `agents`.";
                call.end(CallStatus::Skipped, reason);
            } else if admission.is_none() && self.overflows(&listener.id) {
                call.end(CallStatus::Skipped, format!("{MAX_WAITING} events were waiting already."));
            }
            calls.push((&listener.id, call, listener.line_of(event)));
        }
        let rows: Vec<_> = calls.iter().map(|(id, call, line)| (*id, call, Some(&**line))).collect();
        self.store.insert_calls(&rows).await?;
        let queued = calls.into_iter().filter(|(_, call, _)| call.status == CallStatus::Queued);
        Ok(queued.map(|(id, call, _)| self.deliver_in_turn(id.clone(), call.id)).count())
    }

    /// Whether one of hotbed's own events must be skipped, which is then counted and, now and then, logged.
    fn overflows(&self, id: &HandlerId) -> bool {
        if self.backlog.waiting(id) < MAX_WAITING {
            return false;
        }
        self.metrics.count_skipped_event(&id.workspace);
        let line = self.backlog.line(id);
        let mut last_warning = line.last_warning.lock().unwrap();
        if last_warning.is_none_or(|last| last.elapsed() > WARN_EVERY) {
            *last_warning = Some(Instant::now());
            tracing::warn!(workspace = &*id.workspace, "events are skipped, since {MAX_WAITING} are waiting for {id}");
        }
        true
    }

    pub(super) fn deliver_in_turn(self: &Arc<Self>, handler: HandlerId, call: Name) {
        let (service, line) = (self.clone(), self.backlog.line(&handler));
        line.waiting.lock().unwrap().insert(call);
        self.spawn(
            async move { while !service.draining.is_cancelled() && !service.try_delivery(&handler, &line).await {} },
        );
    }

    /// Takes whichever call has waited longest. False if that must be tried again.
    async fn try_delivery(self: &Arc<Self>, id: &HandlerId, line: &Line) -> bool {
        let keeps_home = async || {
            let catalog = self.catalog(&id.workspace).await.ok()?;
            Some(catalog.listener(id.kind, &id.name).ok()?.handler.keeps_home())
        };
        let is_alone = keeps_home().await != Some(false);
        let turn = self.await_turn(id, is_alone).await;
        let call = line.waiting.lock().unwrap().pop_first().expect("each delivery has put one there");
        let outcome = match &turn {
            Ok(_) => Box::pin(self.deliver(id, &call, is_alone)).await,
            Err(problem) => Err(problem.clone()),
        };
        if !matches!(outcome, Ok(true)) {
            line.waiting.lock().unwrap().insert(call);
        }
        if let Err(problem) = &outcome {
            tracing::warn!(%problem, "an event is still waiting for {id}");
            self.stopping.run_until_cancelled(tokio::time::sleep(RETRY_AFTER)).await;
        }
        outcome.unwrap_or(false)
    }

    /// The call stays queued until its code is about to start, and from then on is never started again.
    async fn deliver(self: &Arc<Self>, id: &HandlerId, call: &Name, is_alone: bool) -> Result<bool, Problem> {
        if self.draining.is_cancelled() {
            return Ok(false);
        }
        let catalog = self.catalog(&id.workspace).await?;
        let (Ok(listener), Some((mut call, Some(event)))) =
            (catalog.listener(id.kind, &id.name), self.store.call(id, call).await?)
        else {
            return Ok(true);
        };
        if listener.handler.keeps_home() && !is_alone {
            return Ok(false);
        }
        let updates = Updates::default();
        let ready = self.make_ready_to_call(&catalog, listener, &event, Occasion::Real, &updates);
        let ready = match self.draining.run_until_cancelled(ready).await {
            None => return Ok(false),
            Some(Err(
                problem @ Problem { code: Code::EngineUnavailable | Code::QueueFull | Code::StoreFailed, .. },
            )) => {
                return Err(problem);
            }
            Some(ready) => ready,
        };
        call.status = CallStatus::Running;
        if self.stopping.is_cancelled() || !self.store.advance_call(&call, CallStatus::Queued).await? {
            return Ok(true);
        }
        match ready {
            Ok(ready) => self.perform(ready, listener, &event, &mut call, self.stopping.child_token()).await,
            Err(problem) => calls::fail(&mut call, problem),
        }
        hooks::judge(listener, &mut call);
        let allowance = self.allowance(&catalog);
        // If the store cannot be read, the loop below waits for it.
        let _ = fit_call(&allowance, &mut call, &mut None).await;
        while self.store.advance_call(&call, CallStatus::Running).await.is_err() && !self.stopping.is_cancelled() {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Ok(true)
    }
}
