//! What every part of the service is given: settings, the store, the clock, and the signals to stop.

mod attached;
mod clock;
mod keyed;
mod metrics;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use attached::Attached;
pub use clock::Clock;
pub use keyed::Keyed;
pub use metrics::Metrics;

use crate::config::{Config, StateFolder};
use crate::model::Problem;
use crate::store::Store;

/// What the async methods of a `dyn` trait return.
pub type Pending<'a, T> = BoxFuture<'a, Result<T, Problem>>;

pub struct Context {
    /// Stays the same when this service restarts. Its containers are labelled with it.
    pub service_id: String,
    /// The same for all replicas.
    pub store_id: String,
    pub state_folder: PathBuf,
    pub config: Config,
    pub store: Store,
    pub clock: Clock,
    pub metrics: Metrics,
    /// Work that must finish, or clean up, before the service ends.
    pub tasks: TaskTracker,
    /// Cancelled when the service is told to stop. Every run's own token descends from it.
    pub stopping: CancellationToken,
    /// Cancelled when the service takes no more runs: at SIGTERM, or at the latest with `stopping`.
    pub draining: CancellationToken,
}

impl Context {
    pub async fn open(state_folder: &StateFolder, config: Config) -> Result<Arc<Self>, Problem> {
        let store = Store::open(state_folder.path(), &config).await?;
        let path = state_folder.path().canonicalize().map_err(|error| state_folder.unusable(&error))?;
        let stored_id = store.id().await?;

        // The path is part of the id, so that a copy of a state folder never removes the original's containers.
        let mut digest = Sha256::new().chain_update(&stored_id).chain_update(path.as_os_str().as_encoded_bytes());
        if store.is_shared() {
            digest.update(rustix::system::uname().nodename().to_bytes());
        }
        let service_id = hex::encode(&digest.finalize()[..16]);

        let stopping = CancellationToken::new();
        Ok(Arc::new(Self {
            store_id: if store.is_shared() { stored_id } else { service_id.clone() },
            service_id,
            state_folder: path,
            config,
            store,
            clock: Clock::default(),
            metrics: Metrics::default(),
            tasks: TaskTracker::new(),
            draining: stopping.child_token(),
            stopping,
        }))
    }

    /// Starts work that goes on if its caller leaves. The service waits for it before it ends.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tasks.spawn(work)
    }

    /// Awaits work that must not be dropped halfway, such as a write and the updates that follow from it.
    pub async fn run_to_end<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        self.spawn(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
