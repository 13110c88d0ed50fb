//! The results of earlier builds: resolved package locks, last working images, and images pushed to a registry.

use super::{Json, Store, StoreError};
use crate::model::{Lock, Name};

impl Store {
    pub async fn resolution(&self, scope: &str, key: &str) -> Result<Option<Lock>, StoreError> {
        let query = sqlx::query_scalar("SELECT lock FROM resolutions WHERE scope = $1 AND key = $2");
        let found: Option<Json<Lock>> = query.bind(scope).bind(key).fetch_optional(&self.database).await?;
        Ok(found.map(|Json(lock)| lock))
    }

    /// Stores a lock unless the key already has one, and returns the stored lock. Two concurrent resolutions therefore
    /// end up with the same lock, and so with the same image.
    pub async fn keep_resolution(&self, scope: &str, key: &str, lock: &Lock) -> Result<Lock, StoreError> {
        let query = "INSERT INTO resolutions (scope, key, lock) VALUES ($1, $2, $3)
                     ON CONFLICT (scope, key) DO UPDATE SET lock = resolutions.lock RETURNING lock";
        let query = sqlx::query_scalar(query).bind(scope).bind(key).bind(Json(lock));
        let Json(kept) = query.fetch_one(&self.database).await?;
        Ok(kept)
    }

    pub async fn last_good_image(&self, workspace: &Name, environment: &Name) -> Result<Option<String>, StoreError> {
        let query = sqlx::query_scalar("SELECT image FROM last_good_images WHERE workspace = $1 AND environment = $2");
        Ok(query.bind(&**workspace).bind(&**environment).fetch_optional(&self.database).await?)
    }

    pub async fn published_image(&self, source: &str) -> Result<Option<String>, StoreError> {
        let query = sqlx::query_scalar("SELECT pinned FROM published_images WHERE source = $1");
        Ok(query.bind(source).fetch_optional(&self.database).await?)
    }

    pub async fn keep_published_image(&self, source: &str, pinned: &str) -> Result<(), StoreError> {
        let query = "INSERT INTO published_images (source, pinned)
                     VALUES ($1, $2) ON CONFLICT (source) DO UPDATE SET pinned = $2";
        sqlx::query(query).bind(source).bind(pinned).execute(&self.database).await?;
        Ok(())
    }

    /// Forgets an image that its registry no longer has.
    pub async fn forget_published_image(&self, pinned: &str) -> Result<(), StoreError> {
        sqlx::query("DELETE FROM published_images WHERE pinned = $1").bind(pinned).execute(&self.database).await?;
        Ok(())
    }

    pub async fn keep_good_image(&self, workspace: &Name, environment: &Name, image: &str) -> Result<(), StoreError> {
        let query = "INSERT INTO last_good_images (workspace, environment, image) VALUES ($1, $2, $3)
                     ON CONFLICT (workspace, environment) DO UPDATE SET image = $3";
        sqlx::query(query).bind(&**workspace).bind(&**environment).bind(image).execute(&self.database).await?;
        Ok(())
    }
}
