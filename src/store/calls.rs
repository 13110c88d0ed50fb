//! The calls of hooks and actions: both the queue of waiting calls and the records of finished ones.

use sqlx::Row;

use super::{Json, Query, Store, StoreError, Transaction, is_abandoned, push_page, without_nul};
use crate::model::{Call, CallStatus, Event, HandlerId, Kind, Name};

/// A call to store: its hook or action, its record, and its event as JSON if the event should be kept.
pub type NewCall<'a> = (&'a HandlerId, &'a Call, Option<&'a str>);

impl Store {
    /// Inserts the calls in one transaction.
    pub async fn insert_calls(&self, calls: &[NewCall<'_>]) -> Result<(), StoreError> {
        if calls.is_empty() {
            return Ok(());
        }
        let mut transaction = self.database.begin().await?;
        for call in calls {
            insert(&mut transaction, &self.replica, call).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Updates a call only if its stored status is `from`, and returns whether it was.
    /// The stored event is dropped when the call succeeds.
    pub async fn advance_call(&self, call: &Call, from: CallStatus) -> Result<bool, StoreError> {
        advance(&self.database, call, from).await
    }

    pub async fn call(&self, handler: &HandlerId, id: &Name) -> Result<Option<(Call, Option<Event>)>, StoreError> {
        let mut query = select("record, event", handler);
        query.push(" AND id = ").push_bind(&**id);
        let reader = self.readers.for_workspace(&handler.workspace).await;
        let Some(row) = query.build().fetch_optional(reader.database).await? else { return Ok(None) };
        let (Json(call), fields): (Json<Call>, Option<_>) = (row.try_get(0)?, row.try_get(1)?);
        let event = fields.map(|Json(fields)| Event::new(call.event, fields));
        Ok(Some((call, event)))
    }

    /// Lists the calls of a hook or an action, newest first.
    pub async fn calls(
        &self,
        handler: &HandlerId,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Call>, StoreError> {
        let mut query = select("record", handler);
        push_page(&mut query, before, count);
        self.fetch_json(&handler.workspace, query).await
    }

    /// Takes over the unfinished calls of processes that have died. Running calls are marked as lost, and queued calls
    /// are returned, oldest first.
    pub async fn adopt_abandoned_calls(&self) -> Result<Vec<(HandlerId, Name)>, StoreError> {
        let query = concat!(
            "UPDATE calls SET owner = $1 WHERE status IN ('queued', 'running') AND ",
            is_abandoned!(),
            " RETURNING workspace, name, record"
        );
        let mut transaction = self.database.begin().await?;
        let rows: Vec<(String, String, Json<Call>)> =
            sqlx::query_as(query).bind(&*self.replica).fetch_all(&mut *transaction).await?;
        let mut queued = Vec::new();
        for (workspace, name, Json(mut call)) in rows {
            if call.status == CallStatus::Running {
                call.end(CallStatus::Lost, "The service ended before the call did.");
                advance(&mut *transaction, &call, CallStatus::Running).await?;
            } else if let (Ok(workspace), Ok(name)) = (workspace.parse(), name.parse()) {
                queued.push((HandlerId { workspace, kind: call.event.kind(), name }, call.id));
            }
        }
        transaction.commit().await?;
        queued.sort_by(|(_, one), (_, other)| one.cmp(other));
        Ok(queued)
    }

    /// Registers a schedule, and returns the time up to which its calls have been queued.
    /// A new or changed schedule starts at `now`.
    pub async fn note_schedule(&self, action: &HandlerId, schedule: &str, now: i64) -> Result<i64, StoreError> {
        let query = "INSERT INTO schedules (workspace, name, schedule, served_until)
             VALUES ($1, $2, $3, $4) ON CONFLICT (workspace, name) DO UPDATE SET schedule = $3,
                     served_until = CASE schedules.schedule WHEN $3 THEN schedules.served_until ELSE $4 END
                     RETURNING served_until";
        let query = sqlx::query_scalar(query).bind(&*action.workspace).bind(&*action.name).bind(schedule).bind(now);
        Ok(query.fetch_one(&self.database).await?)
    }

    /// Queues the call that is due at `time`.
    /// Returns false, and stores nothing, if the schedule has already reached it.
    pub async fn insert_scheduled_call(&self, call: NewCall<'_>, time: i64) -> Result<bool, StoreError> {
        let mut transaction = self.database.begin().await?;
        let query = "UPDATE schedules SET served_until = $3 WHERE workspace = $1 AND name = $2 AND served_until < $3";
        let query = sqlx::query(query).bind(&*call.0.workspace).bind(&*call.0.name).bind(time);
        let is_new = query.execute(&mut *transaction).await?.rows_affected() == 1;
        if is_new {
            insert(&mut transaction, &self.replica, &call).await?;
        }
        transaction.commit().await?;
        Ok(is_new)
    }

    pub async fn workspaces_with(&self, kind: Kind) -> Result<Vec<Name>, StoreError> {
        let query = sqlx::query_scalar("SELECT DISTINCT workspace FROM definitions WHERE kind = $1");
        let names: Vec<String> = query.bind(kind.to_string()).fetch_all(&self.database).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

/// Stores nothing if the hook or action has been deleted in the meantime.
async fn insert(
    transaction: &mut Transaction,
    owner: &str,
    &(handler, call, event): &NewCall<'_>,
) -> Result<(), StoreError> {
    let query = "INSERT INTO calls (id, workspace, kind, name, status, record, event, owner, tool_call)
                 SELECT $1, workspace, kind, name, $5, $6, $7, $8, $9 FROM definitions
                 WHERE workspace = $2 AND kind = $3 AND name = $4";
    let query = sqlx::query(query).bind(&*call.id).bind(&*handler.workspace).bind(handler.kind.to_string());
    let query = query.bind(&*handler.name).bind(call.status.to_string()).bind(Json(call)).bind(event);
    let tool_call = call.tool_call_id.as_deref().map(|id| without_nul(id).into_owned());
    query.bind(owner).bind(tool_call).execute(&mut **transaction).await?;
    Ok(())
}

async fn advance(database: impl sqlx::AnyExecutor<'_>, call: &Call, from: CallStatus) -> Result<bool, StoreError> {
    let query = "UPDATE calls SET status = $2, record = $3, event = CASE $2 WHEN 'succeeded' THEN NULL ELSE event END
                 WHERE id = $1 AND status = $4";
    let query = sqlx::query(query).bind(&*call.id).bind(call.status.to_string()).bind(Json(call));
    Ok(query.bind(from.to_string()).execute(database).await?.rows_affected() == 1)
}

fn select(columns: &str, handler: &HandlerId) -> Query {
    let mut query = Query::new(format!("SELECT {columns} FROM calls"));
    super::push_handler(&mut query, handler);
    query
}
