//! hotbed's own cron. Of the times that pass while no service runs, the last is made up for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::json;

use super::Service;
use super::catalog::Catalog;
use super::record_size::BARE_CALL_BYTES;
use crate::hooks::Schedule;
use crate::model::{Call, CallStatus, Circumstances, Event, EventName, HandlerId, Name, Problem};

#[derive(Default)]
pub struct Schedules(Mutex<HashMap<HandlerId, Entry>>);

struct Entry {
    schedule: Schedule,
    agent: Option<Name>,
    next: Option<Timestamp>,
}

impl Schedules {
    pub fn is_empty(&self) -> bool {
        self.0.lock().unwrap().is_empty()
    }

    /// Only once the store has that time, so that its being away for a moment skips none.
    fn move_past(&self, id: &HandlerId, now: Timestamp) {
        if let Some(entry) = self.0.lock().unwrap().get_mut(id) {
            entry.next = entry.schedule.next_after(now);
        }
    }

    fn due(&self, now: Timestamp) -> Vec<(HandlerId, Timestamp, Event)> {
        let all = self.0.lock().unwrap();
        let due = all.iter().filter_map(|(id, Entry { schedule, agent, next })| {
            let first = next.filter(|&next| next <= now)?;
            let time = schedule.latest_until(now).unwrap_or(first);
            let fields = json!({"schedule": schedule.pattern, "timezone": schedule.timezone, "scheduled_at": time});
            let about = Circumstances { agent: agent.clone(), ..Circumstances::default() };
            Some((id.clone(), time, Event::own(EventName::ScheduledRun, &about, fields)))
        });
        due.collect()
    }
}

impl Service {
    pub(super) async fn load_schedules(&self, catalog: &Catalog) -> Result<(), Problem> {
        let mut entries = Vec::new();
        for action in catalog.listeners(EventName::ScheduledRun) {
            let (schedule, now) = (Schedule::of(&action.handler)?, Timestamp::now());
            let text = format!("{} {}", schedule.pattern, schedule.timezone);
            let served_until = self.store.note_schedule(&action.id, &text, now.as_second()).await?;
            let next = schedule.next_after(Timestamp::from_second(served_until).unwrap_or(now));
            entries.push((action.id.clone(), Entry { schedule, agent: action.handler.agent.clone(), next }));
        }
        let mut all = self.schedules.0.lock().unwrap();
        all.retain(|id, _| id.workspace != catalog.workspace);
        all.extend(entries);
        Ok(())
    }

    pub(super) async fn start_due_actions(self: &Arc<Self>) -> Result<(), Problem> {
        let now = Timestamp::now();
        for (id, time, event) in self.schedules.due(now) {
            let allowance = self.allowance(&*self.catalog(&id.workspace).await?);
            if let Some(shortage) = allowance.take_for_record(2 * BARE_CALL_BYTES).await? {
                self.schedules.move_past(&id, now);
                self.metrics.count_skipped_event(&id.workspace);
                tracing::warn!(
                    workspace = &*id.workspace,
                    "a time of {id} is skipped, since its call does not fit {shortage}"
                );
                continue;
            }
            let mut call = Call::queued(&event);
            if self.backlog.waiting(&id) > 0 {
                call.end(CallStatus::Skipped, "An earlier call was still waiting.");
            }
            let is_new = self.store.insert_scheduled_call((&id, &call, Some(&event.line())), time.as_second()).await?;
            self.schedules.move_past(&id, now);
            if is_new && call.status == CallStatus::Queued {
                self.deliver_in_turn(id, call.id);
            }
        }
        Ok(())
    }
}
