use sqlx::types::Json;

use super::{Query, Store, StoreError, or_empty, push_page};
use crate::model::{AuditEntry, IdempotencyKey, Name, Run, RunFilter, RunSummary};

/// What lets a repeated request find its run.
pub struct Retry {
    pub key: IdempotencyKey,
    pub request_digest: String,
}

impl Store {
    /// False, and nothing is stored, if the caller has used the key already.
    pub async fn insert_run(&self, run: &Run, code: &str, retry: Option<&Retry>) -> Result<bool, StoreError> {
        let summary = &run.summary;
        let inserted = sqlx::query(
            "INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 0) ON CONFLICT DO NOTHING",
        )
        .bind(&*summary.id)
        .bind(&*summary.workspace)
        .bind(&*summary.chat)
        .bind(&*summary.message)
        .bind(summary.status.to_string())
        .bind(Json(summary))
        .bind(Json(run))
        .bind(code)
        .bind(or_empty(&summary.agent))
        .bind(retry.map(|retry| &*retry.key))
        .bind(retry.map(|retry| &retry.request_digest))
        .execute(&self.database)
        .await?;
        Ok(inserted.rows_affected() == 1)
    }

    pub async fn update_run(&self, run: &Run) -> Result<(), StoreError> {
        sqlx::query("UPDATE runs SET status = $2, summary = $3, record = $4, output_count = $5 WHERE id = $1")
            .bind(&*run.summary.id)
            .bind(run.summary.status.to_string())
            .bind(Json(&run.summary))
            .bind(Json(run))
            .bind(run.outputs.len() as i64)
            .execute(&self.database)
            .await?;
        Ok(())
    }

    /// The run's id, and its request's digest.
    pub async fn run_with_key(
        &self,
        workspace: &Name,
        agent: &Option<Name>,
        key: &IdempotencyKey,
    ) -> Result<Option<(Name, String)>, StoreError> {
        let query =
            "SELECT summary, request_digest FROM runs WHERE workspace = $1 AND agent = $2 AND idempotency_key = $3";
        let query = sqlx::query_as(query).bind(&**workspace).bind(or_empty(agent)).bind(&**key);
        let found: Option<(Json<RunSummary>, String)> = query.fetch_optional(&self.database).await?;
        Ok(found.map(|(Json(summary), digest)| (summary.id, digest)))
    }

    pub async fn run(&self, workspace: &Name, id: &Name) -> Result<Option<Run>, StoreError> {
        let query = sqlx::query_scalar("SELECT record FROM runs WHERE workspace = $1 AND id = $2");
        let found: Option<Json<Run>> = query.bind(&**workspace).bind(&**id).fetch_optional(&self.database).await?;
        Ok(found.map(|Json(run)| run))
    }

    /// Newest first.
    pub async fn runs(
        &self,
        workspace: &Name,
        filter: &RunFilter,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<RunSummary>, StoreError> {
        let mut query = select("summary", workspace, filter);
        push_page(&mut query, before, count);
        self.fetch_json(query).await
    }

    /// One at a time, since a record may be large.
    pub async fn newest_run_with_outputs(
        &self,
        workspace: &Name,
        filter: &RunFilter,
        before: Option<&str>,
    ) -> Result<Option<Run>, StoreError> {
        let mut query = select("record", workspace, filter);
        push_page(query.push(" AND output_count > 0"), before, 1);
        Ok(self.fetch_json(query).await?.pop())
    }

    /// The outputs go first: a crash in between leaves a record to delete again, not bytes that nothing names.
    pub async fn delete_run(&self, id: &Name, audit: &[AuditEntry]) -> Result<(), StoreError> {
        self.remove_pack(id).await?;
        let mut transaction = self.begin_audited(audit).await?;
        sqlx::query("DELETE FROM runs WHERE id = $1").bind(&**id).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// For a service that has just started: whatever still says `running` was cut off.
    pub async fn settle_unfinished_runs(&self) -> Result<(), StoreError> {
        let query = sqlx::query_scalar::<_, Json<Run>>("SELECT record FROM runs WHERE status = 'running'");
        for Json(mut run) in query.fetch_all(&self.database).await? {
            self.remove_pack(&run.summary.id).await?;
            run.mark_lost("The service ended before the run did.".to_owned());
            self.update_run(&run).await?;
        }
        Ok(())
    }
}

fn select(column: &str, workspace: &Name, filter: &RunFilter) -> Query {
    let mut query = Query::new(format!("SELECT {column} FROM runs WHERE workspace = "));
    query.push_bind(&**workspace);
    // The index of agents is used only where the query repeats its condition.
    for (test, value) in
        [("chat", &filter.chat), ("message", &filter.message), ("agent <> '' AND agent", &filter.agent)]
    {
        if let Some(value) = value {
            query.push(format_args!(" AND {test} = ")).push_bind(&**value);
        }
    }
    query
}
