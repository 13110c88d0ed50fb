//! Upgrades call records from schema version 7, after a database is migrated or an old backup is restored.
//!
//! That version kept copies of the results that hooks had withheld or rewritten, and did not link a call to its run.

use std::collections::BTreeMap;

use serde_json::Value;
use sqlx::AssertSqlSafe;

use super::{Json, Store, StoreError, Transaction};
use crate::model::{Call, Run, Status};

const IS_ABOUT_A_RESULT: &str = r#"kind = 'hook'
    AND (record LIKE '%"event":"PostToolUse"%' OR record LIKE '%"event":"AfterShellExecution"%')"#;
const IS_DENIAL: &str = r#"status = 'denied' OR (status IN ('failed', 'timed_out', 'lost') AND EXISTS (
    SELECT 1 FROM definitions AS hook WHERE hook.workspace = calls.workspace AND hook.kind = 'hook'
    AND hook.name = calls.name AND hook.document LIKE '%"on_error":"deny"%'
))"#;
const IS_REWRITE: &str = "lower(replace(record, '_', '')) LIKE '%updatedtooloutput%'";
/// Sorts after every id.
const ALL_CALLS: &str = "~";

impl Store {
    pub(super) async fn finish_upgrade(&self) -> Result<(), StoreError> {
        let mut transaction = self.database.begin().await?;
        let marker = sqlx::query("DELETE FROM settings WHERE name = 'calls_to_upgrade'");
        if marker.execute(&mut *transaction).await?.rows_affected() == 1 {
            self.upgrade_calls(&mut transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn upgrade_calls(&self, transaction: &mut Transaction) -> Result<(), StoreError> {
        // Postgres's JSON functions reject a record that has a NUL in any string,
        // so a regular expression is used there.
        let link = match self.is_shared() {
            true => r#"UPDATE calls SET tool_call = substring(record FROM '"tool_call_id":"([^"\\]*)"')"#,
            false => "UPDATE calls SET tool_call = record ->> '$.tool_call_id'",
        };
        sqlx::query(link).execute(&mut **transaction).await?;

        // For each workspace and tool call, the id of the last call that saw the withheld result. After a denial that
        // means all calls, because async hooks saw the result too.
        let mut last_to_see = BTreeMap::new();
        for (test, is_denial) in [(IS_REWRITE, false), (IS_DENIAL, true)] {
            let query = format!(
                "SELECT id, workspace, tool_call FROM calls WHERE {IS_ABOUT_A_RESULT} AND ({test}) ORDER BY id"
            );
            let rows: Vec<(String, String, Option<String>)> =
                sqlx::query_as(AssertSqlSafe(query)).fetch_all(&mut **transaction).await?;
            for (id, workspace, tool_call) in rows {
                match tool_call {
                    Some(tool_call) => {
                        last_to_see.insert((workspace, tool_call), if is_denial { ALL_CALLS.to_owned() } else { id });
                    }
                    None => withhold_in_call(transaction, &id).await?,
                }
            }
        }
        for ((workspace, tool_call), last) in &last_to_see {
            let query = format!(
                "SELECT id FROM calls WHERE workspace = $1 AND tool_call = $2 AND id <= $3 AND {IS_ABOUT_A_RESULT}"
            );
            let query =
                sqlx::query_scalar::<_, String>(AssertSqlSafe(query)).bind(workspace).bind(tool_call).bind(last);
            for id in query.fetch_all(&mut **transaction).await? {
                withhold_in_call(transaction, &id).await?;
            }
            withhold_in_run(transaction, workspace, tool_call).await?;
        }
        Ok(())
    }
}

async fn withhold_in_call(transaction: &mut Transaction, id: &str) -> Result<(), StoreError> {
    let query = sqlx::query_as("SELECT record, event FROM calls WHERE id = $1").bind(id);
    let (Json(mut call), event): (Json<Call>, Option<Json<Value>>) = query.fetch_one(&mut **transaction).await?;
    call.withhold_output();
    let event = event.map(|Json(mut fields)| {
        fields["result"] = Value::Null;
        fields.to_string()
    });
    let query = sqlx::query("UPDATE calls SET record = $2, event = $3 WHERE id = $1");
    query.bind(id).bind(Json(call)).bind(event).execute(&mut **transaction).await?;
    Ok(())
}

/// Removes a guard's crash message from a run's reason, because it may quote the result that the guard was reading.
async fn withhold_in_run(transaction: &mut Transaction, workspace: &str, id: &str) -> Result<(), StoreError> {
    let query = sqlx::query_scalar("SELECT record FROM runs WHERE workspace = $1 AND id = $2").bind(workspace).bind(id);
    let Some(Json::<Run>(mut run)) = query.fetch_optional(&mut **transaction).await? else { return Ok(()) };
    let reason = run.reason.take().unwrap_or_default();
    if run.summary.status == Status::Denied && reason.starts_with("Denied, since the hook") {
        run.reason = Some(reason.split(": ").take(2).collect::<Vec<_>>().join(": "));
        sqlx::query("UPDATE runs SET record = $2 WHERE id = $1")
            .bind(id)
            .bind(Json(run))
            .execute(&mut **transaction)
            .await?;
    }
    Ok(())
}
