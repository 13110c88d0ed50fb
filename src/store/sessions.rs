use super::{Store, StoreError, or_empty};
use crate::model::SessionKey;

impl Store {
    /// Why the chat's last session ended, if it has had one.
    pub async fn session_ending(&self, key: &SessionKey) -> Result<Option<String>, StoreError> {
        let query = sqlx::query_scalar("SELECT ending FROM sessions WHERE workspace = $1 AND agent = $2 AND chat = $3");
        Ok(query
            .bind(&*key.workspace)
            .bind(or_empty(&key.agent))
            .bind(&*key.chat)
            .fetch_optional(&self.database)
            .await?)
    }

    pub async fn set_session_ending(&self, key: &SessionKey, ending: &str) -> Result<(), StoreError> {
        let query = "INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT (workspace, agent, chat) DO UPDATE SET ending = $4";
        let write = || {
            let query = sqlx::query(query).bind(&*key.workspace).bind(or_empty(&key.agent)).bind(&*key.chat);
            query.bind(ending).execute(&self.database)
        };
        self.insist(write).await?;
        Ok(())
    }
}
