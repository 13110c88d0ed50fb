//! A workspace's quota and retention time, and the backup of all workspaces.

use std::sync::Arc;

use tokio::io::AsyncWrite;

use super::catalog::Catalog;
use super::{Admin, Operator, Service};
use crate::model::{Kind, Name, Problem, Time, Usage};
use crate::store::Allowance;

impl Service {
    pub(super) fn allowance(&self, catalog: &Catalog) -> Allowance {
        self.store.allowance(&catalog.workspace, catalog.settings().storage_quota)
    }

    pub async fn usage(&self, admin: &Admin) -> Result<Usage, Problem> {
        let settings = self.catalog(&admin.workspace).await?.settings();
        let stored = self.store.usage(&admin.workspace).await?;
        Ok(Usage {
            stored_bytes: stored.all,
            record_bytes: stored.records,
            quota_bytes: settings.storage_quota,
            retention_seconds: settings.retention,
        })
    }

    /// If the service stops first, its next start goes on with them.
    pub(super) async fn finish_deletions(&self, workspace: &Name) -> Result<(), Problem> {
        let finished = self.stopping.run_until_cancelled(self.store.finish_deletions(workspace)).await;
        Ok(finished.ok_or_else(Problem::cut_off_while_waiting)??)
    }

    /// A warm sandbox that has it mounted would keep its space.
    pub(super) fn let_go_of_pack(&self, id: &Name) {
        self.pool.retain(|spec| !spec.mounts.iter().any(|input| input.file.ends_with(&**id)));
    }

    pub(super) async fn delete_what_has_expired(self: Arc<Self>) -> Result<(), Problem> {
        self.store.restore_ballast();
        for workspace in self.store.workspaces_with_deletions().await? {
            self.finish_deletions(&workspace).await?;
        }
        for workspace in self.store.workspaces_with(Kind::Workspace).await? {
            while !self.stopping.is_cancelled()
                && let Some(retention) = self.catalog(&workspace).await?.settings().retention
                && let Ok(before) = Time::now().0.checked_sub(retention.0)
                && let expired @ [_, ..] = &self.store.expire(&workspace, Time(before)).await?[..]
            {
                expired.iter().for_each(|id| self.let_go_of_pack(id));
            }
        }
        Ok(())
    }

    /// Has all that had ended when it began, and has not been deleted since. Runs go on meanwhile.
    pub async fn back_up(&self, operator: &Operator, archive: impl AsyncWrite + Unpin) -> Result<(), Problem> {
        // A full disk must not keep it from being saved.
        let _ = self.store.add_to_audit(operator.audit_for_all("back up", &self.id)).await;
        Ok(self.store.back_up(archive).await?)
    }
}
