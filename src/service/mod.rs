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
mod lifetime;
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
mod restore;
mod run;
mod sandboxes;
mod schedules;
mod secrets;
mod selection;
mod sessions;
mod sign_ins;
mod storage;
mod stored;
mod tokens;
mod tools;
mod validation;
mod verify;
mod view;
mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Home};
use crate::model::{Kind, Name, Problem, ServiceStatus};
use crate::sandbox::Pool;
use crate::select::Embedders;
use crate::store::Store;
pub use access::{Actor, Admin, Operator};
pub use apply::Saving;
use catalog::Catalog;
use headroom::Headroom;
pub use overview::Period;
use queue::Queue;
pub use restore::{SecretsKey, restore};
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
    /// Cancelled with `stopping`, or before it.
    draining: CancellationToken,
    /// Locked while what has expired is deleted.
    last_expiry: Arc<tokio::sync::Mutex<Option<Instant>>>,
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
        let stopping = CancellationToken::new();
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
            draining: stopping.child_token(),
            stopping,
            last_expiry: Default::default(),
        });
        service.store.tokens().await?.into_iter().for_each(|(hash, info)| service.honour_token(hash, info));
        if let Err(problem) = service.connected().await {
            tracing::warn!(%problem, "starting without an engine");
        }
        for workspace in service.store.workspaces_with(Kind::Action).await? {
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
}
