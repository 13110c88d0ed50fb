//! The one dispatcher: an event's hooks in turn, then all that is only told of it.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::calls::Occasion;
use super::catalog::Catalog;
use super::record_size::{BARE_CALL_BYTES, fit_call};
use super::{Actor, Service};
use crate::hooks::{self, Listener};
use crate::model::{
    Call, CallStatus, Channel, Code, Decision, Event, EventName, Goal, Kind, Name, Page, Paging, Problem, Role, Time,
};
use crate::updates::Updates;

/// The call of a hook that an event has waited for.
struct MadeCall<'a> {
    hook: &'a Listener,
    call: Call,
    /// The event, unless the call succeeded, so that an admin can see what was stopped.
    seen: Option<Event>,
}

impl MadeCall<'_> {
    fn withhold_result(&mut self) {
        self.call.withhold_output();
        if let Some(event) = &mut self.seen {
            event.fields["result"] = Value::Null;
        }
    }
}

impl Service {
    /// An event that a runtime reports. Once this returns, its actions will be called even if the service restarts.
    pub async fn fire(
        self: &Arc<Self>,
        actor: &Actor,
        name: EventName,
        fields: Map<String, Value>,
        updates: &Updates,
    ) -> Result<Decision, Problem> {
        let catalog = self.catalog(&actor.workspace).await?;
        catalog.view(actor)?;
        match name {
            EventName::PreProcessor => {
                return Err(Problem::invalid(
                    "PreProcessor is raised for each inbound event",
                    "Fire one such as `email`.",
                ));
            }
            // An agent could otherwise pass itself off as the clock, or as a sender with the key.
            EventName::ScheduledRun | EventName::Webhook => actor.require(Role::Admin, &format!("firing `{name}`"))?,
            _ => {}
        }
        let event = Event::reported(name, fields, actor.agent.as_ref())?;
        let listeners = catalog.listeners(name);
        let needs_subject =
            name == EventName::GoalCheck || listeners.iter().any(|listener| listener.handler.matcher.is_some());
        if let Some(field) = name.subject_field().filter(|_| needs_subject && event.subject().is_none()) {
            let hint = format!("Give `{field}` as text: matchers are tried on it.");
            return Err(Problem::invalid(format!("the {name} event has no `{field}`"), hint));
        }
        match name {
            EventName::GoalCheck => self.check_goal(&catalog, event, updates).await,
            _ if name.kind() == Kind::Hook => self.dispatch_reported(&catalog, event, updates).await,
            _ => self.accept(&catalog, listeners, event, updates).await,
        }
    }

    /// Calls the hooks that the event waits for, in order. Their rewrites go into the event.
    pub(super) async fn decide(self: &Arc<Self>, catalog: &Catalog, event: &mut Event, updates: &Updates) -> Decision {
        let mut decision = Decision::unopposed();
        let mut made: Vec<MadeCall> = Vec::new();
        for hook in catalog.listeners(event.name) {
            if !decision.goes_on || !hook.handler.is_consulted() || !hook.is_for(event) {
                continue;
            }
            let (call, answer) = self.consult(catalog, hook, event, Occasion::Real, updates).await;
            let rewrites_result = answer.as_ref().is_some_and(|answer| answer.updated_tool_output.is_some());
            hooks::take_answer(&mut decision, event, hook, &call, answer);
            let seen = (call.status != CallStatus::Succeeded).then(|| event.clone());
            made.push(MadeCall { hook, call, seen });
            if event.name.offers_result() && (rewrites_result || !decision.goes_on) {
                made.iter_mut().for_each(MadeCall::withhold_result);
            }
        }
        if event.name.offers_result() && !decision.goes_on {
            event.fields["result"] = Value::Null;
        }
        // Only now, since a later hook may withhold what an earlier one saw.
        if let Err(problem) = self.record_calls(catalog, made).await {
            tracing::warn!(%problem, event = %event.name, "the calls of an event's hooks were not recorded");
        }
        decision
    }

    /// Tells the actions and async hooks of one of hotbed's own events, which no trouble with them may hold up.
    pub(super) async fn notify(self: &Arc<Self>, catalog: &Catalog, event: &Event) {
        if let Err(problem) = self.enqueue(catalog.listeners(event.name), event, None).await {
            self.metrics.count_skipped_event(&catalog.workspace);
            tracing::warn!(%problem, event = %event.name, "an event did not reach its actions");
        }
    }

