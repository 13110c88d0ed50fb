//! Events, and the calls of the hooks and actions that listen for them.
//!
//! An event is raised by a run (`dispatch`), reported by a caller (`reported`, `webhooks`) or due (`schedules`). Its
//! blocking hooks are called at once. Its actions and async hooks get it later, through `event_delivery`.

mod action_tools;
mod admin;
mod call_size;
mod calls;
mod dispatch;
mod event_delivery;
mod keys;
mod reported;
mod schedules;
mod turns;
mod webhooks;

#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock, Weak};

pub use action_tools::RunStarter;
use admin::HandlerAdmin;
use calls::HandlerCalls;
pub use dispatch::Dispatcher;
use event_delivery::EventDelivery;
use keys::HandlerKeys;
use reported::ReportedEvents;
pub use schedules::Schedules;
use turns::Turns;
use webhooks::Webhooks;

use crate::context::Context;
use crate::definitions::Definitions;
use crate::sandboxes::{Queue, Sandboxes};

/// How many calls of one workspace may wait for a sandbox.
const QUEUE_PLACES: usize = 1000;

pub struct Events {
    pub dispatcher: Arc<Dispatcher>,
    pub delivery: Arc<EventDelivery>,
    pub reported: Arc<ReportedEvents>,
    pub webhooks: Webhooks,
    pub schedules: Arc<Schedules>,
    pub handlers: HandlerAdmin,
    calls: Arc<HandlerCalls>,
}

impl Events {
    pub fn new(context: &Arc<Context>, definitions: &Arc<Definitions>, sandboxes: &Arc<Sandboxes>) -> Arc<Self> {
        let catalogs = &definitions.catalogs;
        let turns = Turns::new(context);
        let keys = Arc::new(HandlerKeys { context: context.clone(), secrets: definitions.secrets.clone() });
        let calls = Arc::new(HandlerCalls {
            context: context.clone(),
            definitions: definitions.clone(),
            sandboxes: sandboxes.clone(),
            keys: keys.clone(),
            runs: OnceLock::new(),
            hook_queue: sandboxes.new_queue(QUEUE_PLACES),
            action_queue: sandboxes.new_queue(QUEUE_PLACES),
        });
        let delivery = EventDelivery::new(context, catalogs, &turns, &calls);
        let dispatcher = Arc::new(Dispatcher {
            context: context.clone(),
            turns: turns.clone(),
            calls: calls.clone(),
            delivery: delivery.clone(),
        });
        let reported = ReportedEvents::new(context, catalogs, &dispatcher);
        Arc::new(Self {
            schedules: Schedules::new(context, catalogs, &delivery),
            webhooks: Webhooks {
                context: context.clone(),
                catalogs: catalogs.clone(),
                keys: keys.clone(),
                reported: reported.clone(),
            },
            handlers: HandlerAdmin {
                context: context.clone(),
                catalogs: catalogs.clone(),
                dispatcher: dispatcher.clone(),
                delivery: delivery.clone(),
                turns,
                keys,
            },
            dispatcher,
            delivery,
            reported,
            calls,
        })
    }

    /// Call this once, before any event is delivered.
    pub fn start_runs_with(&self, runs: Weak<dyn RunStarter>) {
        self.calls.runs.get_or_init(|| runs);
    }

    /// The queues of hooks and of actions.
    pub fn queues(&self) -> [&Arc<Queue>; 2] {
        [&self.calls.hook_queue, &self.calls.action_queue]
    }
}
