use sqlx::types::Json;

use super::{Query, Store, StoreError, push_page};
use crate::model::{Goal, Name};

impl Store {
    /// Returns the verdict that it replaces.
    pub async fn keep_goal(&self, workspace: &Name, goal: &Goal) -> Result<Option<Goal>, StoreError> {
        let [agent, session] = [&goal.agent_id, &goal.session_id].map(|id| id.as_deref().unwrap_or_default());
        let mut transaction = self.database.begin().await?;
        let query =
            "DELETE FROM goals WHERE workspace = $1 AND agent = $2 AND session = $3 AND goal = $4 RETURNING record";
        let query = sqlx::query_scalar(query).bind(&**workspace).bind(agent).bind(session).bind(&goal.goal);
        let earlier: Option<Json<Goal>> = query.fetch_optional(&mut *transaction).await?;
        let query = sqlx::query("INSERT INTO goals VALUES ($1, $2, $3, $4, $5, $6)").bind(&*goal.id).bind(&**workspace);
        query.bind(agent).bind(session).bind(&goal.goal).bind(Json(goal)).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(earlier.map(|Json(goal)| goal))
    }

    /// The last checked first.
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
                query.push(format_args!(" AND {column} = ")).push_bind(value);
            }
        }
        push_page(&mut query, before, count);
        self.fetch_json(query).await
    }
}
