//! Stores what outlives a session's process: its fixed settings, why its state was last lost, and its latest save.

mod saves;

pub use saves::Save;
pub(super) use saves::label_of_save;
use sqlx::any::AnyArguments;
use sqlx::{Any, Row};

use super::{Json, Query, Store, StoreError, or_empty, without_nul};
use crate::model::{ListedSession, Name, SessionKey, SessionTerms, Time};

/// Binds the session's workspace, agent and chat to `$1`, `$2` and `$3`.
fn about(key: &SessionKey, statement: &'static str) -> sqlx::query::Query<'static, Any, AnyArguments> {
    sqlx::query(statement).bind(&*key.workspace).bind(or_empty(&key.agent)).bind(&*key.chat)
}

impl Store {
    /// Why the session's last process ended, if it has had one.
    pub async fn session_ending(&self, key: &SessionKey) -> Result<Option<String>, StoreError> {
        let query = about(key, "SELECT ending FROM sessions WHERE workspace = $1 AND agent = $2 AND chat = $3");
        Ok(query.fetch_optional(&self.database).await?.map(|row| row.try_get(0)).transpose()?)
    }

    /// Returns the session's fixed settings, or `None` if the chat has had no session or the session was closed.
    pub async fn session_terms(&self, key: &SessionKey) -> Result<Option<SessionTerms>, StoreError> {
        let query =
            "SELECT terms FROM sessions WHERE workspace = $1 AND agent = $2 AND chat = $3 AND terms IS NOT NULL";
        let row = about(key, query).fetch_optional(&self.database).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?.map(|Json(terms)| terms))
    }

    pub async fn set_session_ending(&self, terms: &SessionTerms, ending: &str, now: Time) -> Result<(), StoreError> {
        let query =
            "INSERT INTO sessions (workspace, agent, chat, ending, terms, updated) VALUES ($1, $2, $3, $4, $5, $6)
                     ON CONFLICT (workspace, agent, chat) DO UPDATE SET ending = $4, terms = $5, updated = $6";
        let write = || {
            let query = about(&terms.info.key, query).bind(ending).bind(Json(terms));
            query.bind(now.0.as_second()).execute(&self.database)
        };
        self.retry_write(write).await?;
        Ok(())
    }

    /// Deletes the session's save and its terms. Without an `ending`, the last one stands.
    pub async fn close_session(&self, key: &SessionKey, ending: Option<&str>, now: Time) -> Result<(), StoreError> {
        let query = "UPDATE sessions SET terms = NULL, ending = coalesce($4, ending), updated = $5
                     WHERE workspace = $1 AND agent = $2 AND chat = $3";
        self.delete_save_and(key, about(key, query).bind(ending).bind(now.0.as_second())).await
    }

    /// Deletes the session's save, and stores why.
    pub async fn lose_save(&self, key: &SessionKey, ending: &str) -> Result<(), StoreError> {
        let query = "UPDATE sessions SET ending = $4 WHERE workspace = $1 AND agent = $2 AND chat = $3";
        self.delete_save_and(key, about(key, query).bind(ending)).await
    }

    /// Lists sessions that have a save, in the order of their cursors. `agent` limits the list to that agent's.
    pub async fn saved_sessions(
        &self,
        workspace: &Name,
        agent: Option<&Name>,
        after: &str,
        count: usize,
    ) -> Result<Vec<ListedSession>, StoreError> {
        let mut query = Query::new(
            "SELECT terms, (
                 SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM saved_packs AS packs
                 WHERE (packs.workspace, packs.agent, packs.chat) = (saves.workspace, saves.agent, saves.chat)
             ) FROM saves JOIN sessions USING (workspace, agent, chat) WHERE terms IS NOT NULL AND workspace = ",
        );
        query.push_bind(&**workspace).push(" AND chat || '/' || agent > ").push_bind(&*without_nul(after));
        if let Some(agent) = agent {
            query.push(" AND agent = ").push_bind(&**agent);
        }
        query.push(" ORDER BY chat || '/' || agent LIMIT ").push_bind(count as i64);
        let reader = self.readers.for_workspace(workspace).await;
        let mut sessions = Vec::new();
        for row in query.build().fetch_all(reader.database).await? {
            let Json(SessionTerms { info, live, .. }) = row.try_get(0)?;
            let saved_bytes = row.try_get::<i64, _>(1)? as u64;
            sessions.push(ListedSession {
                info,
                is_awake: false,
                is_live: live.is_some(),
                saved_bytes,
                save_failure: None,
            });
        }
        Ok(sessions)
    }

    /// The live sessions of one agent, or of the admins, each with whether it has a save.
    pub async fn live_sessions(
        &self,
        workspace: &Name,
        agent: &Option<Name>,
    ) -> Result<Vec<(SessionTerms, bool)>, StoreError> {
        let query = r#"SELECT terms, used FROM sessions LEFT JOIN saves USING (workspace, agent, chat)
                       WHERE workspace = $1 AND agent = $2 AND terms LIKE '%"live":{%'"#;
        let query =
            sqlx::query_as::<_, (Json<SessionTerms>, Option<i64>)>(query).bind(&**workspace).bind(or_empty(agent));
        let rows = query.fetch_all(self.readers.for_workspace(workspace).await.database).await?;
        Ok(rows.into_iter().map(|(Json(terms), saved_at)| (terms, saved_at.is_some())).collect())
    }

    /// The live sessions whose leases other replicas hold.
    pub async fn live_sessions_elsewhere(&self) -> Result<Vec<SessionTerms>, StoreError> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let query = r#"SELECT terms FROM leases JOIN sessions ON (workspace, agent, chat)
                           = (split_part(name, '/', 2), split_part(name, '/', 3), split_part(name, '/', 4))
                       WHERE name LIKE 'session/%' AND owner <> $1 AND terms LIKE '%"live":{%'"#;
        let rows = sqlx::query_scalar::<_, Json<SessionTerms>>(query).bind(&*self.replica).fetch_all(&self.database);
        Ok(rows.await?.into_iter().map(|Json(terms)| terms).collect())
    }

    /// The sessions that were last saved before this time, in one workspace or in all.
    pub async fn sessions_saved_before(
        &self,
        workspace: Option<&Name>,
        before: Time,
    ) -> Result<Vec<SessionKey>, StoreError> {
        let mut query = Query::new("SELECT workspace, agent, chat FROM saves WHERE used < ");
        query.push_bind(before.0.as_second());
        if let Some(workspace) = workspace {
            query.push(" AND workspace = ").push_bind(&**workspace);
        }
        let reader = self.readers.for_workspace(workspace.map_or("", |name| name)).await;
        let mut keys = Vec::new();
        for row in query.build().fetch_all(reader.database).await? {
            let name = |column: usize| Ok::<_, StoreError>(row.try_get::<String, _>(column)?.parse::<Name>().ok());
            if let (Some(workspace), agent, Some(chat)) = (name(0)?, name(1)?, name(2)?) {
                keys.push(SessionKey { workspace, agent, chat });
            }
        }
        Ok(keys)
    }

    pub async fn was_saved_before(&self, key: &SessionKey, before: Time) -> Result<bool, StoreError> {
        let query =
            about(key, "SELECT used FROM saves WHERE workspace = $1 AND agent = $2 AND chat = $3 AND used < $4");
        Ok(query.bind(before.0.as_second()).fetch_optional(&self.database).await?.is_some())
    }

    /// Forgets one batch of the sessions that have no save, and whose rows were last written before this time. Returns
    /// how many.
    pub async fn forget_sessions(&self, before: Time) -> Result<u64, StoreError> {
        let query = "DELETE FROM sessions WHERE (workspace, agent, chat) IN (
                         SELECT workspace, agent, chat FROM sessions LEFT JOIN saves USING (workspace, agent, chat)
                         WHERE updated < $1 AND sealed IS NULL LIMIT 500
                     )";
        Ok(sqlx::query(query).bind(before.0.as_second()).execute(&self.database).await?.rows_affected())
    }
}
