//! Stores the definitions of each workspace.

use super::deletion::note_deletion;
use super::{Json, Store, StoreError};
use crate::model::{AuditEntry, Document, Key, Kind, Name};

/// A definition to store under a workspace and key. If the document is `None`, the definition is deleted.
pub type Write<'a> = (&'a Name, &'a Key, Option<&'a Document>);

impl Store {
    pub async fn documents(&self, workspace: &Name) -> Result<Vec<Document>, StoreError> {
        let query = sqlx::query_scalar("SELECT document FROM definitions WHERE workspace = $1");
        let found: Vec<Json<Document>> = query.bind(&**workspace).fetch_all(&self.database).await?;
        Ok(found.into_iter().map(|Json(document)| document).collect())
    }

    /// Applies the writes in one transaction. The calls of a deleted hook or action remain until `finish_deletions`.
    pub async fn write_documents(&self, writes: &[Write<'_>], audit: &[AuditEntry]) -> Result<(), StoreError> {
        let written = self.write_in_one_transaction(writes, audit);
        if writes.iter().any(|(.., document)| document.is_none()) { self.erasing(written).await } else { written.await }
    }

    async fn write_in_one_transaction(&self, writes: &[Write<'_>], audit: &[AuditEntry]) -> Result<(), StoreError> {
        let mut transaction = self.begin_audited(audit).await?;
        for &(workspace, (kind, name), document) in writes {
            let statement = match document {
                Some(_) => {
                    "INSERT INTO definitions (workspace, kind, name, document) VALUES ($1, $2, $3, $4)
                            ON CONFLICT (workspace, kind, name) DO UPDATE SET document = $4"
                }
                None => "DELETE FROM definitions WHERE workspace = $1 AND kind = $2 AND name = $3",
            };
            let mut query = sqlx::query(statement).bind(&**workspace).bind(kind.to_string()).bind(name);
            if let Some(document) = document {
                query = query.bind(Json(document));
            }
            query.execute(&mut *transaction).await?;
            for &statement in if document.is_none() { cleanup_statements(*kind) } else { &[] } {
                sqlx::query(statement).bind(&**workspace).bind(name).execute(&mut *transaction).await?;
            }
            if document.is_none() && matches!(kind, Kind::Hook | Kind::Action) {
                note_deletion(&mut transaction, workspace, *kind, name).await?;
            }
        }
        self.note_changes(&mut transaction, writes.iter().map(|&(workspace, ..)| &**workspace)).await?;
        Ok(transaction.commit().await?)
    }

    /// Lists the workspaces that have anything stored, and always `default`.
    pub async fn workspaces(&self) -> Result<Vec<Name>, StoreError> {
        // The recursive part skips through the index of runs from one workspace to the next, to avoid a full scan.
        let query = "WITH RECURSIVE of_runs (name) AS (
                         SELECT min(workspace) FROM runs UNION ALL
                         SELECT (SELECT min(workspace) FROM runs WHERE workspace > name) FROM of_runs WHERE name IS NOT NULL
                     )
                     SELECT 'default' UNION SELECT name FROM of_runs WHERE name IS NOT NULL
                     UNION SELECT workspace FROM definitions UNION SELECT workspace FROM secrets
                     UNION SELECT workspace FROM usage WHERE bytes > 0 UNION SELECT workspace FROM tokens ORDER BY 1";
        let names: Vec<String> = sqlx::query_scalar(query).fetch_all(&self.database).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

/// The statements that clean up after a deleted definition. `$1` is its workspace and `$2` its name.
fn cleanup_statements(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Environment => &["DELETE FROM last_good_images WHERE workspace = $1 AND environment = $2"],
        Kind::Agent => &[
            "DELETE FROM tokens WHERE workspace = $1 AND agent = $2",
            "UPDATE saved_packs SET owner = '' WHERE workspace = $1 AND agent = $2",
            // A saved session keeps its rows until it has been closed, which raises its SessionEnd event.
            "UPDATE saves SET sealed = '' WHERE workspace = $1 AND agent = $2",
            "UPDATE sessions SET terms = NULL WHERE workspace = $1 AND agent = $2
             AND chat NOT IN (SELECT chat FROM saves WHERE workspace = $1 AND agent = $2)",
        ],
        Kind::Hook => &[
            "DELETE FROM homes WHERE workspace = $1 AND kind = 'hook' AND name = $2",
            "DELETE FROM secrets WHERE workspace = $1 AND name = 'hook:' || $2",
        ],
        Kind::Action => &[
            "DELETE FROM homes WHERE workspace = $1 AND kind = 'action' AND name = $2",
            "DELETE FROM secrets WHERE workspace = $1 AND name = 'action:' || $2",
            "DELETE FROM schedules WHERE workspace = $1 AND name = $2",
        ],
        Kind::Workspace | Kind::Module | Kind::Snippet => &[],
    }
}
