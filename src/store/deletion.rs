//! Deletes runs, and everything that a workspace, a hook or an action has stored.
//!
//! Large deletions are done in small batches, so that runs can use the database in between. The `deletions` table
//! records the unfinished ones, so that they can be resumed after a crash.

use sqlx::{AssertSqlSafe, Row};

use super::{Query, Store, StoreError, Transaction, id_at};
use crate::model::{AuditEntry, Kind, Name, Time};

const BATCH_ROWS: i64 = 500;
/// Small enough that a batch's writes fit into the space that the ballast file frees (see `erasure`).
const BATCH_ROWS_ON_A_FULL_DISK: i64 = 100;
const BATCH_BYTES: i64 = 2 << 20;

/// Describes, in SQL fragments, a large table whose ids sort by time.
struct Table {
    name: &'static str,
    /// The number of bytes that a row takes in the database.
    size: &'static str,
    may_have_pack: &'static str,
    is_finished: &'static str,
    /// Newest rows first. They lie at the end of the database file, so freeing their pages only needs a truncation.
    order: &'static str,
}

const RUNS: Table = Table {
    name: "runs",
    size: "octet_length(record) + octet_length(code)",
    may_have_pack: "bytes > 0 OR status <> 'succeeded'",
    is_finished: "status <> 'running'",
    order: "ORDER BY id DESC",
};
const FILES: Table = Table {
    name: "files",
    size: "0",
    may_have_pack: "TRUE",
    is_finished: "info IS NOT NULL",
    order: "ORDER BY id DESC",
};
const CALLS: Table = Table {
    name: "calls",
    size: "octet_length(record) + coalesce(octet_length(event), 0)",
    may_have_pack: "FALSE",
    is_finished: "status NOT IN ('queued', 'running')",
    order: "ORDER BY kind DESC, name DESC, id DESC",
};

/// A row of `deletions`.
struct Pending {
    workspace: String,
    kind: String,
    name: String,
    last: String,
}

