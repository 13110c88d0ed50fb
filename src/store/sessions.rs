//! Stores the facts about a session that outlive its process: its fixed settings, and why its state was last lost.

use super::{Json, Store, StoreError, or_empty};
use crate::model::{SessionKey, SessionTerms, Time};

impl Store {
    /// Why the chat's last session ended, if it has had one.
    pub async fn session_ending(&self, key: &SessionKey) -> Result<Option<String>, StoreError> {
        let query = sqlx::query_scalar("SELECT ending FROM sessions WHERE workspace = $1 AND agent = $2 AND chat = $3");
        let query = query.bind(&*key.workspace).bind(or_empty(&key.agent)).bind(&*key.chat);
        Ok(query.fetch_optional(&self.database).await?)
    }

    /// Returns the session's fixed settings, or `None` if the chat has had no session or the session was closed.
    pub async fn session_terms(&self, key: &SessionKey) -> Result<Option<SessionTerms>, StoreError> {
        let query =
            "SELECT terms FROM sessions WHERE workspace = $1 AND agent = $2 AND chat = $3 AND terms IS NOT NULL";
        let query = sqlx::query_scalar(query).bind(&*key.workspace).bind(or_empty(&key.agent)).bind(&*key.chat);
        Ok(query.fetch_optional(&self.database).await?.map(|Json(terms)| terms))
    }

    pub async fn set_session_ending(&self, terms: &SessionTerms, ending: &str, now: Time) -> Result<(), StoreError> {
        let key = &terms.info.key;
        let query =
            "INSERT INTO sessions (workspace, agent, chat, ending, terms, updated) VALUES ($1, $2, $3, $4, $5, $6)
                     ON CONFLICT (workspace, agent, chat) DO UPDATE SET ending = $4, terms = $5, updated = $6";
        let write = || {
            let query = sqlx::query(query).bind(&*key.workspace).bind(or_empty(&key.agent)).bind(&*key.chat);
            query.bind(ending).bind(Json(terms)).bind(now.0.as_second()).execute(&self.database)
        };
        self.retry_write(write).await?;
        Ok(())
    }

    /// Forgets one batch of the sessions whose rows were last written before this time. Returns how many.
    pub async fn expire_sessions(&self, before: Time) -> Result<u64, StoreError> {
        let query = "DELETE FROM sessions WHERE (workspace, agent, chat) IN (
                         SELECT workspace, agent, chat FROM sessions WHERE updated < $1 LIMIT 500
                     )";
        Ok(sqlx::query(query).bind(before.0.as_second()).execute(&self.database).await?.rows_affected())
    }

    pub async fn forget_session_terms(&self, key: &SessionKey) -> Result<(), StoreError> {
        let query = sqlx::query("UPDATE sessions SET terms = NULL WHERE workspace = $1 AND agent = $2 AND chat = $3");
        query.bind(&*key.workspace).bind(or_empty(&key.agent)).bind(&*key.chat).execute(&self.database).await?;
        Ok(())
    }
}
