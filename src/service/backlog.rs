//! Accepted events on their way to actions and async hooks. The store holds them; only their ids wait here.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Service;
use super::calls::{self, Occasion};
use crate::hooks::{self, Listener};
use crate::model::{Call, CallStatus, Code, Event, HandlerId, Name, Problem};
use crate::store::Lease;
use crate::updates::Updates;

/// An event that this many actions in a row have led to is passed to no more.
const MAX_DEPTH: u8 = 3;
const MAX_WAITING: usize = 10_000;
const MAX_OVERLAPPING: u32 = 32;
const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Backlog(Mutex<HashMap<HandlerId, Arc<Line>>>);

/// The calls of one hook or action.
struct Line {
    turns: Arc<Semaphore>,
    waiting: Mutex<BTreeSet<Name>>,
}

pub struct Turn {
    _everywhere: Option<Lease>,
    _here: OwnedSemaphorePermit,
}

impl Backlog {
    fn line(&self, id: &HandlerId) -> Arc<Line> {
        let new =
            || Arc::new(Line { turns: Semaphore::new(MAX_OVERLAPPING as usize).into(), waiting: Mutex::default() });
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

    pub(super) fn check_backlogs(&self, listeners: &[Arc<Listener>], event: &Event) -> Result<(), Problem> {
        let message =
            match told(listeners, event).iter().find(|listener| self.backlog.waiting(&listener.id) >= MAX_WAITING) {
                Some(listener) => format!("{MAX_WAITING} events are waiting for {}", listener.id),
                None if self.headroom.room_for_files() == 0 => "the service's disk has no room for events".to_owned(),
                None => return Ok(()),
            };
        Err(Problem::new(Code::QueueFull, message, "Send it again later.").retry_after(RETRY_AFTER))
    }

    /// Returns how many calls it has stored for delivery.
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        listeners: &[Arc<Listener>],
        event: &Event,
    ) -> Result<usize, Problem> {
        let new_call = |listener: &Listener| {
            let mut call = Call::queued(event);
            if event.depth() >= MAX_DEPTH && listener.id.kind == crate::model::Kind::Action {
                call.end(CallStatus::Skipped, format!("A chain of actions stops at a depth of {MAX_DEPTH}."));
            } else if self.backlog.waiting(&listener.id) >= MAX_WAITING {
                call.end(CallStatus::Skipped, format!("{MAX_WAITING} events were waiting already."));
            }
            call
        };
        let calls: Vec<_> =
            told(listeners, event).into_iter().map(|listener| (&listener.id, new_call(listener))).collect();
        if calls.is_empty() {
            return Ok(0);
        }
        let line = event.line();
        let rows: Vec<_> = calls.iter().map(|(id, call)| (*id, call, Some(&*line))).collect();
        self.store.insert_calls(&rows).await?;
        let queued = calls.into_iter().filter(|(_, call)| call.status == CallStatus::Queued);
        Ok(queued.map(|(id, call)| self.deliver_in_turn(id.clone(), call.id)).count())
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
        while self.store.advance_call(&call, CallStatus::Running).await.is_err() && !self.stopping.is_cancelled() {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        Ok(true)
    }
}