impl Store {
    /// Deletes a run, and also the calls of hooks and actions that hold copies of its code or its result.
    ///
    /// The outputs are deleted first. A crash then leaves a record that can be deleted again, not an orphaned pack.
    pub async fn delete_run(&self, workspace: &Name, id: &Name, audit: AuditEntry) -> Result<(), StoreError> {
        self.remove_pack(id).await?;
        let delete = async {
            let mut transaction = self.begin_audited(&[audit]).await?;
            for statement in [
                "DELETE FROM calls WHERE workspace = $1 AND tool_call = $2",
                "DELETE FROM runs WHERE workspace = $1 AND id = $2",
            ] {
                sqlx::query(statement).bind(&**workspace).bind(&**id).execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        };
        self.erasing(delete).await?;
        self.output_indexes.remove(id);
        self.clear_wal().await;
        Ok(())
    }

    /// Removes a workspace's definitions, secrets and tokens at once. `finish_deletions` removes the rest.
    pub async fn begin_deleting_workspace(&self, workspace: &Name, audit: AuditEntry) -> Result<(), StoreError> {
        let _turn = self.indexing.lock().await;
        self.unwritten_refusals.lock().unwrap().remove(workspace);
        let delete = async {
            let mut transaction = self.begin_audited(&[audit]).await?;
            for statement in [
                "DELETE FROM definitions WHERE workspace = $1",
                "DELETE FROM secrets WHERE workspace = $1",
                "DELETE FROM last_good_images WHERE workspace = $1",
                "DELETE FROM resolutions WHERE scope = $1",
                "DELETE FROM tokens WHERE workspace = $1",
                "DELETE FROM homes WHERE workspace = $1",
                "DELETE FROM saves WHERE workspace = $1",
                "UPDATE saved_packs SET owner = '' WHERE workspace = $1",
                "DELETE FROM schedules WHERE workspace = $1",
                "DELETE FROM rates WHERE workspace = $1",
                "DELETE FROM refusals WHERE workspace = $1",
                // The entries pass to the operator, so that a later workspace with the same name cannot read them.
                "UPDATE audit SET workspace = '' WHERE workspace = $1",
            ] {
                sqlx::query(statement).bind(&**workspace).execute(&mut *transaction).await?;
            }
            note_deletion(&mut transaction, workspace, Kind::Workspace, workspace).await?;
            self.note_changes(&mut transaction, [&**workspace]).await?;
            Ok(transaction.commit().await?)
        };
        self.erasing(delete).await
    }

    /// Removes the rows of this workspace's deleted hooks and actions, or all of its rows if it has been deleted.
    pub async fn finish_deletions(&self, workspace: &Name) -> Result<(), StoreError> {
        let query = sqlx::query_as("SELECT workspace, kind, name, last FROM deletions WHERE workspace = $1");
        let rows: Vec<(String, String, String, String)> = query.bind(&**workspace).fetch_all(&self.database).await?;
        for (workspace, kind, name, last) in rows {
            self.finish_deletion(&Pending { workspace, kind, name, last }).await?;
            self.clear_wal().await;
        }
        Ok(())
    }

    pub async fn workspaces_with_deletions(&self) -> Result<Vec<Name>, StoreError> {
        let query = sqlx::query_scalar("SELECT DISTINCT workspace FROM deletions");
        let names: Vec<String> = query.fetch_all(&self.database).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    async fn finish_deletion(&self, pending: &Pending) -> Result<(), StoreError> {
        let Pending { workspace, kind, name, last } = pending;
        let is_workspace = *kind == Kind::Workspace.to_string();
        let push_condition = |query: &mut Query| {
            query.push(" AND id <= ").push_bind(last);
            if !is_workspace {
                query.push(" AND kind = ").push_bind(kind).push(" AND name = ").push_bind(name);
            }
        };
        let tables: &[Table] = if is_workspace { &[CALLS, RUNS, FILES] } else { &[CALLS] };
        for table in tables {
            while !self.delete_batch(table, workspace, &push_condition).await?.is_empty() {}
        }
        if is_workspace {
            self.remove_abandoned_saves().await?;
            for table in ["sessions", "goals", "rated_runs"] {
                while self.delete_small_rows(table, workspace).await? > 0 {}
            }
        }
        let query = sqlx::query("DELETE FROM deletions WHERE workspace = $1 AND kind = $2 AND name = $3 AND last = $4");
        let query = query.bind(workspace).bind(kind).bind(name).bind(last);
        self.erasing(async { Ok(query.execute(&self.database).await.map(drop)?) }).await
    }

    /// Deletes one batch each of the finished runs, uploads and calls that began before this time. Returns their ids.
    pub async fn expire(&self, workspace: &Name, before: Time) -> Result<Vec<Name>, StoreError> {
        let mut expired = Vec::new();
        for table in &[CALLS, RUNS, FILES] {
            let is_old = |query: &mut Query| {
                query.push(format_args!(" AND {} AND id < ", table.is_finished)).push_bind(id_at(before));
            };
            expired.extend(self.delete_batch(table, workspace, &is_old).await?);
        }
        let refusals = sqlx::query("DELETE FROM refusals WHERE workspace = $1 AND id < $2").bind(&**workspace);
        refusals.bind(id_at(before)).execute(&self.database).await?;
        if !expired.is_empty() {
            self.clear_wal().await;
        }
        Ok(expired)
    }

    /// Deletes one batch of the matching rows and their packs. Returns the deleted ids, or none if no rows match.
    async fn delete_batch(
        &self,
        table: &Table,
        workspace: &str,
        push_condition: &(dyn Fn(&mut Query) + Sync),
    ) -> Result<Vec<Name>, StoreError> {
        let Table { name, size, may_have_pack, order, .. } = table;
        let mut select = Query::new(format!(
            "SELECT id, CAST({size} AS BIGINT), CAST(CASE WHEN {may_have_pack} THEN 1 ELSE 0 END AS BIGINT)
             FROM {name} WHERE workspace = "
        ));
        push_condition(select.push_bind(workspace));
        select.push(format_args!(" {order} LIMIT {}", self.batch_rows()));
        let reader = self.readers.for_workspace(workspace).await;
        let rows = select.build().fetch_all(reader.database).await?;
        drop(reader);

        let mut ids = Vec::<Name>::new();
        let mut packs = Vec::new();
        let mut bytes = 0;
        for row in rows {
            let id: Name = row.try_get::<String, _>(0)?.parse().map_err(std::io::Error::other)?;
            if row.try_get::<i64, _>(2)? == 1 {
                packs.push(id.clone());
            }
            self.output_indexes.remove(&id);
            ids.push(id);
            bytes += row.try_get::<i64, _>(1)?;
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        if ids.is_empty() {
            return Ok(ids);
        }
        self.remove_packs(&packs).await?;
        let mut delete = Query::new(format!("DELETE FROM {name} WHERE id IN (NULL"));
        for id in &ids {
            delete.push(", ").push_bind(&**id);
        }
        delete.push(")");
        self.erasing(async { Ok(delete.build().execute(&self.database).await?) }).await?;
        Ok(ids)
    }

    /// Deletes one batch of a workspace's rows from a table, and returns how many it deleted.
    async fn delete_small_rows(&self, table: &str, workspace: &str) -> Result<u64, StoreError> {
        let row = if self.is_shared() { "ctid" } else { "rowid" };
        let some = format!("SELECT {row} FROM {table} WHERE workspace = $1 LIMIT {}", self.batch_rows());
        let query = sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE {row} IN ({some})"))).bind(workspace);
        self.erasing(async { Ok(query.execute(&self.database).await?.rows_affected()) }).await
    }

    fn batch_rows(&self) -> i64 {
        let is_short = self.eraser.as_ref().is_some_and(|eraser| eraser.is_disk_low());
        if is_short { BATCH_ROWS_ON_A_FULL_DISK } else { BATCH_ROWS }
    }
}

/// Records a pending deletion. It covers only the rows that exist now, so that a new workspace, hook or action with the
/// same name keeps its own rows.
pub(super) async fn note_deletion(
    transaction: &mut Transaction,
    workspace: &str,
    kind: Kind,
    name: &str,
) -> Result<(), StoreError> {
    let query = "INSERT INTO deletions (workspace, kind, name, last) VALUES ($1, $2, $3, (
                     SELECT coalesce(max(id), '') FROM (
                         SELECT max(id) AS id FROM runs UNION ALL SELECT max(id) FROM files UNION ALL SELECT max(id) FROM calls
                     ) AS newest
                 )) ON CONFLICT (workspace, kind, name) DO UPDATE SET last = excluded.last";
    sqlx::query(query).bind(workspace).bind(kind.to_string()).bind(name).execute(&mut **transaction).await?;
    Ok(())
}
