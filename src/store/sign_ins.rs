//! Stores the console's sign-ins, each under a hash and with an expiry time.

use super::{Json, Store, StoreError};
use crate::model::{Identity, Time};

impl Store {
    /// Adds a sign-in, and deletes those that have expired.
    pub async fn add_sign_in(&self, hash: &str, holder: &Identity, now: Time, ends: Time) -> Result<(), StoreError> {
        sqlx::query("DELETE FROM sign_ins WHERE ends <= $1").bind(now.0.as_second()).execute(&self.database).await?;
        let query = sqlx::query("INSERT INTO sign_ins (hash, holder, ends) VALUES ($1, $2, $3)");
        query.bind(hash).bind(Json(holder)).bind(ends.0.as_second()).execute(&self.database).await?;
        Ok(())
    }

    pub async fn sign_in(&self, hash: &str, now: Time) -> Result<Option<Identity>, StoreError> {
        self.holder("SELECT holder FROM sign_ins WHERE hash = $1 AND ends > $2", hash, now).await
    }

    pub async fn take_sign_in(&self, hash: &str, now: Time) -> Result<Option<Identity>, StoreError> {
        self.holder("DELETE FROM sign_ins WHERE hash = $1 AND ends > $2 RETURNING holder", hash, now).await
    }

    async fn holder(&self, query: &'static str, hash: &str, now: Time) -> Result<Option<Identity>, StoreError> {
        let query = sqlx::query_scalar(query).bind(hash).bind(now.0.as_second());
        Ok(query.fetch_all(&self.database).await?.pop().map(|Json(holder)| holder))
    }
}
