//! Tracks the replicas that share a Postgres database: which are alive, which owns a run, and what each has changed.
//!
//! Expiry is judged only by the database's clock. On SQLite there are no other replicas, so the queries are skipped.

use std::collections::BTreeSet;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::{Store, StoreError, Transaction};
use crate::model::Name;

/// Used instead of a workspace name when encrypting data for other replicas. No workspace can have this name.
const AMONG_REPLICAS: &str = ".replicas";

#[derive(Debug, Clone, PartialEq)]
pub struct Replica {
    pub id: String,
    /// Empty if the replica does not listen on TCP.
    pub address: String,
}

impl From<(String, String)> for Replica {
    fn from((id, address): (String, String)) -> Self {
        Self { id, address }
    }
}

impl Store {
    /// Registers this replica. Fails if another replica uses a different key for secrets or different file storage.
    ///
    /// The caller holds its state folder's lock, so an earlier replica with the same service id (`seat`) must be dead.
    pub async fn join(&self, service_id: &str, address: &str, lease: Duration) -> Result<(), StoreError> {
        let Some(lease_connection) = &self.lease_connection else { return Ok(()) };
        let location = self.packs.location();
        let proof = self.seal(AMONG_REPLICAS, "files", location.as_bytes())?;
        let mut transaction = lease_connection.begin().await?;
        sqlx::query("LOCK TABLE replicas IN SHARE ROW EXCLUSIVE MODE").execute(&mut *transaction).await?;
        sqlx::query("DELETE FROM replicas WHERE seat = $1 OR expires < now()")
            .bind(service_id)
            .execute(&mut *transaction)
            .await?;
        let other = sqlx::query_scalar::<_, String>("SELECT proof FROM replicas LIMIT 1");
        if let Some(theirs) = other.fetch_optional(&mut *transaction).await? {
            let theirs = self.unseal(AMONG_REPLICAS, "files", &theirs);
            let theirs = theirs.map_err(|_| StoreError::Mismatch("has another key for secrets".to_owned()))?;
            let theirs = String::from_utf8_lossy(theirs.expose_secret());
            if theirs != location {
                return Err(StoreError::Mismatch(format!("keeps its files in {theirs}, and not in {location}")));
            }
        }
        let query = sqlx::query(
            "INSERT INTO replicas (id, seat, address, proof, expires)
                         VALUES ($1, $2, $3, $4, clock_timestamp() + make_interval(secs => $5))",
        );
        let query = query.bind(&*self.replica).bind(service_id).bind(address).bind(proof).bind(lease.as_secs_f64());
        query.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Extends this replica's lease. Returns false if the replica has been declared dead, which cannot be undone.
    pub async fn renew(&self, lease: Duration) -> Result<bool, StoreError> {
        let Some(lease_connection) = &self.lease_connection else { return Ok(true) };
        let query = sqlx::query("UPDATE replicas SET expires = now() + make_interval(secs => $2) WHERE id = $1");
        Ok(query.bind(&*self.replica).bind(lease.as_secs_f64()).execute(lease_connection).await?.rows_affected() == 1)
    }

    /// Unregisters this replica, so that the others need not wait for its lease to expire.
    pub async fn leave(&self) -> Result<(), StoreError> {
        if let Some(lease_connection) = &self.lease_connection {
            sqlx::query("DELETE FROM replicas WHERE id = $1").bind(&*self.replica).execute(lease_connection).await?;
        }
        Ok(())
    }

    /// Removes the expired replicas and their leases, and returns the ids of the rest, including this one.
    pub async fn living_replicas(&self) -> Result<BTreeSet<String>, StoreError> {
        let mut living = BTreeSet::from([self.replica.to_string()]);
        if self.is_shared() {
            sqlx::query("DELETE FROM replicas WHERE expires < now()").execute(&self.database).await?;
            living.extend(sqlx::query_scalar::<_, String>("SELECT id FROM replicas").fetch_all(&self.database).await?);
        }
        Ok(living)
    }

    /// Returns the replica that is executing a run, unless it is this one.
    pub async fn owner_of_run(&self, id: &Name) -> Result<Option<Replica>, StoreError> {
        let query = "SELECT replicas.id, address FROM runs JOIN replicas ON replicas.id = owner
                     WHERE owner <> $1 AND runs.id = $2 AND status = 'running'";
        Ok(self.other_replicas(query, id).await?.pop())
    }

    pub async fn has_runs_elsewhere(&self, workspace: &Name) -> Result<bool, StoreError> {
        let query = "SELECT replicas.id, address FROM runs JOIN replicas ON replicas.id = owner
                     WHERE owner <> $1 AND workspace = $2 AND status = 'running' LIMIT 1";
        Ok(!self.other_replicas(query, workspace).await?.is_empty())
    }

    pub(super) async fn other_replicas(&self, query: &'static str, key: &str) -> Result<Vec<Replica>, StoreError> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as::<_, (String, String)>(query).bind(&*self.replica).bind(key);
        Ok(query.fetch_all(&self.database).await?.into_iter().map(Replica::from).collect())
    }

    /// Encrypts text for `reader`. Only that replica will accept it, and only a holder of the shared key can create it.
    pub fn seal_for(&self, reader: &Replica, text: &str) -> Result<String, StoreError> {
        self.seal(AMONG_REPLICAS, &reader.id, text.as_bytes())
    }

    pub fn unseal_from_replica(&self, sealed: &str) -> Option<Vec<u8>> {
        let opened = self.unseal(AMONG_REPLICAS, &self.replica, sealed).ok().filter(|_| self.is_shared());
        opened.map(|text| text.expose_secret().to_vec())
    }

    /// Tells the other replicas to reload the tokens and these workspaces' definitions.
    ///
    /// Call this just before the commit, since it locks a table that every workspace's changes need.
    pub(super) async fn note_changes<'a>(
        &self,
        transaction: &mut Transaction,
        workspaces: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), StoreError> {
        if self.is_shared() {
            let workspaces = BTreeSet::from_iter(workspaces);
            // The lock makes revisions become visible in order. It does not block readers.
            sqlx::query("LOCK TABLE revisions IN EXCLUSIVE MODE").execute(&mut **transaction).await?;
            let query = "INSERT INTO revisions (workspace, revision)
                         SELECT $1, coalesce(max(revision), 0) + 1 FROM revisions
                         ON CONFLICT (workspace) DO UPDATE SET revision = excluded.revision";
            for workspace in workspaces {
                sqlx::query(query).bind(workspace).execute(&mut **transaction).await?;
            }
        }
        Ok(())
    }

    pub async fn note_change(&self, workspace: &Name) -> Result<(), StoreError> {
        let mut transaction = self.database.begin().await?;
        self.note_changes(&mut transaction, [&**workspace]).await?;
        Ok(transaction.commit().await?)
    }

    /// Lists the revisions after this one, each with its workspace, or with `None` if only tokens changed.
    pub async fn changes_since(&self, revision: i64) -> Result<Vec<(i64, Option<Name>)>, StoreError> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let query = "SELECT revision, workspace FROM revisions WHERE revision > $1 ORDER BY revision";
        let rows: Vec<(i64, String)> = sqlx::query_as(query).bind(revision).fetch_all(&self.database).await?;
        Ok(rows.into_iter().map(|(revision, workspace)| (revision, workspace.parse().ok())).collect())
    }
}
