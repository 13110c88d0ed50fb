//! What a workspace's outputs and uploads take: holding that under a quota, and letting the old go.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Database, Store, StoreError};
use crate::model::{Name, Size, Time};

const EXPIRED_AT_ONCE: i64 = 200;

/// By workspace, since the service began.
#[derive(Default)]
pub struct Tallies(Mutex<HashMap<Name, Arc<Mutex<Tally>>>>);

#[derive(Default)]
struct Tally {
    taken: u64,
    /// Of that, what has since been stored or given up.
    settled: u64,
}

/// One writer's claim on a quota, which counts what others are writing too. It must be kept until its row is stored.
#[derive(Clone)]
pub struct Allowance(Arc<Claim>);

struct Claim {
    database: Database,
    workspace: Name,
    quota: Size,
    tally: Arc<Mutex<Tally>>,
    /// The tally at which the quota is reached, and what this writer has added to it.
    own: Mutex<(Option<u64>, u64)>,
}

impl Allowance {
    pub async fn take(&self, bytes: u64) -> Result<bool, StoreError> {
        let Claim { database, workspace, quota, tally, own } = &*self.0;
        if own.lock().unwrap().0.is_none() {
            // In this order, so that what is stored meanwhile counts twice and never not at all.
            let settled = tally.lock().unwrap().settled;
            let room = quota.0.saturating_sub(used(database, workspace).await?.0);
            own.lock().unwrap().0 = Some(settled + room);
        }
        let (mut own, mut tally) = (own.lock().unwrap(), tally.lock().unwrap());
        let fits = bytes == 0 || Some(tally.taken.saturating_add(bytes)) <= own.0;
        if fits {
            (tally.taken, own.1) = (tally.taken + bytes, own.1 + bytes);
        }
        Ok(fits)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.tally.lock().unwrap().settled += self.own.lock().unwrap().1;
    }
}

async fn used(database: &Database, workspace: &Name) -> Result<Size, StoreError> {
    let query = sqlx::query_scalar::<_, i64>("SELECT bytes FROM usage WHERE workspace = $1").bind(&**workspace);
    Ok(Size(query.fetch_optional(database).await?.unwrap_or(0) as u64))
}

/// Below every id that was made at this time or later.
pub(super) fn id_at(time: Time) -> String {
    format!("{:012x}", time.0.as_millisecond().max(0))
}

impl Store {
    pub fn allowance(&self, workspace: &Name, quota: Size) -> Allowance {
        let tally = self.tallies.0.lock().unwrap().entry(workspace.clone()).or_default().clone();
        Allowance(Arc::new(Claim {
            database: self.database.clone(),
            workspace: workspace.clone(),
            quota,
            tally,
            own: Mutex::default(),
        }))
    }

    pub async fn usage(&self, workspace: &Name) -> Result<Size, StoreError> {
        used(&self.database, workspace).await
    }

    /// Deletes some of the finished runs, uploads and calls that began before this time. Returns the packs' ids.
    pub async fn expire(&self, workspace: &Name, before: Time) -> Result<Vec<Name>, StoreError> {
        let (before, mut expired) = (id_at(before), Vec::new());
        for (table, is_finished) in [
            ("runs", "status <> 'running'"),
            ("files", "info IS NOT NULL"),
            ("calls", "status NOT IN ('queued', 'running')"),
        ] {
            let old = format!("FROM {table} WHERE workspace = $1 AND id < $2 AND {is_finished}");
            let query =
                sqlx::query_scalar::<_, String>(sqlx::AssertSqlSafe(format!("SELECT id {old} ORDER BY id LIMIT $3")));
            let ids = query.bind(&**workspace).bind(&before).bind(EXPIRED_AT_ONCE).fetch_all(&self.database).await?;
            let ids: Vec<Name> = ids.iter().filter_map(|id| id.parse().ok()).collect();
            self.remove_packs(if table == "calls" { &[] } else { &ids }).await?;
            let mut transaction = self.database.begin().await?;
            for id in &ids {
                sqlx::query(sqlx::AssertSqlSafe(format!("DELETE FROM {table} WHERE id = $1")))
                    .bind(&**id)
                    .execute(&mut *transaction)
                    .await?;
            }
            transaction.commit().await?;
            expired.extend(ids);
        }
        Ok(expired)
    }
}
