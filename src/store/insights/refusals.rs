//! Keeps each workspace's latest refusals. They are written in batches, so that a flood of them costs little.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use crate::model::{Name, RefusedRequest};
use crate::store::{Json, Query, Store, StoreError, push_page};

const KEPT: i64 = 1000;
const MAX_UNWRITTEN: usize = 100;

pub type UnwrittenRefusals = Mutex<HashMap<Name, VecDeque<RefusedRequest>>>;

impl Store {
    pub fn note_refusal(&self, workspace: &Name, refusal: RefusedRequest) {
        let mut unwritten = self.unwritten_refusals.lock().unwrap();
        let own = unwritten.entry(workspace.clone()).or_default();
        if own.len() == MAX_UNWRITTEN {
            own.pop_front();
        }
        own.push_back(refusal);
    }

    pub async fn write_refusals(&self) -> Result<(), StoreError> {
        let _turn = self.indexing.lock().await;
        let unwritten = std::mem::take(&mut *self.unwritten_refusals.lock().unwrap());
        for (workspace, refusals) in unwritten {
            let mut transaction = self.database.begin().await?;
            for refusal in refusals {
                let query = sqlx::query("INSERT INTO refusals (workspace, id, entry) VALUES ($1, $2, $3)");
                query.bind(&*workspace).bind(&*refusal.id).bind(Json(&refusal)).execute(&mut *transaction).await?;
            }
            let trim = "DELETE FROM refusals WHERE workspace = $1
                        AND id <= (SELECT id FROM refusals WHERE workspace = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
            sqlx::query(trim).bind(&*workspace).bind(KEPT).execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Newest first.
    pub async fn refusals(
        &self,
        workspace: &Name,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<RefusedRequest>, StoreError> {
        let mut query = Query::new("SELECT entry FROM refusals WHERE workspace = ");
        push_page(query.push_bind(&**workspace), before, count);
        self.fetch_json(workspace, query).await
    }
}
