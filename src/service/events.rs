//! The one dispatcher: an event's hooks in turn, then all that is only told of it.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::calls::Occasion;
use super::catalog::Catalog;
use super::{Actor, Service};
use crate::hooks::{self, Listener};
use crate::model::{
    Call, CallStatus, Channel, Code, Decision, Event, EventName, Goal, Kind, Name, Page, Paging, Problem, Role, Time,
};
use crate::updates::Updates;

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
            _ if name.kind() == Kind::Hook => Ok(self.dispatch(&catalog, event, updates).await),
            _ => self.accept(&catalog, listeners, event, updates).await,
        }
    }

    /// For an event that no trouble with the backlog may hold up or change.
    pub(super) async fn dispatch(self: &Arc<Self>, catalog: &Catalog, mut event: Event, updates: &Updates) -> Decision {
        let (listeners, mut decision) = (catalog.listeners(event.name), Decision::unopposed());
        for hook in listeners.iter().filter(|listener| listener.handler.is_consulted()).collect::<Vec<_>>() {
            if decision.goes_on && hook.is_for(&event) {
                let (call, answer) = self.consult(catalog, hook, &event, Occasion::Real, updates).await;
                hooks::take_answer(&mut decision, &mut event, hook, &call, answer);
                self.record(hook, &call, &event).await;
            }
        }
        match self.enqueue(listeners, &event).await {
            Ok(count) => decision.queued = count,
            Err(problem) => tracing::warn!(%problem, event = %event.name, "an event did not reach its actions"),
        }
        decision
    }

    /// For an action's event from outside, whose sender can try again.
    pub(super) async fn accept(
        self: &Arc<Self>,
        catalog: &Catalog,
        actions: &[Arc<Listener>],
        mut event: Event,
        updates: &Updates,
    ) -> Result<Decision, Problem> {
        self.check_backlogs(actions, &event)?;
        let mut decision = Decision::unopposed();
        if event.name.channel() == Channel::Inbound {
            let mut offered = event.renamed(EventName::PreProcessor);
            offered.fields["inbound"] = json!(event.name);
            decision = self.dispatch(catalog, offered, updates).await;
            decision.payload.iter().for_each(|payload| event.fields["payload"] = payload.clone());
        }
        if decision.goes_on {
            decision.queued += self.enqueue(actions, &event).await?;
        }
        Ok(decision)
    }

    /// A denial's event stays with its record, so that an admin can see what was stopped.
    async fn record(&self, hook: &Listener, call: &Call, event: &Event) {
        let line = (call.status != CallStatus::Succeeded).then(|| event.line());
        if let Err(error) = self.store.insert_calls(&[(&hook.id, call, line.as_deref())]).await {
            tracing::warn!(problem = %Problem::from(error), hook = &*hook.id.name, "a hook's call was not recorded");
        }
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
        let mut decision = self.dispatch(catalog, event, updates).await;
        let Some(met) = decision.met.filter(|_| !decision.is_from_error) else { return Ok(decision) };
        let (id, goal, reason) = (Name::generate(), goal.unwrap_or_default(), decision.reason.clone());
        let goal = Goal { id, goal, session_id, agent_id, met, reason, checked_at: Time::now() };
        let earlier = self.store.keep_goal(&catalog.workspace, &goal).await?;
        if met && earlier.is_none_or(|earlier| !earlier.met) {
            completion.fields["source"] = "hotbed".into();
            goal.reason.into_iter().for_each(|reason| completion.fields["message"] = reason.into());
            decision.queued += self.dispatch(catalog, completion, updates).await.queued;
        }
        Ok(decision)
    }

    pub async fn goals(&self, actor: &Actor, session: Option<&str>, paging: &Paging) -> Result<Page<Goal>, Problem> {
        let (size, filter) = (paging.size()?, (actor.agent.as_deref(), session));
        let goals = self.store.goals(&actor.workspace, filter, paging.cursor.as_deref(), size + 1).await?;
        Ok(Page::first_of(goals, size, |goal| goal.id.to_string()))
    }
}
