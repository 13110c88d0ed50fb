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
mod fleet;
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
mod peers;
mod plan;
mod prune;
mod queue;
mod rates;
mod record_size;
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
mod supply;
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
use crate::sandbox::{Backend, Pool};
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
    store_id: String,
    config: Config,
    store: Store,
    /// Made on first need, so that records can be read while no engine answers.
    connected: OnceCell<Connected>,
    backend: OnceCell<Box<dyn Backend>>,
    fleet: fleet::Fleet,
    peers: peers::Peers,
    catalogs: tokio::sync::Mutex<HashMap<Name, Arc<Catalog>>>,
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
    /// The caller holds the state folder's lock. `address` is where other replicas reach it, if they can.
    pub async fn open(home: &Home, config: Config, address: Option<&str>) -> Result<Arc<Self>, Problem> {
        let store = Store::open(home.path(), &config).await?;
        // With the path in it, a copy of a state folder never removes the original's containers.
        let path = home.path().canonicalize().map_err(|error| home.unusable(&error))?;
        let (store_id, host) = (store.id().await?, rustix::system::uname());
        let id = Sha256::new().chain_update(&store_id).chain_update(path.as_os_str().as_encoded_bytes());
        let id = id.chain_update(if store.is_shared() { host.nodename().to_bytes() } else { b"" });
        let id = hex::encode(&id.finalize()[..16]);
        let slots = usize::from(config.slots.get());
        let headroom = Arc::new(Headroom::new(config.reserve, config.files.is_none().then(|| path.clone())));
        let stopping = CancellationToken::new();
        let queue = |places| {
            let host = headroom.clone();
            Queue::new(slots, places, move || host.has_room())
        };
        let service = Arc::new(Self {
            store_id: if store.is_shared() { store_id } else { id.clone() },
            id,
            queue: queue(config.queue.into()),
            hook_queue: queue(PLACES_FOR_CALLS),
            action_queue: queue(PLACES_FOR_CALLS),
            backlog: Default::default(),
            schedules: Default::default(),
            config,
            store,
            connected: OnceCell::new(),
            catalogs: Default::default(),
            backend: OnceCell::new(),
            fleet: Default::default(),
            peers: peers::Peers::new()?,
            embedders: Embedders::new(path),
            pool: Pool::new(2 * slots),
            headroom,
            live_runs: Default::default(),
            sessions: Default::default(),
            tokens: Default::default(),
            metrics: metrics::Metrics::new(),
            tasks: TaskTracker::new(),
            draining: stopping.child_token(),
            stopping,
            last_expiry: Default::default(),
        });
        if let Err(problem) = service.backend().await {
            tracing::warn!(%problem, "starting without an engine");
        }
        service.join_fleet(address.unwrap_or_default()).await?;
        for workspace in service.store.workspaces_with(Kind::Action).await? {
            service.load_schedules(&*service.catalog(&workspace).await?).await?;
        }
        Ok(service)
    }

    /// The same for all replicas.
    pub fn store_id(&self) -> &str {
        &self.store_id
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
