//! Starts scheduled actions. If several of a schedule's times pass while no service runs, only the last is made up for.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::json;

use super::call_size::BARE_CALL_BYTES;
use super::event_delivery::EventDelivery;
use crate::context::{Context, Keyed};
use crate::definitions::Catalogs;
use crate::hooks::Schedule;
use crate::model::{Call, CallStatus, Event, EventContext, EventName, HandlerId, Name, Problem};

pub struct Schedules {
    context: Arc<Context>,
    catalogs: Arc<Catalogs>,
    delivery: Arc<EventDelivery>,
    entries: Mutex<HashMap<HandlerId, Entry>>,
    /// The workspaces whose definitions have changed since their schedules were last loaded.
    stale: Mutex<BTreeSet<Name>>,
    /// Held while a workspace's schedules are loaded, so that an older catalog never overwrites a newer one.
    loading: Keyed<Name, tokio::sync::Mutex<()>>,
}

struct Entry {
    schedule: Schedule,
    agent: Option<Name>,
    next: Option<Timestamp>,
}

struct Due {
    action: HandlerId,
    time: Timestamp,
    event: Event,
}

impl Schedules {
    pub(super) fn new(context: &Arc<Context>, catalogs: &Arc<Catalogs>, delivery: &Arc<EventDelivery>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            catalogs: catalogs.clone(),
            delivery: delivery.clone(),
            entries: Mutex::default(),
            stale: Mutex::default(),
            loading: Keyed::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.lock().unwrap().is_empty() && self.stale.lock().unwrap().is_empty()
    }

    /// The workspace's schedules are loaded again before any action is next started.
    pub fn mark_stale(&self, workspace: &Name) {
        self.stale.lock().unwrap().insert(workspace.clone());
    }

    /// If this fails, `start_due` tries it again.
    pub async fn reload(&self, workspace: &Name) -> Result<(), Problem> {
        let _loading = self.loading.get_or_insert_with(workspace, Default::default).lock_owned().await;
        self.stale.lock().unwrap().remove(workspace);
        let loaded = self.load(workspace).await.inspect_err(|_| self.mark_stale(workspace))?;
        let mut entries = self.entries.lock().unwrap();
        entries.retain(|id, _| id.workspace != *workspace);
        entries.extend(loaded);
        Ok(())
    }

    async fn load(&self, workspace: &Name) -> Result<Vec<(HandlerId, Entry)>, Problem> {
        let now = self.context.clock.now().0;
        let mut entries = Vec::new();
        for action in self.catalogs.get(workspace).await?.handlers(EventName::ScheduledRun) {
            let schedule = Schedule::of(&action.definition)?;
            let text = format!("{} {}", schedule.pattern, schedule.timezone);
            let served_until = self.context.store.note_schedule(&action.id, &text, now.as_second()).await?;
            let next = schedule.next_after(Timestamp::from_second(served_until).unwrap_or(now));
            entries.push((action.id.clone(), Entry { schedule, agent: action.definition.agent.clone(), next }));
        }
        Ok(entries)
    }

    /// Returns the first failure, but only after trying every workspace and action.
    pub async fn start_due(&self) -> Result<(), Problem> {
        let mut result = Ok(());
        let stale = self.stale.lock().unwrap().clone();
        for workspace in stale {
            result = result.and(self.reload(&workspace).await);
        }
        let now = self.context.clock.now().0;
        for due in self.due_at(now) {
            let started = self.start(&due).await;
            // Only after the store has the call, so that a short outage of the store skips no time.
            if started.is_ok()
                && let Some(entry) = self.entries.lock().unwrap().get_mut(&due.action)
            {
                entry.next = entry.schedule.next_after(now);
            }
            result = result.and(started);
        }
        result
    }

    fn due_at(&self, now: Timestamp) -> Vec<Due> {
        let entries = self.entries.lock().unwrap();
        let due = entries.iter().filter_map(|(action, Entry { schedule, agent, next })| {
            let first_missed = next.filter(|&next| next <= now)?;
            let time = schedule.latest_until(now).unwrap_or(first_missed);
            let fields = json!({"schedule": schedule.pattern, "timezone": schedule.timezone, "scheduled_at": time});
            let about = EventContext { agent: agent.clone(), ..EventContext::default() };
            Some(Due { action: action.clone(), time, event: Event::own(EventName::ScheduledRun, &about, fields) })
        });
        due.collect()
    }

    async fn start(&self, Due { action, time, event }: &Due) -> Result<(), Problem> {
        let Context { store, metrics, .. } = &*self.context;
        let allowance = self.catalogs.get(&action.workspace).await?.allowance(store);
        if let Some(shortage) = allowance.take_for_record(2 * BARE_CALL_BYTES).await? {
            metrics.count_skipped_event(&action.workspace);
            let workspace = &*action.workspace;
            tracing::warn!(workspace, "a time of {action} is skipped, since its call does not fit {shortage}");
            return Ok(());
        }
        let mut call = Call::queued(event);
        if self.delivery.waiting(action) > 0 {
            call.end(CallStatus::Skipped, "An earlier call was still waiting.");
        }
        // Of all replicas, only one finds the time new.
        let is_new = store.insert_scheduled_call((action, &call, Some(&event.line())), time.as_second()).await?;
        if is_new && call.status == CallStatus::Queued {
            self.delivery.deliver_stored(action.clone(), call.id);
        }
        Ok(())
    }
}
