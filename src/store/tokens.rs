//! Stores the hashes and details of access tokens.

use super::{Json, Store, StoreError, or_empty};
use crate::model::{AuditEntry, TokenInfo};

impl Store {
    /// Lists all tokens, each with its hash.
    pub async fn tokens(&self) -> Result<Vec<(String, TokenInfo)>, StoreError> {
        let rows: Vec<(String, Json<TokenInfo>)> =
            sqlx::query_as("SELECT hash, info FROM tokens").fetch_all(&self.database).await?;
        Ok(rows.into_iter().map(|(hash, Json(info))| (hash, info)).collect())
    }

    pub async fn insert_token(&self, hash: &str, info: &TokenInfo, audit: AuditEntry) -> Result<(), StoreError> {
        let mut transaction = self.begin_audited(&[audit]).await?;
        let query = sqlx::query(
            "INSERT INTO tokens (hash, workspace, agent, info)
                         VALUES ($1, $2, $3, $4)",
        )
        .bind(hash)
        .bind(or_empty(&info.workspace));
        query.bind(or_empty(&info.agent)).bind(Json(info)).execute(&mut *transaction).await?;
        self.note_changes(&mut transaction, [""]).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn delete_token(&self, hash: &str, audit: AuditEntry) -> Result<(), StoreError> {
        let delete = async {
            let mut transaction = self.begin_audited(&[audit]).await?;
            sqlx::query("DELETE FROM tokens WHERE hash = $1").bind(hash).execute(&mut *transaction).await?;
            self.note_changes(&mut transaction, [""]).await?;
            Ok(transaction.commit().await?)
        };
        self.erasing(delete).await
    }
}