    /// For a hooks' event from outside, whose sender can try again.
    async fn dispatch_reported(
        self: &Arc<Self>,
        catalog: &Catalog,
        mut event: Event,
        updates: &Updates,
    ) -> Result<Decision, Problem> {
        let listeners = catalog.listeners(event.name);
        let admission = self.admit(catalog, listeners, &event).await?;
        let mut decision = self.decide(catalog, &mut event, updates).await;
        decision.queued = self.enqueue(listeners, &event, Some(admission)).await?;
        Ok(decision)
    }

    /// For an action's event from outside, whose sender can try again.
    pub(super) async fn accept(
        self: &Arc<Self>,
        catalog: &Catalog,
        actions: &[Arc<Listener>],
        mut event: Event,
        updates: &Updates,
    ) -> Result<Decision, Problem> {
        let admission = self.admit(catalog, actions, &event).await?;
        let mut decision = Decision::unopposed();
        if event.name.channel() == Channel::Inbound {
            let mut offered = event.renamed(EventName::PreProcessor);
            offered.fields["inbound"] = json!(event.name);
            decision = self.dispatch_reported(catalog, offered, updates).await?;
            decision.payload.iter().for_each(|payload| event.fields["payload"] = payload.clone());
        }
        if decision.goes_on {
            decision.queued += self.enqueue(actions, &event, Some(admission)).await?;
        }
        Ok(decision)
    }

    /// A full quota never keeps a guard from deciding. Its call is then recorded in short, or not at all.
    async fn record_calls(&self, catalog: &Catalog, made: Vec<MadeCall<'_>>) -> Result<(), Problem> {
        if made.is_empty() {
            return Ok(());
        }
        let allowance = self.allowance(catalog);
        let mut fitting = Vec::new();
        for MadeCall { hook, mut call, seen } in made {
            if allowance.take_for_record(BARE_CALL_BYTES).await?.is_none() {
                let mut line = seen.map(|event| hook.line_of(&event));
                fit_call(&allowance, &mut call, &mut line).await?;
                fitting.push((&hook.id, call, line));
            }
        }
        let rows: Vec<_> = fitting.iter().map(|(id, call, line)| (*id, call, line.as_deref())).collect();
        Ok(self.store.insert_calls(&rows).await?)
    }

    async fn check_goal(
        self: &Arc<Self>,
        catalog: &Catalog,
        event: Event,
        updates: &Updates,
    ) -> Result<Decision, Problem> {
        let [goal, session_id, agent_id] = ["goal", "session_id", "agent_id"].map(|field| event.text(field));
        if [&goal, &session_id, &agent_id].into_iter().flatten().any(|id| id.len() > 256 || id.contains('\0')) {
            return Err(Problem::new(
                Code::LimitExceeded,
                "a goal's name and ids have at most 256 bytes",
                "Shorten them.",
            ));
        }
        let mut completion = event.renamed(EventName::GoalComplete);
        let completion_actions = catalog.listeners(EventName::GoalComplete);
        let admission = self.admit(catalog, completion_actions, &completion).await?;
        let mut decision = self.dispatch_reported(catalog, event, updates).await?;
        let Some(met) = decision.met.filter(|_| !decision.is_from_error) else { return Ok(decision) };
        let (id, goal, reason) = (Name::generate(), goal.unwrap_or_default(), decision.reason.clone());
        let goal = Goal { id, goal, session_id, agent_id, met, reason, checked_at: Time::now() };
        let earlier = self.store.keep_goal(&catalog.workspace, &goal).await?;
        if met && earlier.is_none_or(|earlier| !earlier.met) {
            completion.fields["source"] = "hotbed".into();
            goal.reason.into_iter().for_each(|reason| completion.fields["message"] = reason.into());
            decision.queued += self.enqueue(completion_actions, &completion, Some(admission)).await?;
        }
        Ok(decision)
    }

    pub async fn goals(&self, actor: &Actor, session: Option<&str>, paging: &Paging) -> Result<Page<Goal>, Problem> {
        let (size, filter) = (paging.size()?, (actor.agent.as_deref(), session));
        let goals = self.store.goals(&actor.workspace, filter, paging.cursor.as_deref(), size + 1).await?;
        Ok(Page::first_of(goals, size, |goal| goal.id.to_string()))
    }
}
