//! The use cases, one to a file. Every interface calls these and nothing below them.

mod access;
mod apply;
mod around_runs;
mod backlog;
mod builds;
mod calls;
mod catalog;
mod doctor;
mod environments;
mod events;
mod files;
mod grants;
mod handlers;
mod headroom;
mod inputs;
mod kept;
mod live;
mod lock;
mod metrics;
mod outputs;
mod overview;
mod plan;
mod prune;
mod queue;
mod rates;
mod records;
mod resolved;
mod run;
mod sandboxes;
mod schedules;
mod secrets;
mod selection;
mod sessions;
mod sign_ins;
mod stored;
mod tokens;
mod tools;
mod validation;
mod verify;
mod view;
mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Home};
use crate::model::{Name, Problem, ServiceStatus};
use crate::sandbox::Pool;
use crate::select::Embedders;
use crate::store::Store;
pub use access::{Actor, Admin, Operator};
pub use apply::Saving;
use catalog::Catalog;
use headroom::Headroom;
pub use overview::Period;
use queue::Queue;
use sandboxes::Connected;
pub use secrets::MAX_SECRET_BYTES;
pub use sign_ins::SIGN_IN_LASTS;

const PLACES_FOR_CALLS: usize = 1000;

pub struct Service {
    id: String,
    config: Config,
    store: Store,
    /// Made on first need, so that records can be read while no engine answers.
    connected: OnceCell<Connected>,
    catalogs: tokio::sync::Mutex<HashMap<Name, Arc<Catalog>>>,
    /// Held while definitions are checked and stored.
    changing: tokio::sync::Mutex<()>,
    embedders: Embedders,
    pool: Pool,
    headroom: Arc<Headroom>,
    queue: Arc<Queue>,
    /// A run waits for hooks, and an action for runs, so each kind has slots of its own.
    hook_queue: Arc<Queue>,
    action_queue: Arc<Queue>,
    backlog: backlog::Backlog,
    schedules: schedules::Schedules,
    live_runs: live::LiveRuns,
    sessions: sessions::Sessions,
    tokens: tokens::Tokens,
    sign_ins: sign_ins::SignIns,
    rates: rates::Rates,
    metrics: metrics::Metrics,
    /// Work that must finish, or clean up, before the service ends.
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Service {
    /// The caller holds the state folder's lock.
    pub async fn open(home: &Home, config: Config) -> Result<Arc<Self>, Problem> {
        let store = Store::open(home.path(), config.secret_key_file.clone()).await?;
        store.settle_unfinished_runs().await?;
        store.delete_unfinished_files().await?;
        // With the path in it, a copy of a state folder never removes the original's containers.
        let path = home.path().canonicalize().map_err(|error| home.unusable(&error))?;
        let id = Sha256::new().chain_update(store.id().await?).chain_update(path.as_os_str().as_encoded_bytes());
        let slots = usize::from(config.slots.get());
        let headroom = Arc::new(Headroom::new(config.reserve, path.clone()));
        let queue = |places| {
            let host = headroom.clone();
            Queue::new(slots, places, move || host.has_room())
        };
        let service = Arc::new(Self {
            id: hex::encode(&id.finalize()[..16]),
            queue: queue(config.queue.into()),
            hook_queue: queue(PLACES_FOR_CALLS),
            action_queue: queue(PLACES_FOR_CALLS),
            backlog: Default::default(),
            schedules: Default::default(),
            config,
            store,
            connected: OnceCell::new(),
            catalogs: Default::default(),
            changing: Default::default(),
            embedders: Embedders::new(path),
            pool: Pool::new(2 * slots),
            headroom,
            live_runs: Default::default(),
            sessions: Default::default(),
            tokens: Default::default(),
            sign_ins: Default::default(),
            rates: Default::default(),
            metrics: metrics::Metrics::new(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        service.store.tokens().await?.into_iter().for_each(|(hash, info)| service.honour_token(hash, info));
        if let Err(problem) = service.connected().await {
            tracing::warn!(%problem, "starting without an engine");
        }
        for workspace in service.store.workspaces_with_actions().await? {
            service.load_schedules(&*service.catalog(&workspace).await?).await?;
        }
        for (handler, call) in service.store.settle_unfinished_calls().await? {
            service.deliver_in_turn(handler, call);
        }
        Ok(service)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn status(&self, _: &Operator) -> ServiceStatus {
        ServiceStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            id: self.id.clone(),
            live_runs: self.live_runs.all().len(),
            queued_runs: self.queue.waiting(),
            sessions: self.sessions.count(),
            idle_sandboxes: self.pool.count(|_| true),
        }
    }

    /// Work that goes on, and is waited for, whether or not its caller stays.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        self.tasks.spawn(work)
    }

    pub fn is_busy(&self) -> bool {
        !self.tasks.is_empty()
            || self.sessions.count() > 0
            || self.connected.get().is_some_and(|connected| connected.images.is_building())
    }

    /// A schedule keeps a service from leaving, but not from making way for another.
    pub fn has_schedules(&self) -> bool {
        !self.schedules.is_empty()
    }

    /// To be called every second or so.
    pub async fn keep_house(self: &Arc<Self>) {
        let needs_memory = self.queue.waiting() > 0 && !self.headroom.has_memory();
        self.pool.evict(if needs_memory { Duration::ZERO } else { self.config.sandbox_idle.0 });
        [&self.queue, &self.hook_queue, &self.action_queue].into_iter().for_each(Queue::give_out_slots);
        if let Err(problem) = self.close_idle_sessions().await {
            tracing::warn!(%problem, "an idle session's end was not recorded");
        }
        if self.sessions.has_ended_ones() {
            let service = self.clone();
            self.spawn(async move { service.tell_of_ended_sessions().await });
        }
        if let Err(problem) = self.start_due_actions().await {
            tracing::warn!(%problem, "a scheduled action was not started");
        }
    }

    pub async fn stop(&self, operator: &Operator) -> ServiceStatus {
        // A full disk must not keep it from stopping.
        let _ = self.store.add_to_audit(operator.audit_for_all("stop service", &self.id)).await;
        self.stopping.cancel();
        self.status(operator)
    }

    /// Cancelled when the service is told to stop. Every run's own token descends from it.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Cancels and records the live runs, then removes all that the service has on the engine.
    pub async fn shut_down(self: &Arc<Self>) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.sessions.drop_all();
        self.tell_of_ended_sessions().await;
        self.tasks.wait().await;
        self.pool.evict(Duration::ZERO);
        if let Some(connected) = self.connected.get()
            && let Err(error) = connected.engine.remove_own().await
        {
            tracing::warn!(problem = %Problem::from(error), "containers may be left until the next start");
        }
        self.store.close().await;
    }
}
