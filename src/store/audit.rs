//! The audit log, which records who changed what.

use super::{Json, Query, Store, StoreError, Transaction, or_empty, push_page};
use crate::model::{AuditEntry, Name};

impl Store {
    /// Begins a transaction that already holds these entries, so that a change is never stored without them.
    pub(super) async fn begin_audited(&self, entries: &[AuditEntry]) -> Result<Transaction, StoreError> {
        let mut transaction = self.database.begin().await?;
        for entry in entries {
            let query = sqlx::query("INSERT INTO audit (id, workspace, entry) VALUES ($1, $2, $3)").bind(&*entry.id);
            query.bind(or_empty(&entry.workspace)).bind(Json(entry)).execute(&mut *transaction).await?;
        }
        Ok(transaction)
    }

    /// Records a change that was made outside the database, and so has no transaction of its own.
    pub async fn add_to_audit(&self, entry: AuditEntry) -> Result<(), StoreError> {
        Ok(self.begin_audited(&[entry]).await?.commit().await?)
    }

    /// Lists a workspace's entries, newest first. `with_the_services` adds those about the service as a whole.
    pub async fn audit(
        &self,
        workspace: &Name,
        with_the_services: bool,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<AuditEntry>, StoreError> {
        let mut query = Query::new("SELECT entry FROM audit WHERE workspace IN (");
        query.push_bind(&**workspace).push(if with_the_services { ", '')" } else { ")" });
        push_page(&mut query, before, count);
        self.fetch_json(workspace, query).await
    }
}
