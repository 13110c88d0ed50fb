//! Stores and queries the records of runs.

use sqlx::any::AnyArguments;
use sqlx::{Any, AssertSqlSafe, Row};

use super::{Json, Query, Store, StoreError, insights, is_abandoned, or_empty, push_page, without_nul};
use crate::model::{IdempotencyKey, Name, Run, RunFilter, RunSummary, Status, Time};

/// An idempotency key and the digest of its request, by which a repeated request finds the original run.
pub struct Retry {
    pub key: IdempotencyKey,
    pub request_digest: String,
}

type BoundQuery = sqlx::query::Query<'static, Any, AnyArguments>;

impl Store {
    /// Inserts a run's record. Returns false, and stores nothing, if the caller has already used the idempotency key.
    ///
    /// Every record survives a crash of the service. With `is_durable`, the insert also waits for the disk, which is
    /// needed only if the caller may ask for the run again.
    pub async fn insert_run(
        &self,
        run: &Run,
        code: &str,
        retry: Option<&Retry>,
        is_durable: bool,
    ) -> Result<bool, StoreError> {
        let statement = "INSERT INTO runs (
                             id, workspace, chat, message, status, summary, record, code, agent, idempotency_key,
                             request_digest, environment, created, owner, output_count, duration_ms, bytes
                         ) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, 0, 0, 0)
                         ON CONFLICT DO NOTHING";
        let summary = &run.summary;
        let query = self
            .query_syncing_if(is_durable, statement)
            .bind(&*summary.id)
            .bind(&*summary.workspace)
            .bind(&*summary.chat)
            .bind(&*summary.message)
            .bind(summary.status.to_string())
            .bind(Json(summary))
            .bind(Json(run))
            .bind(&*without_nul(code))
            .bind(or_empty(&summary.agent))
            .bind(retry.map(|retry| &*retry.key))
            .bind(retry.map(|retry| &retry.request_digest))
            .bind(&*summary.environment)
            .bind(summary.created_at.0.as_second())
            .bind(&*self.replica);
        Ok(self.execute_and_keep_syncing(query).await? > 0 || retry.is_none())
    }

    /// Stores the code and the environment of a run whose record was inserted before its hooks could rewrite them.
    ///
    /// Returns false, and stores nothing, if another replica has taken over the run.
    pub async fn set_code_of_run(&self, run: &Run, code: &str) -> Result<bool, StoreError> {
        let statement =
            "UPDATE runs SET code = $3, environment = $4, summary = $5, record = $6 WHERE id = $1 AND owner = $2";
        let query = self
            .query_syncing_if(false, statement)
            .bind(&*run.summary.id)
            .bind(&*self.replica)
            .bind(&*without_nul(code))
            .bind(&*run.summary.environment)
            .bind(Json(&run.summary))
            .bind(Json(run));
        Ok(self.execute_and_keep_syncing(query).await? > 0)
    }

    /// On SQLite, a write that is not durable does not wait for the disk. Run it with `execute_and_keep_syncing`.
    pub(super) fn query_syncing_if(&self, is_durable: bool, statement: &str) -> BoundQuery {
        sqlx::query(AssertSqlSafe(match is_durable || self.is_shared() {
            true => statement.to_owned(),
            false => format!("PRAGMA synchronous = NORMAL; {statement}; PRAGMA synchronous = FULL"),
        }))
    }

    /// Returns the number of changed rows.
    pub(super) async fn execute_and_keep_syncing(&self, query: BoundQuery) -> Result<u64, StoreError> {
        let mut connection = self.database.acquire().await?;
        let executed = query.execute(&mut *connection).await;
        if executed.is_err() && !self.is_shared() {
            // The failure may have skipped the last statement, which restores this setting.
            sqlx::query("PRAGMA synchronous = FULL").execute(&mut *connection).await?;
        }
        Ok(executed?.rows_affected())
    }

    /// Returns false, and stores nothing, if another replica has declared this one dead and taken over the run.
    pub async fn update_run(&self, run: &Run) -> Result<bool, StoreError> {
        self.update_run_of(&self.replica, run).await
    }

    async fn update_run_of(&self, owner: &str, run: &Run) -> Result<bool, StoreError> {
        let query =
            "UPDATE runs SET status = $3, summary = $4, record = $5, output_count = $6, duration_ms = $7, bytes = $8
                     WHERE id = $1 AND owner = $2";
        let update = || {
            sqlx::query(query)
                .bind(&*run.summary.id)
                .bind(owner)
                .bind(run.summary.status.to_string())
                .bind(Json(&run.summary))
                .bind(Json(run))
                .bind(run.outputs.len() as i64)
                .bind(run.summary.duration_ms as i64)
                .bind(run.output_bytes() as i64)
                .execute(&self.database)
        };
        Ok(self.retry_write(update).await?.rows_affected() == 1)
    }

    /// Finds the run with this idempotency key, and returns its id and the digest of its request.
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
        Ok(self.fetch_json(workspace, select_one("record", workspace, id)).await?.pop())
    }

    /// Reads only the summary, which is fast however large the full record is.
    pub async fn run_summary(&self, workspace: &Name, id: &Name) -> Result<Option<RunSummary>, StoreError> {
        Ok(self.fetch_json(workspace, select_one("summary", workspace, id)).await?.pop())
    }

    pub async fn code_of_run(&self, workspace: &Name, id: &Name) -> Result<String, StoreError> {
        let reader = self.readers.for_workspace(workspace).await;
        Ok(select_one("code", workspace, id).build().fetch_one(reader.database).await?.try_get(0)?)
    }

    /// Counts the runs since `start`, in periods of `seconds`.
    /// Each row is (period number, status, duration in ms, count).
    pub async fn count_runs(
        &self,
        workspace: &Name,
        start: Time,
        seconds: i64,
    ) -> Result<Vec<(usize, Status, u64, u64)>, StoreError> {
        let query = "SELECT (created - $2) / $3, status, duration_ms, count(*) FROM runs
                     WHERE workspace = $1 AND id >= $4 AND created >= $2 GROUP BY 1, 2, 3";
        let query =
            sqlx::query_as(query).bind(&**workspace).bind(start.0.as_second()).bind(seconds).bind(super::id_at(start));
        let reader = self.readers.for_workspace(workspace).await;
        let rows: Vec<(i64, String, i64, i64)> = query.fetch_all(reader.database).await?;
        let read = |(period, status, duration, count): (i64, String, i64, i64)| {
            Some((period as usize, status.parse().ok()?, duration as u64, count as u64))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// Lists runs, newest first.
    pub async fn runs(
        &self,
        workspace: &Name,
        filter: &RunFilter,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<RunSummary>, StoreError> {
        self.fetch_json(workspace, self.select_page(workspace, filter, "", before, count)).await
    }

    /// `more` has further conditions.
    fn select_page(
        &self,
        workspace: &Name,
        filter: &RunFilter,
        more: &str,
        before: Option<&str>,
        count: usize,
    ) -> Query {
        let search = filter.search.as_deref().filter(|search| !search.trim().is_empty());
        let tables = match search {
            None => "runs",
            Some(_) if self.is_shared() => "runs JOIN run_words ON run = id",
            // In this order, SQLite walks the index from the newest run, and stops once the page is full.
            Some(_) => "run_words CROSS JOIN indexed_runs ON number = run_words.rowid CROSS JOIN runs ON id = run",
        };
        let mut query = select("summary", tables, workspace, filter);
        query.push(more);
        match search {
            None => push_page(&mut query, before, count),
            Some(search) if self.is_shared() => {
                let terms = insights::query_for(workspace, search, filter, [" & ", " | "]);
                push_page(query.push(" AND words @@ CAST(").push_bind(terms).push(" AS tsquery)"), before, count);
            }
            Some(search) => {
                let terms = insights::query_for(workspace, search, filter, [" AND ", " OR "]);
                let ends = [filter.until.map(insights::number_at), before.map(|id| insights::number_of(id).end)];
                query.push(" AND run_words MATCH ").push_bind(terms);
                query.push(" AND run_words.rowid >= ").push_bind(filter.since.map_or(0, insights::number_at));
                query.push(" AND run_words.rowid < ").push_bind(ends.into_iter().flatten().min().unwrap_or(i64::MAX));
                if let Some(before) = before {
                    query.push(" AND id < ").push_bind(&*without_nul(before));
                }
                query.push(" ORDER BY run_words.rowid DESC LIMIT ").push_bind(count as i64);
            }
        }
        query
    }

    pub async fn newest_run_with_outputs(
        &self,
        workspace: &Name,
        filter: &RunFilter,
        before: Option<&str>,
    ) -> Result<Option<RunSummary>, StoreError> {
        let query = self.select_page(workspace, filter, " AND output_count > 0", before, 1);
        Ok(self.fetch_json(workspace, query).await?.pop())
    }

    /// Deletes the record of a run that was refused after it had been inserted. Such a run has stored nothing else.
    pub async fn withdraw_run(&self, id: &Name) -> Result<(), StoreError> {
        sqlx::query("DELETE FROM runs WHERE id = $1 AND owner = $2")
            .bind(&**id)
            .bind(&*self.replica)
            .execute(&self.database)
            .await?;
        Ok(())
    }

    /// Marks the unfinished runs of dead processes as lost. Each run's owner is cleared first, so that an owner that
    /// turns out to be alive can no longer store a result.
    pub async fn settle_abandoned_runs(&self) -> Result<(), StoreError> {
        let query =
            concat!("UPDATE runs SET owner = '' WHERE status = 'running' AND ", is_abandoned!(), " RETURNING record");
        let query = sqlx::query_scalar::<_, Json<Run>>(query).bind(&*self.replica);
        let runs = query.fetch_all(&self.database).await?;
        self.discard_packs(&Vec::from_iter(runs.iter().map(|Json(run)| run.summary.id.clone()))).await;
        for Json(mut run) in runs {
            run.mark_lost("The service ended before the run did.".to_owned());
            self.update_run_of("", &run).await?;
        }
        Ok(())
    }
}

fn select_one(column: &str, workspace: &Name, id: &Name) -> Query {
    let mut query = select(column, "runs", workspace, &RunFilter::default());
    query.push(" AND id = ").push_bind(&**id);
    query
}

fn select(column: &str, tables: &str, workspace: &Name, filter: &RunFilter) -> Query {
    let mut query = Query::new(format!("SELECT {column} FROM {tables} WHERE workspace = "));
    query.push_bind(&**workspace);
    // The index on `agent` is partial, so it is used only if the query repeats its condition, `agent <> ''`.
    for (test, value) in [
        ("chat", &filter.chat),
        ("message", &filter.message),
        ("agent <> '' AND agent", &filter.agent),
        ("environment", &filter.environment),
    ] {
        if let Some(value) = value {
            query.push(format_args!(" AND {test} = ")).push_bind(&**value);
        }
    }
    for (test, time) in [(">=", filter.since), ("<", filter.until)] {
        if let Some(time) = time {
            query.push(format_args!(" AND id {test} ")).push_bind(super::id_at(time));
        }
    }
    if let Some(status) = filter.status {
        query.push(if status == Status::Succeeded { "" } else { " AND status <> 'succeeded'" });
        query.push(" AND status = ").push_bind(if status.has_ended() { status } else { Status::Running }.to_string());
    }
    query
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Limits;

    #[tokio::test]
    async fn a_record_that_does_not_wait_for_the_disk_leaves_later_writes_durable() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Default::default()).await.unwrap();
        let refusal =
            "CREATE TRIGGER t BEFORE INSERT ON runs WHEN new.code = 'bad' BEGIN SELECT RAISE(FAIL, 'no'); END";
        sqlx::query(refusal).execute(&store.database).await.unwrap();
        for code in ["good", "good", "bad", "good"] {
            let run = Run::new(Name::default(), Name::default(), Name::default(), Name::default(), Limits::DEFAULT);
            assert_eq!(store.insert_run(&run, code, None, false).await.is_ok(), code == "good");
            assert_eq!(sqlx::query_scalar::<_, i64>("PRAGMA synchronous").fetch_one(&store.database).await.unwrap(), 2);
        }
    }
}
