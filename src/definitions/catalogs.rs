//! The catalogs that are in memory, and the lock under which one is changed. Both are per workspace, so that no tenant
//! waits for another.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::{OnceCell, OwnedMutexGuard};

use super::catalog::Catalog;
use crate::context::{Context, Keyed};
use crate::model::{Name, Problem};
use crate::store::Lease;

pub struct Catalogs {
    context: Arc<Context>,
    loaded: Mutex<HashMap<Name, Arc<OnceCell<Arc<Catalog>>>>>,
    locks: Keyed<Name, tokio::sync::Mutex<()>>,
}

/// The right to change the definitions of some workspaces, among all replicas. It ends when it is dropped.
pub struct ChangeLock {
    _held: Vec<(Lease, OwnedMutexGuard<()>)>,
}

impl Catalogs {
    pub(super) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), loaded: Mutex::default(), locks: Keyed::default() })
    }

    pub async fn get(&self, workspace: &Name) -> Result<Arc<Catalog>, Problem> {
        let cell = self.loaded.lock().unwrap().entry(workspace.clone()).or_default().clone();
        let load = async || {
            let documents = self.context.store.documents(workspace).await?;
            let documents = documents.into_iter().map(|document| (document.definition.key(), document)).collect();
            Ok(Arc::new(Catalog::new(workspace.clone(), documents)))
        };
        cell.get_or_try_init(load).await.cloned()
    }

    /// Call this after the store has changed. A read that began earlier fills the old cell, which nobody finds again.
    pub fn invalidate(&self, workspace: &Name) {
        self.loaded.lock().unwrap().remove(workspace);
    }

    /// Takes the workspaces in the order of their names, so that two callers cannot wait for each other.
    pub async fn lock(&self, workspaces: BTreeSet<Name>) -> Result<ChangeLock, Problem> {
        let mut held = Vec::new();
        for workspace in workspaces {
            let on_this_replica = self.locks.get_or_insert_with(&workspace, Default::default).lock_owned().await;
            held.push((self.context.store.lock(&format!("definitions/{workspace}")).await?, on_this_replica));
        }
        Ok(ChangeLock { _held: held })
    }
}
