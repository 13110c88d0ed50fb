//! Runs and sessions. To follow a run from its request to its record, start in `flow.rs`.

mod active;
mod admission;
mod choice;
mod execution;
mod flow;
mod guards;
mod inputs;
mod live;
mod outputs;
mod overview;
mod plan;
mod rates;
mod record_size;
mod recorder;
mod records;
mod run_hooks;
mod sessions;
mod uploads;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use active::ActiveRuns;
use admission::Admission;
use choice::Chooser;
use execution::Executor;
pub use flow::RunFlow;
use inputs::InputResolver;
use live::execution::LiveExecutor;
use live::keeper::Keeper;
use live::session::RunningSessions;
pub use live::{Disk, LiveAccess, LiveSessions, Processes, Watch};
use outputs::Outputs;
pub use overview::{Overview, Period};
use plan::Planner;
use rates::RateLimiter;
use recorder::Recorder;
use records::Records;
use run_hooks::RunHooks;
use sessions::{Forks, Room, Saver, SessionFiles, SessionTable, Sessions, Upkeep, Waker};
use uploads::Uploads;

use crate::auth::Admin;
use crate::cluster::{Forwarder, SessionLeases};
use crate::context::Context;
use crate::definitions::Definitions;
use crate::events::Events;
use crate::installs::Installs;
use crate::model::Problem;
use crate::sandboxes::{Queue, Sandboxes};
use crate::selection::Selector;

pub struct Runs {
    context: Arc<Context>,
    pub flow: Arc<RunFlow>,
    pub records: Arc<Records>,
    pub outputs: Outputs,
    pub uploads: Arc<Uploads>,
    pub sessions: Arc<Sessions>,
    pub session_files: SessionFiles,
    pub session_forks: Arc<Forks>,
    pub live_sessions: Arc<LiveSessions>,
    pub session_upkeep: Arc<Upkeep>,
    pub active: Arc<ActiveRuns>,
    pub recorder: Arc<Recorder>,
    pub queue: Arc<Queue>,
}

impl Runs {
    pub fn new(
        context: &Arc<Context>,
        definitions: &Arc<Definitions>,
        selector: &Arc<Selector>,
        sandboxes: &Arc<Sandboxes>,
        installs: &Arc<Installs>,
        events: &Events,
        forwarder: &Arc<Forwarder>,
    ) -> Arc<Self> {
        let dispatcher = &events.dispatcher;
        let session_leases = SessionLeases::new(context, forwarder);
        let queue = sandboxes.new_queue(context.config.queue.into());
        let active = Arc::new(ActiveRuns::default());
        let recorder = Recorder::new(context);
        let records = Arc::new(Records {
            context: context.clone(),
            forwarder: forwarder.clone(),
            sandboxes: sandboxes.clone(),
            active: active.clone(),
            recorder: recorder.clone(),
        });
        let uploads = Arc::new(Uploads {
            context: context.clone(),
            catalogs: definitions.catalogs.clone(),
            sandboxes: sandboxes.clone(),
        });
        let table = Arc::new(SessionTable::default());
        let saver = Arc::new(Saver {
            context: context.clone(),
            catalogs: definitions.catalogs.clone(),
            sandboxes: sandboxes.clone(),
        });
        let sessions = Arc::new(Sessions {
            context: context.clone(),
            catalogs: definitions.catalogs.clone(),
            dispatcher: dispatcher.clone(),
            forwarder: forwarder.clone(),
            leases: session_leases.clone(),
            active: active.clone(),
            table: table.clone(),
            saver: saver.clone(),
        });
        let waker = Waker {
            context: context.clone(),
            sandboxes: sandboxes.clone(),
            saver: saver.clone(),
            room: Room::new(context, &sandboxes.capacity, &table, &saver),
        };
        let running = Arc::new(RunningSessions::default());
        let planner = Arc::new(Planner {
            context: context.clone(),
            definitions: definitions.clone(),
            chooser: Chooser {
                catalogs: definitions.catalogs.clone(),
                selector: selector.clone(),
                sessions: sessions.clone(),
            },
            installs: installs.clone(),
            sandboxes: sandboxes.clone(),
            sessions: sessions.clone(),
            running: running.clone(),
            inputs: InputResolver { context: context.clone(), uploads: uploads.clone(), records: records.clone() },
            rates: RateLimiter { context: context.clone(), dispatcher: dispatcher.clone() },
            queue: queue.clone(),
        });
        let hooks =
            Arc::new(RunHooks { context: context.clone(), dispatcher: dispatcher.clone(), planner: planner.clone() });
        let flow = Arc::new(RunFlow {
            context: context.clone(),
            forwarder: forwarder.clone(),
            session_leases,
            admission: Admission {
                context: context.clone(),
                active: active.clone(),
                planner,
                recorder: recorder.clone(),
                hooks: hooks.clone(),
            },
            executor: Executor {
                context: context.clone(),
                sandboxes: sandboxes.clone(),
                saver: saver.clone(),
                waker,
                live: LiveExecutor { context: context.clone(), hooks: hooks.clone() },
                keeper: Arc::new(Keeper { running: running.clone(), saver: saver.clone() }),
            },
            hooks,
            recorder: recorder.clone(),
            records: records.clone(),
            sessions: sessions.clone(),
        });
        let outputs = Outputs { context: context.clone(), records: records.clone() };
        let forks = Arc::new(Forks { context: context.clone(), sessions: sessions.clone(), saver: saver.clone() });
        let live_sessions = Arc::new(LiveSessions {
            context: context.clone(),
            definitions: definitions.clone(),
            flow: flow.clone(),
            sessions: sessions.clone(),
            forks: forks.clone(),
            running,
            changes: Default::default(),
        });
        Arc::new(Self {
            context: context.clone(),
            flow,
            records,
            outputs,
            uploads,
            session_files: SessionFiles::new(context, definitions, &sessions, &saver),
            session_forks: forks,
            live_sessions,
            session_upkeep: Arc::new(Upkeep {
                context: context.clone(),
                catalogs: definitions.catalogs.clone(),
                sandboxes: sandboxes.clone(),
                table,
                saver,
                sessions: sessions.clone(),
                save_turns: tokio::sync::Semaphore::new(context.config.cores().div_ceil(2)),
            }),
            sessions,
            active,
            recorder,
            queue,
        })
    }

    pub async fn overview(&self, admin: &Admin, count: usize, seconds: i64) -> Result<Overview, Problem> {
        overview::overview(&self.context, admin, count, seconds).await
    }
}
