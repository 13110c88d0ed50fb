//! Enforces agents' rate limits, with sliding windows that are kept in the database so that all replicas share them.

use std::time::Duration;

use super::{Store, StoreError};
use crate::model::{Name, Time};

#[derive(Debug, PartialEq)]
pub struct Refused {
    pub wait: Duration,
    pub is_first_in_a_row: bool,
}

impl Store {
    /// Counts a run against an agent's limit. Refuses it if `most` runs have already been counted within `window`.
    pub async fn count_run(
        &self,
        (workspace, agent): (&Name, &Name),
        (most, window): (usize, Duration),
        now: Time,
    ) -> Result<Option<Refused>, StoreError> {
        let query = |text: &'static str| sqlx::query_as::<_, (i64, i64)>(text).bind(&**workspace).bind(&**agent);
        let mut transaction = self.database.begin().await?;
        let now = now.0.as_millisecond();
        let lock = "INSERT INTO rates (workspace, agent, accepted, refusals)
                    VALUES ($1, $2, 0, 1) ON CONFLICT (workspace, agent)
                    DO UPDATE SET refusals = rates.refusals + 1 RETURNING accepted, refusals";
        let (accepted, refusals) = query(lock).fetch_one(&mut *transaction).await?;
        let oldest = accepted + 1 - most as i64;
        let found = query("SELECT number, at FROM rated_runs WHERE workspace = $1 AND agent = $2 AND number = $3");
        let age = found.bind(oldest).fetch_optional(&mut *transaction).await?.map(|(_, at)| (now - at).max(0) as u64);
        let wait = age.map(|age| window.saturating_sub(Duration::from_millis(age))).filter(|wait| !wait.is_zero());
        if wait.is_none() {
            let run = query(
                "INSERT INTO rated_runs (workspace, agent, number, at)
                             VALUES ($1, $2, $3, $4)",
            )
            .bind(accepted + 1)
            .bind(now);
            let count =
                query("UPDATE rates SET accepted = accepted + 1, refusals = 0 WHERE workspace = $1 AND agent = $2");
            let old = query("DELETE FROM rated_runs WHERE workspace = $1 AND agent = $2 AND number <= $3").bind(oldest);
            for statement in [run, count, old] {
                statement.fetch_all(&mut *transaction).await?;
            }
        }
        transaction.commit().await?;
        Ok(wait.map(|wait| Refused { wait, is_first_in_a_row: refusals == 1 }))
    }
}
