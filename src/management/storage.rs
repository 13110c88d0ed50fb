//! What workspaces have stored: its size, deleting it when its time is up, and backing it up.

use std::io::Read;
use std::sync::Arc;

use tokio::io::AsyncWrite;

use crate::auth::{Admin, Operator};
use crate::config::{Config, StateFolder};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::model::{Kind, Name, Problem, Time, Usage};
use crate::sandboxes::Sandboxes;
pub use crate::store::SecretsKey;
use crate::store::Store;

pub struct Storage {
    pub(crate) context: Arc<Context>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) sandboxes: Arc<Sandboxes>,
}

impl Storage {
    pub async fn usage(&self, admin: &Admin) -> Result<Usage, Problem> {
        let settings = self.catalogs.get(&admin.workspace).await?.settings();
        let stored = self.context.store.usage(&admin.workspace).await?;
        Ok(Usage {
            stored_bytes: stored.all,
            record_bytes: stored.records,
            quota_bytes: settings.storage_quota,
            retention_seconds: settings.retention,
        })
    }

    /// Removes the rows of a deleted workspace, or of its deleted handlers. If the service stops first, its next start
    /// goes on with them.
    pub(super) async fn finish_deletions(&self, workspace: &Name) -> Result<(), Problem> {
        let Context { store, stopping, .. } = &*self.context;
        let finished = stopping.run_until_cancelled(store.finish_deletions(workspace)).await;
        Ok(finished.ok_or_else(Problem::cut_off_while_waiting)??)
    }

    /// For housekeeping: finishes interrupted deletions, and deletes what is older than its workspace's `retention`.
    pub async fn delete_expired(&self) -> Result<(), Problem> {
        let Context { store, stopping, clock, .. } = &*self.context;
        store.restore_ballast();
        for workspace in store.workspaces_with_deletions().await? {
            self.finish_deletions(&workspace).await?;
        }
        for workspace in store.workspaces_with(Kind::Workspace).await? {
            // The setting is read again for each batch, so that correcting a mistyped one stops the deletion.
            while !stopping.is_cancelled()
                && let Some(retention) = self.catalogs.get(&workspace).await?.settings().retention
                && let Ok(before) = clock.now().0.checked_sub(retention.0)
                && let expired @ [_, ..] = &store.expire(&workspace, Time(before)).await?[..]
            {
                for id in expired {
                    self.sandboxes.unmount(id);
                }
            }
        }
        Ok(())
    }

    /// The backup has all that had ended when it began, and has not been deleted since. Runs go on meanwhile.
    pub async fn back_up(&self, operator: &Operator, archive: impl AsyncWrite + Unpin) -> Result<(), Problem> {
        let Context { store, service_id, .. } = &*self.context;
        // A failure is ignored, so that a full disk does not keep the data from being saved.
        let _ = store.add_to_audit(operator.audit_for_all("back up", service_id)).await;
        Ok(store.back_up(archive).await?)
    }
}

/// Fills a new store from a backup, with no service. On SQLite, the caller holds the state folder's lock.
///
/// Returns how many saved sessions cannot be opened with the store's key.
pub async fn restore(
    state_folder: &StateFolder,
    config: &Config,
    archive: impl Read,
    key: SecretsKey,
) -> Result<usize, Problem> {
    let store = Store::open(state_folder.path(), config).await?;
    let restored = store.restore(archive, &key).await;
    store.close().await;
    Ok(restored?)
}
