//! Removing what this service owns and no longer holds.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::query_parameters::{
    ListContainersOptions, ListVolumesOptions, RemoveContainerOptions, RemoveVolumeOptions,
};
use tokio_util::task::TaskTracker;

use super::{Engine, EngineError, OWNER_LABEL, has_status};

/// An engine may still be carrying out a request whose connection was cut.
const SWEEP_AFTER: Duration = Duration::from_secs(3);

pub struct Ledger {
    docker: Docker,
    /// The names of the containers that something holds.
    held: Mutex<HashSet<String>>,
    /// Since when something may have been left behind.
    doubt: Mutex<Option<Instant>>,
    removals: TaskTracker,
}

impl Ledger {
    pub fn new(docker: Docker) -> Arc<Self> {
        Arc::new(Self { docker, held: Mutex::default(), doubt: Mutex::default(), removals: TaskTracker::new() })
    }

    pub fn hold(&self, name: &str) {
        self.held.lock().unwrap().insert(name.to_owned());
    }

    pub fn release(self: Arc<Self>, name: String) {
        self.held.lock().unwrap().remove(&name);
        self.removals.clone().spawn(async move { self.remove(&name).await });
    }

    fn doubt(&self) {
        self.doubt.lock().unwrap().get_or_insert_with(Instant::now);
    }

    async fn remove(&self, name: &str) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        // The engine refuses while the container is already on its way out, or its root is still being unmounted.
        for _ in 0..20 {
            match self.docker.remove_container(name, Some(options.clone())).await {
                Ok(()) => return,
                Err(error) if has_status(&error, 409) || has_status(&error, 500) => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(_) => break,
            }
        }
        self.doubt();
    }
}

impl Engine {
    /// Returns once the containers that have been dropped are gone.
    pub async fn await_removals(&self) {
        self.ledger.removals.close();
        self.ledger.removals.wait().await;
    }

    /// Whether `sweep` is due, which it is told once.
    pub fn may_have_leftovers(&self) -> bool {
        self.ledger.doubt.lock().unwrap().take_if(|since| since.elapsed() > SWEEP_AFTER).is_some()
    }

    /// Removes the containers and volumes that carry this service's id and that nothing holds.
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
                    self.ledger.doubt();
                }
            }
            Ok(())
        };
        swept.await.inspect_err(|_| self.ledger.doubt())
    }

    /// For a service that starts or ends.
    pub async fn remove_own(&self) -> Result<(), EngineError> {
        self.await_removals().await;
        self.ledger.held.lock().unwrap().clear();
        self.sweep().await
    }
}
