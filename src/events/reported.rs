//! Events that an agent's runtime reports, through `POST /v1/events/{event}`. Unlike hotbed's own events, they can be
//! refused, since their sender can try again.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::dispatch::{Dispatcher, EventSource};
use super::event_delivery::EventDelivery;
use crate::auth::Actor;
use crate::context::{Context, Keyed};
use crate::definitions::{Catalog, Catalogs, View};
use crate::hooks::LoadedHandler;
use crate::model::{Channel, Code, Decision, Event, EventName, Goal, Kind, Name, Page, Paging, Problem, Role, Time};
use crate::updates::Updates;

/// The most that one sender's events may take in memory while they wait for blocking hooks.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// What a smaller event counts as, so that at most 256 wait.
const MIN_COUNTED_BYTES: usize = 256 << 10;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_GOAL_ID_BYTES: usize = 256;

pub struct ReportedEvents {
    context: Arc<Context>,
    catalogs: Arc<Catalogs>,
    dispatcher: Arc<Dispatcher>,
    delivery: Arc<EventDelivery>,
    /// By workspace and agent. A permit stands for one byte.
    waiting_room: Keyed<(Name, Option<Name>), Semaphore>,
}

/// Whoever waits for a reported event's decision.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    /// None for an admin or a webhook.
    pub agent: Option<&'a Name>,
    pub updates: &'a Updates,
    /// Cancelled when the sender leaves.
    pub cancel: &'a CancellationToken,
}

