//! Dispatches one event: first its blocking hooks, one after another, and then its actions and async hooks.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::call_size::{BARE_CALL_BYTES, fit_call};
use super::calls::{HandlerCalls, Invocation};
use super::event_delivery::EventDelivery;
use super::turns::Turns;
use crate::context::Context;
use crate::definitions::Catalog;
use crate::hooks::{self, Answer, LoadedHandler};
use crate::model::{Call, CallStatus, Decision, Event, EventContext, EventName, Problem};
use crate::updates::Updates;

pub struct Dispatcher {
    pub(super) context: Arc<Context>,
    pub(super) turns: Arc<Turns>,
    pub(super) calls: Arc<HandlerCalls>,
    pub(super) delivery: Arc<EventDelivery>,
}

/// Where an event comes from.
#[derive(Clone, Copy)]
pub(super) enum EventSource<'a> {
    /// hotbed raised it around a run, and it must reach its hooks.
    Own,
    /// A caller sent it. If this token is cancelled, the caller has left, and no further hook is called.
    Reported(&'a CancellationToken),
}

/// A blocking hook's call, before it is recorded.
struct FinishedCall<'a> {
    hook: &'a LoadedHandler,
    call: Call,
    /// The event, if the call did not succeed, so that an admin can see what was stopped.
    event: Option<Event>,
}

impl FinishedCall<'_> {
    fn withhold_result(&mut self) {
        self.call.withhold_output();
        if let Some(event) = &mut self.event {
            event.fields["result"] = Value::Null;
        }
    }
}

impl Dispatcher {
    /// Dispatches one of hotbed's own events. If nothing listens for it, `fields` is not even called.
    pub async fn raise(
        &self,
        catalog: &Catalog,
        name: EventName,
        about: &EventContext,
        fields: impl FnOnce() -> Value,
        updates: &Updates,
    ) -> Decision {
        if catalog.handlers(name).is_empty() {
            return Decision::unopposed();
        }
        let mut event = Event::own(name, about, fields());
        let decision = self.decide(catalog, &mut event, updates).await;
        self.notify(catalog, &event).await;
        decision
    }

    /// Like `raise`, for an event that cannot stop anything. It waits for blocking hooks, but ignores their decision.
    pub async fn announce(
        &self,
        catalog: &Catalog,
        name: EventName,
        about: &EventContext,
        fields: impl FnOnce() -> Value,
    ) {
        self.raise(catalog, name, about, fields, &Updates::default()).await;
    }

    /// The first half of `raise`: calls the blocking hooks. Their rewrites go into the event.
    pub async fn decide(&self, catalog: &Catalog, event: &mut Event, updates: &Updates) -> Decision {
        self.decide_together(catalog, std::slice::from_mut(event), updates).await
    }

    /// For events that offer the same result. Whatever a hook of one withholds is withheld from all.
    pub async fn decide_together(&self, catalog: &Catalog, events: &mut [Event], updates: &Updates) -> Decision {
        let decision = Box::pin(self.call_blocking_hooks(catalog, events, EventSource::Own, updates)).await;
        decision.expect("only a reported event is abandoned")
    }

    /// The second half of `raise`: queues the event for its actions and async hooks. A failure is only logged.
    pub async fn notify(&self, catalog: &Catalog, event: &Event) {
        if let Err(problem) = self.delivery.enqueue(catalog.handlers(event.name), event, None).await {
            self.context.metrics.count_skipped_event(&catalog.workspace);
            tracing::warn!(%problem, event = %event.name, "an event did not reach its actions");
        }
    }

    /// None if the caller who reported the event has left.
    pub(super) async fn call_blocking_hooks(
        &self,
        catalog: &Catalog,
        events: &mut [Event],
        source: EventSource<'_>,
        updates: &Updates,
    ) -> Option<Decision> {
        let offers_result = events.iter().any(|event| event.name.offers_result());
        let mut decision = Decision::unopposed();
        let mut finished: Vec<FinishedCall> = Vec::new();
        let mut is_abandoned = false;
        for event in events.iter_mut() {
            if let Some(result) = &decision.updated_tool_output {
                event.fields["result"] = result.clone();
            }
            for hook in catalog.handlers(event.name) {
                if is_abandoned || !decision.goes_on || !hook.definition.is_blocking() || !hook.is_for(event) {
                    continue;
                }
                let invocation = Invocation { catalog, handler: hook, event, is_trial: false };
                let Some((call, answer)) = self.call_in_turn(invocation, source, updates).await else {
                    is_abandoned = true;
                    break;
                };
                let rewrites_result = answer.as_ref().is_some_and(|answer| answer.updated_tool_output.is_some());
                hooks::take_answer(&mut decision, event, hook, &call, answer);
                let stopped_event = (call.status != CallStatus::Succeeded).then(|| event.clone());
                finished.push(FinishedCall { hook, call, event: stopped_event });
                if offers_result && (rewrites_result || !decision.goes_on) {
                    finished.iter_mut().for_each(FinishedCall::withhold_result);
                }
            }
        }
        if offers_result && (is_abandoned || !decision.goes_on) {
            events.iter_mut().for_each(|event| event.fields["result"] = Value::Null);
            finished.iter_mut().for_each(FinishedCall::withhold_result);
        }
        // The calls are recorded only now, since a later hook may withhold what an earlier one saw.
        if let Err(problem) = self.record(catalog, finished).await {
            tracing::warn!(%problem, event = %events[0].name, "the calls of an event's hooks were not recorded");
        }
        (!is_abandoned).then_some(decision)
    }

    /// Waits for the handler's turn, calls it, and waits for its end. None if the caller who reported the event left
    /// before the call began.
    pub(super) async fn call_in_turn(
        &self,
        invocation: Invocation<'_>,
        source: EventSource<'_>,
        updates: &Updates,
    ) -> Option<(Call, Option<Answer>)> {
        let mut call = Call::queued(invocation.event);
        let mut _turn = None;
        let prepare = async {
            let id = &invocation.handler.id;
            _turn = Some(match source {
                EventSource::Own => self.turns.take(id, invocation.changes_home()).await?,
                EventSource::Reported(_) => self.turns.take_for_reported_event(id, invocation.changes_home()).await?,
            });
            self.calls.prepare(invocation, updates).await
        };
        let prepared = match source {
            EventSource::Own => prepare.await,
            EventSource::Reported(caller_left) => caller_left.run_until_cancelled(prepare).await?,
        };
        let answer = self.calls.perform(invocation, prepared, &mut call).await;
        Some((call, answer))
    }

    /// A full quota never keeps a hook from deciding. Its call is then recorded without its output and its event, or
    /// not at all.
    async fn record(&self, catalog: &Catalog, finished: Vec<FinishedCall<'_>>) -> Result<(), Problem> {
        if finished.is_empty() {
            return Ok(());
        }
        let allowance = catalog.allowance(&self.context.store);
        let mut fitting = Vec::new();
        for FinishedCall { hook, mut call, event } in finished {
            let shortage = allowance.take_for_record(BARE_CALL_BYTES).await?;
            if shortage.is_none() {
                let mut event_json = event.map(|event| hook.json_line_of(&event));
                fit_call(&allowance, &mut call, &mut event_json).await?;
                fitting.push((&hook.id, call, event_json));
            }
        }
        let rows: Vec<_> = fitting.iter().map(|(id, call, event_json)| (*id, call, event_json.as_deref())).collect();
        Ok(self.context.store.insert_calls(&rows).await?)
    }
}
