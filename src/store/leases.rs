//! Named things that one replica has at a time. A lease ends when it is dropped, or with its replica.

use std::time::Duration;

use super::{Database, Replica, Store, StoreError};
use crate::model::Name;

const FIRST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// Holds nothing where the store is not shared.
pub struct Lease(Option<Held>);

struct Held {
    database: Database,
    name: String,
    /// Tells it from a later lease of the same name and replica, which its release must leave alone.
    ticket: String,
}

impl Store {
    /// None if it is held, by whichever replica.
    pub async fn claim(&self, name: &str) -> Result<Option<Lease>, StoreError> {
        if !self.is_shared() {
            return Ok(Some(Lease(None)));
        }
        let (database, ticket) = (self.database.clone(), Name::generate().to_string());
        let query = sqlx::query("INSERT INTO leases (name, owner, ticket) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let query = query.bind(name).bind(&*self.replica).bind(&ticket);
        let mut lease = Lease(Some(Held { database: database.clone(), name: name.to_owned(), ticket }));
        // In a task of its own, so that a caller who leaves cannot have the release overtake the claim.
        let claimed = tokio::spawn(async move {
            let is_won = query.execute(&database).await?.rows_affected() == 1;
            lease.0.take_if(|_| !is_won);
            Ok::<_, StoreError>(is_won.then_some(lease))
        });
        claimed.await.map_err(std::io::Error::other)?
    }

    /// Waits for its turn.
    pub async fn lock(&self, name: &str) -> Result<Lease, StoreError> {
        let mut wait = FIRST_WAIT;
        loop {
            if let Some(lease) = self.claim(name).await? {
                return Ok(lease);
            }
            tokio::time::sleep(wait).await;
            wait = (wait * 3 / 2).min(LONGEST_WAIT);
        }
    }

    pub async fn holder_elsewhere(&self, name: &str) -> Result<Option<Replica>, StoreError> {
        let query = "SELECT id, address FROM leases JOIN replicas ON id = owner WHERE owner <> $1 AND name = $2";
        Ok(self.other_replicas(query, name).await?.pop())
    }

    /// Of the leases whose names start so.
    pub async fn holders_elsewhere(&self, start: &str) -> Result<Vec<Replica>, StoreError> {
        let query = "SELECT DISTINCT id, address FROM leases JOIN replicas ON id = owner
                     WHERE owner <> $1 AND name >= $2 AND name < $2 || '~'";
        self.other_replicas(query, start).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(Held { database, name, ticket }) = self.0.take() else { return };
        tokio::spawn(async move {
            let release =
                || sqlx::query("DELETE FROM leases WHERE name = $1 AND ticket = $2").bind(&name).bind(&ticket);
            while release().execute(&database).await.is_err() && !database.is_closed() {
                tokio::time::sleep(LONGEST_WAIT).await;
            }
        });
    }
}
