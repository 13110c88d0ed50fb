//! Removes the containers and volumes that this service owns but no longer uses.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::query_parameters::{
    ListContainersOptions, ListVolumesOptions, RemoveContainerOptions, RemoveVolumeOptions,
};
use tokio_util::task::TaskTracker;

use super::{Engine, EngineError, OWNER_LABEL, has_status};

/// The delay before a sweep, because the engine may still be executing a request whose connection was lost.
const SWEEP_AFTER: Duration = Duration::from_secs(3);

pub struct Ledger {
    docker: Docker,
    /// The names of the containers that are in use.
    held: Mutex<HashSet<String>>,
    /// When a removal or a sweep first failed, and so may have left something behind. `None` if no sweep is pending.
    sweep_requested_at: Mutex<Option<Instant>>,
    removals: TaskTracker,
}

impl Ledger {
    pub fn new(docker: Docker) -> Arc<Self> {
        Arc::new(Self {
            docker,
            held: Mutex::default(),
            sweep_requested_at: Mutex::default(),
            removals: TaskTracker::new(),
        })
    }

    pub fn hold(&self, name: &str) {
        self.held.lock().unwrap().insert(name.to_owned());
    }

    pub fn release(self: Arc<Self>, name: String) {
        self.held.lock().unwrap().remove(&name);
        self.removals.clone().spawn(async move { self.remove(&name).await });
    }

    fn request_sweep(&self) {
        self.sweep_requested_at.lock().unwrap().get_or_insert_with(Instant::now);
    }

    async fn remove(&self, name: &str) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        // The engine refuses while the container is already being removed, or its root is still being unmounted.
        for _ in 0..20 {
            match self.docker.remove_container(name, Some(options.clone())).await {
                Ok(()) => return,
                Err(error) if has_status(&error, 409) || has_status(&error, 500) => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(_) => break,
            }
        }
        self.request_sweep();
    }
}

impl Engine {
    /// Waits for the removal of all containers that have been dropped.
    pub async fn await_removals(&self) {
        self.ledger.removals.close();
        self.ledger.removals.wait().await;
    }

    /// Whether `sweep` is due. Returning true resets the state, so the caller must then sweep.
    pub fn may_have_leftovers(&self) -> bool {
        self.ledger.sweep_requested_at.lock().unwrap().take_if(|since| since.elapsed() > SWEEP_AFTER).is_some()
    }

    /// Removes the containers and volumes that carry this service's label and are not in use.
    pub async fn sweep(&self) -> Result<(), EngineError> {
        let swept = async {
            let mut filters = HashMap::from([("label".to_owned(), vec![format!("{OWNER_LABEL}={}", self.owner)])]);
            let options = ListContainersOptions { all: true, filters: Some(filters.clone()), ..Default::default() };
            let found =
                self.docker.list_containers(Some(options)).await.map_err(EngineError::during("list containers"))?;
            let names = found.iter().filter_map(|found| Some(found.names.as_ref()?.first()?.trim_start_matches('/')));
            let left: Vec<_> = names.filter(|&name| !self.ledger.held.lock().unwrap().contains(name)).collect();
            futures_util::future::join_all(left.into_iter().map(|name| self.ledger.remove(name))).await;

            filters.insert("dangling".to_owned(), vec!["true".to_owned()]);
            let volumes = self.docker.list_volumes(Some(ListVolumesOptions { filters: Some(filters) })).await;
            for volume in volumes.map_err(EngineError::during("list volumes"))?.volumes.unwrap_or_default() {
                if self.docker.remove_volume(&volume.name, None::<RemoveVolumeOptions>).await.is_err() {
                    self.ledger.request_sweep();
                }
            }
            Ok(())
        };
        swept.await.inspect_err(|_| self.ledger.request_sweep())
    }

    /// Removes all of this service's containers and volumes, even those in use. Call it only at start-up or shutdown.
    pub async fn remove_own(&self) -> Result<(), EngineError> {
        self.await_removals().await;
        self.ledger.held.lock().unwrap().clear();
        self.sweep().await
    }
}
