use std::time::Duration;

use super::{Json, Store, StoreError};
use crate::model::{Identity, Time};

impl Store {
    pub async fn add_sign_in(&self, hash: &str, holder: &Identity, lasts: Duration) -> Result<(), StoreError> {
        let now = Time::now().0.as_second();
        sqlx::query("DELETE FROM sign_ins WHERE ends <= $1").bind(now).execute(&self.database).await?;
        let query = sqlx::query("INSERT INTO sign_ins VALUES ($1, $2, $3)").bind(hash).bind(Json(holder));
        query.bind(now + lasts.as_secs() as i64).execute(&self.database).await?;
        Ok(())
    }

    pub async fn sign_in(&self, hash: &str) -> Result<Option<Identity>, StoreError> {
        self.holder("SELECT holder FROM sign_ins WHERE hash = $1 AND ends > $2", hash).await
    }

    pub async fn take_sign_in(&self, hash: &str) -> Result<Option<Identity>, StoreError> {
        self.holder("DELETE FROM sign_ins WHERE hash = $1 AND ends > $2 RETURNING holder", hash).await
    }

    async fn holder(&self, query: &'static str, hash: &str) -> Result<Option<Identity>, StoreError> {
        let query = sqlx::query_scalar(query).bind(hash).bind(Time::now().0.as_second());
        Ok(query.fetch_all(&self.database).await?.pop().map(|Json(holder)| holder))
    }
}