impl ReportedEvents {
    pub(super) fn new(context: &Arc<Context>, catalogs: &Arc<Catalogs>, dispatcher: &Arc<Dispatcher>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalogs: catalogs.clone(),
            dispatcher: dispatcher.clone(),
            delivery: dispatcher.delivery.clone(),
            waiting_room: Keyed::default(),
        })
    }

    /// Once this has returned, the event's actions will be called even if the service restarts.
    pub async fn fire(
        &self,
        actor: &Actor,
        name: EventName,
        fields: Map<String, Value>,
        updates: &Updates,
        cancel: &CancellationToken,
    ) -> Result<Decision, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        View::new(&catalog, actor)?;
        match name {
            EventName::PreProcessor => {
                let message = "PreProcessor is raised for each inbound event";
                return Err(Problem::invalid(message, "Fire one such as `email`."));
            }
            // An agent could otherwise pass itself off as the clock, or as a sender with the webhook's key.
            EventName::ScheduledRun | EventName::Webhook => actor.require(Role::Admin, &format!("firing `{name}`"))?,
            _ => {}
        }
        let event = Event::reported(name, fields, actor.agent.as_ref())?;
        let handlers = catalog.handlers(name);
        let needs_subject =
            name == EventName::GoalCheck || handlers.iter().any(|handler| handler.definition.matcher.is_some());
        if let Some(field) = name.subject_field().filter(|_| needs_subject && event.subject().is_none()) {
            let hint = format!("Give `{field}` as text: matchers are tried on it.");
            return Err(Problem::invalid(format!("the {name} event has no `{field}`"), hint));
        }
        let sender = Sender { agent: actor.agent.as_ref(), updates, cancel };
        match name {
            EventName::GoalCheck => self.check_goal(&catalog, event, sender).await,
            _ if name.kind() == Kind::Hook => self.dispatch_to_hooks(&catalog, event, sender).await,
            _ => self.dispatch_to_actions(&catalog, handlers, event, sender).await,
        }
    }

    async fn dispatch_to_hooks(
        &self,
        catalog: &Catalog,
        mut event: Event,
        sender: Sender<'_>,
    ) -> Result<Decision, Problem> {
        let hooks = catalog.handlers(event.name);
        let _room = match hooks.iter().any(|hook| hook.definition.is_blocking()) {
            true => Some(self.take_waiting_room(&catalog.workspace, sender, &event)?),
            false => None,
        };
        let reservation = self.delivery.reserve(catalog, hooks, &event).await?;
        let source = EventSource::Reported(sender.cancel);
        let decision = self
            .dispatcher
            .call_blocking_hooks(catalog, std::slice::from_mut(&mut event), source, sender.updates)
            .await;
        let mut decision = decision.ok_or_else(Problem::cut_off_while_waiting)?;
        decision.queued = self.delivery.enqueue(hooks, &event, Some(reservation)).await?;
        Ok(decision)
    }

    fn take_waiting_room(
        &self,
        workspace: &Name,
        sender: Sender,
        event: &Event,
    ) -> Result<OwnedSemaphorePermit, Problem> {
        let key = (workspace.clone(), sender.agent.cloned());
        let room = self.waiting_room.get_or_insert_with(&key, || Semaphore::new(MAX_WAITING_BYTES));
        room.try_acquire_many_owned(event.line().len().max(MIN_COUNTED_BYTES) as u32).map_err(|_| {
            let message = "too many of this sender's events are waiting for hooks";
            Problem::new(Code::QueueFull, message, "Send it again later.").retry_after(RETRY_AFTER)
        })
    }

    /// An inbound event, such as an email, first goes to the PreProcessor hooks, which may change or drop it.
    pub(super) async fn dispatch_to_actions(
        &self,
        catalog: &Catalog,
        actions: &[Arc<LoadedHandler>],
        mut event: Event,
        sender: Sender<'_>,
    ) -> Result<Decision, Problem> {
        let reservation = self.delivery.reserve(catalog, actions, &event).await?;
        let mut decision = Decision::unopposed();
        if event.name.channel() == Channel::Inbound {
            let mut offered = event.renamed(EventName::PreProcessor);
            offered.fields["inbound"] = json!(event.name);
            decision = self.dispatch_to_hooks(catalog, offered, sender).await?;
            if let Some(payload) = &decision.payload {
                event.fields["payload"] = payload.clone();
            }
        }
        if decision.goes_on {
            decision.queued += self.delivery.enqueue(actions, &event, Some(reservation)).await?;
        }
        Ok(decision)
    }

    /// Stores the hooks' verdict on a goal, and raises `goal_complete` when the goal is first met.
    async fn check_goal(&self, catalog: &Catalog, event: Event, sender: Sender<'_>) -> Result<Decision, Problem> {
        let [goal, session_id, agent_id] = ["goal", "session_id", "agent_id"].map(|field| event.text(field));
        let is_unfit = |id: &String| id.len() > MAX_GOAL_ID_BYTES || id.contains('\0');
        if [&goal, &session_id, &agent_id].into_iter().flatten().any(is_unfit) {
            let message = format!("a goal's name and ids have at most {MAX_GOAL_ID_BYTES} bytes");
            return Err(Problem::new(Code::LimitExceeded, message, "Shorten them."));
        }
        let mut completion = event.renamed(EventName::GoalComplete);
        let completion_actions = catalog.handlers(EventName::GoalComplete);
        let reservation = self.delivery.reserve(catalog, completion_actions, &completion).await?;
        let mut decision = self.dispatch_to_hooks(catalog, event, sender).await?;
        let Some(met) = decision.met.filter(|_| !decision.is_from_error) else { return Ok(decision) };

        let goal = Goal {
            id: Name::generate(),
            goal: goal.unwrap_or_default(),
            session_id,
            agent_id,
            met,
            reason: decision.reason.clone(),
            checked_at: Time::now(),
        };
        let earlier = self.context.store.keep_goal(&catalog.workspace, &goal).await?;
        if met && earlier.is_none_or(|earlier| !earlier.met) {
            completion.fields["source"] = "hotbed".into();
            if let Some(reason) = goal.reason {
                completion.fields["message"] = reason.into();
            }
            decision.queued += self.delivery.enqueue(completion_actions, &completion, Some(reservation)).await?;
        }
        Ok(decision)
    }

    pub async fn goals(&self, actor: &Actor, session: Option<&str>, paging: &Paging) -> Result<Page<Goal>, Problem> {
        let size = paging.size()?;
        let filter = (actor.agent.as_deref(), session);
        let goals = self.context.store.goals(&actor.workspace, filter, paging.cursor.as_deref(), size + 1).await?;
        Ok(Page::first_of(goals, size, |goal| goal.id.to_string()))
    }
}
