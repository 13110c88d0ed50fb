//! Leases are named locks that one replica holds at a time. A lease ends when it is dropped or its replica dies.

use std::time::Duration;

use super::{Database, Replica, Store, StoreError};
use crate::model::Name;

const FIRST_WAIT: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// A lock that is released on drop. It is empty if the store is not shared, because no other replica can compete.
pub struct Lease(Option<Held>);

struct Held {
    database: Database,
    name: String,
    /// Identifies this lease, so that its release cannot delete a later lease with the same name and owner.
    ticket: String,
}

impl Store {
    /// Tries to take a lease. Returns `None` if any replica holds it, including this one.
    pub async fn claim(&self, name: &str) -> Result<Option<Lease>, StoreError> {
        if !self.is_shared() {
            return Ok(Some(Lease(None)));
        }
        let database = self.database.clone();
        let ticket = Name::generate().to_string();
        let query = sqlx::query("INSERT INTO leases (name, owner, ticket) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let query = query.bind(name).bind(&*self.replica).bind(&ticket);
        let mut lease = Lease(Some(Held { database: database.clone(), name: name.to_owned(), ticket }));
        // The insert has its own task. Otherwise, if the caller were cancelled,
        // the release could run before the insert.
        let claimed = tokio::spawn(async move {
            let is_won = query.execute(&database).await?.rows_affected() == 1;
            lease.0.take_if(|_| !is_won);
            Ok::<_, StoreError>(is_won.then_some(lease))
        });
        claimed.await.map_err(std::io::Error::other)?
    }

    /// Takes a lease, waiting until it is free.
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

    /// Lists the other replicas that hold a lease whose name begins with `start`.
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
