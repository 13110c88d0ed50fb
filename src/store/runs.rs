use sqlx::types::Json;

use super::{Store, StoreError};
use crate::model::{Name, Run, RunFilter, RunSummary};

impl Store {
    pub async fn insert_run(&self, run: &Run, code: &str) -> Result<(), StoreError> {
        let summary = &run.summary;
        sqlx::query("INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
            .bind(&*summary.id)
            .bind(&*summary.workspace)
            .bind(&*summary.chat)
            .bind(&*summary.message)
            .bind(summary.status.to_string())
            .bind(Json(summary))
            .bind(Json(run))
            .bind(code)
            .execute(&self.database)
            .await?;
        Ok(())
    }

    pub async fn update_run(&self, run: &Run) -> Result<(), StoreError> {
        sqlx::query("UPDATE runs SET status = $2, summary = $3, record = $4 WHERE id = $1")
            .bind(&*run.summary.id)
            .bind(run.summary.status.to_string())
            .bind(Json(&run.summary))
            .bind(Json(run))
            .execute(&self.database)
            .await?;
        Ok(())
    }

    pub async fn run(&self, workspace: &Name, id: &Name) -> Result<Option<Run>, StoreError> {
        let query = sqlx::query_scalar("SELECT record FROM runs WHERE workspace = $1 AND id = $2");
        let found: Option<Json<Run>> = query.bind(&**workspace).bind(&**id).fetch_optional(&self.database).await?;
        Ok(found.map(|Json(run)| run))
    }

    /// Newest first.
    pub async fn runs(&self, workspace: &Name, filter: &RunFilter) -> Result<Vec<RunSummary>, StoreError> {
        let mut query = sqlx::QueryBuilder::new("SELECT summary FROM runs WHERE workspace = ");
        query.push_bind(&**workspace);
        for (test, value) in [("chat =", &filter.chat), ("message =", &filter.message), ("id <", &filter.before)] {
            if let Some(value) = value {
                query.push(format_args!(" AND {test} ")).push_bind(&**value);
            }
        }
        query.push(" ORDER BY id DESC LIMIT ").push_bind(i64::from(filter.limit));
        let found: Vec<Json<RunSummary>> = query.build_query_scalar().fetch_all(&self.database).await?;
        Ok(found.into_iter().map(|Json(summary)| summary).collect())
    }

    /// The outputs go first: a crash in between leaves a record to delete again, not bytes that nothing names.
    pub async fn delete_run(&self, id: &Name) -> Result<(), StoreError> {
        self.remove_pack(id).await?;
        sqlx::query("DELETE FROM runs WHERE id = $1").bind(&**id).execute(&self.database).await?;
        Ok(())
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
