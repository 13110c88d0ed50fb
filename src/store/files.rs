//! Stores uploaded files. Each upload has a row, and a pack that holds its content.

use super::{Json, Query, Store, StoreError, is_abandoned, or_empty, push_page};
use crate::model::{FileInfo, Name};

impl Store {
    /// Inserts an upload's row. Call this before writing its content, so that a crash cannot leave an orphaned pack.
    pub async fn begin_file(&self, workspace: &Name, agent: &Option<Name>, id: &Name) -> Result<(), StoreError> {
        let query = sqlx::query(
            "INSERT INTO files (id, workspace, agent, info, bytes, owner)
                                 VALUES ($1, $2, $3, NULL, 0, $4)",
        )
        .bind(&**id)
        .bind(&**workspace);
        query.bind(or_empty(agent)).bind(&*self.replica).execute(&self.database).await?;
        Ok(())
    }

    /// Marks an upload as complete. Fails if its workspace has since been deleted, or this replica declared dead.
    pub async fn finish_file(&self, info: &FileInfo) -> Result<(), StoreError> {
        let query = sqlx::query("UPDATE files SET info = $2, bytes = $3 WHERE id = $1 AND owner = $4 RETURNING id");
        query
            .bind(&*info.id)
            .bind(Json(info))
            .bind(info.size as i64)
            .bind(&*self.replica)
            .fetch_one(&self.database)
            .await?;
        Ok(())
    }

    pub async fn file(&self, workspace: &Name, id: &Name) -> Result<Option<FileInfo>, StoreError> {
        let query = sqlx::query_scalar("SELECT info FROM files WHERE workspace = $1 AND id = $2 AND info IS NOT NULL");
        let found: Option<Json<FileInfo>> = query.bind(&**workspace).bind(&**id).fetch_optional(&self.database).await?;
        Ok(found.map(|Json(info)| info))
    }

    /// Lists complete uploads, newest first.
    pub async fn files(
        &self,
        workspace: &Name,
        agent: Option<&Name>,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<FileInfo>, StoreError> {
        let mut query = Query::new("SELECT info FROM files WHERE info IS NOT NULL AND workspace = ");
        query.push_bind(&**workspace);
        if let Some(agent) = agent {
            query.push(" AND agent = ").push_bind(&**agent);
        }
        push_page(&mut query, before, count);
        self.fetch_json(workspace, query).await
    }

    pub async fn delete_file(&self, id: &Name) -> Result<(), StoreError> {
        self.remove_pack(id).await?;
        let query = sqlx::query("DELETE FROM files WHERE id = $1").bind(&**id);
        self.erasing(async { Ok(query.execute(&self.database).await.map(drop)?) }).await
    }

    pub async fn delete_abandoned_files(&self) -> Result<(), StoreError> {
        let query = concat!("UPDATE files SET owner = '' WHERE info IS NULL AND ", is_abandoned!(), " RETURNING id");
        let ids: Vec<String> = sqlx::query_scalar(query).bind(&*self.replica).fetch_all(&self.database).await?;
        for id in ids.iter().filter_map(|id| id.parse().ok()).collect::<Vec<_>>() {
            self.delete_file(&id).await?;
        }
        Ok(())
    }
}
