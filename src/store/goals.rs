//! Stores the latest verdict on each goal of an agent's session.

use sha2::{Digest, Sha256};

use super::{Json, Query, Store, StoreError, push_page};
use crate::model::{Goal, Name};

/// Hashes a caller's text for use as a key, because the text may be too long for an index or contain a NUL.
fn key(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

impl Store {
    /// Stores a verdict, and returns the one that it replaces, if any.
    pub async fn keep_goal(&self, workspace: &Name, goal: &Goal) -> Result<Option<Goal>, StoreError> {
        let [agent, session] = [&goal.agent_id, &goal.session_id].map(|id| key(id.as_deref().unwrap_or_default()));
        let upsert = |change: &str| {
            let query = format!(
                "INSERT INTO goals (id, workspace, agent, session, goal, record) VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (workspace, agent, session, goal) DO UPDATE SET {change} RETURNING record"
            );
            let query =
                sqlx::query_scalar::<_, Json<Goal>>(sqlx::AssertSqlSafe(query)).bind(&*goal.id).bind(&**workspace);
            query.bind(&agent).bind(&session).bind(key(&goal.goal)).bind(Json(goal))
        };
        // The first upsert locks the row, even if it is new,
        // so that only one of two concurrent verdicts counts as the first.
        let mut transaction = self.database.begin().await?;
        let Json(earlier) = upsert("id = goals.id").fetch_one(&mut *transaction).await?;
        upsert("id = $1, record = $6").fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(Some(earlier).filter(|earlier| earlier.id != goal.id))
    }

    /// Lists goals, most recently checked first.
    pub async fn goals(
        &self,
        workspace: &Name,
        (agent, session): (Option<&str>, Option<&str>),
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Goal>, StoreError> {
        let mut query = Query::new("SELECT record FROM goals WHERE workspace = ");
        query.push_bind(&**workspace);
        for (column, value) in [("agent", agent), ("session", session)] {
            if let Some(value) = value {
                query.push(format_args!(" AND {column} = ")).push_bind(key(value));
            }
        }
        push_page(&mut query, before, count);
        self.fetch_json(workspace, query).await
    }
}
