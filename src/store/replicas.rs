//! The processes that share a Postgres database: who lives, who has a run, and what the others have changed.
//!
//! Only the database's clock says when a replica has expired. On SQLite there is never another, and no query is made.

use std::collections::BTreeSet;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::{Store, StoreError, Transaction};
use crate::model::Name;

/// In a workspace's place in a seal's label, where no workspace's name can be.
const AMONG_REPLICAS: &str = ".replicas";

#[derive(Debug, Clone, PartialEq)]
pub struct Replica {
    pub id: String,
    /// Empty if it does not listen on TCP.
    pub address: String,
}

impl From<(String, String)> for Replica {
    fn from((id, address): (String, String)) -> Self {
        Self { id, address }
    }
}

impl Store {
    /// The caller holds its state folder's lock, so an earlier replica with the same service id (`seat`) is dead.
    pub async fn join(&self, service_id: &str, address: &str, lease: Duration) -> Result<(), StoreError> {
        let Some(pulse) = &self.pulse else { return Ok(()) };
        let location = self.packs.location();
        let proof = self.seal(AMONG_REPLICAS, "files", location.as_bytes())?;
        let mut transaction = pulse.begin().await?;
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

    /// False if it has been taken for dead, which is final.
    pub async fn renew(&self, lease: Duration) -> Result<bool, StoreError> {
        let Some(pulse) = &self.pulse else { return Ok(true) };
        let query = sqlx::query("UPDATE replicas SET expires = now() + make_interval(secs => $2) WHERE id = $1");
        Ok(query.bind(&*self.replica).bind(lease.as_secs_f64()).execute(pulse).await?.rows_affected() == 1)
    }

    /// The others need not then wait for its lease to run out.
    pub async fn leave(&self) -> Result<(), StoreError> {
        if let Some(pulse) = &self.pulse {
            sqlx::query("DELETE FROM replicas WHERE id = $1").bind(&*self.replica).execute(pulse).await?;
        }
        Ok(())
    }

    /// Those that live, this one among them. The expired are removed, with their leases.
    pub async fn living_replicas(&self) -> Result<BTreeSet<String>, StoreError> {
        let mut living = BTreeSet::from([self.replica.to_string()]);
        if self.is_shared() {
            sqlx::query("DELETE FROM replicas WHERE expires < now()").execute(&self.database).await?;
            living.extend(sqlx::query_scalar::<_, String>("SELECT id FROM replicas").fetch_all(&self.database).await?);
        }
        Ok(living)
    }

    /// The other replica that is carrying a run out.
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

    /// Text that only this replica can read, and only one with the same key can have written.
    pub fn seal_for(&self, reader: &Replica, text: &str) -> Result<String, StoreError> {
        self.seal(AMONG_REPLICAS, &reader.id, text.as_bytes())
    }

    pub fn unseal_from_replica(&self, sealed: &str) -> Option<Vec<u8>> {
        let opened = self.unseal(AMONG_REPLICAS, &self.replica, sealed).ok().filter(|_| self.is_shared());
        opened.map(|text| text.expose_secret().to_vec())
    }

    /// Has the other replicas read these workspaces' definitions again, and the tokens.
    pub(super) async fn note_changes<'a>(
        &self,
        transaction: &mut Transaction,
        workspaces: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), StoreError> {
        if self.is_shared() {
            let workspaces = BTreeSet::from_iter(workspaces);
            // So that revisions become visible in their order. It holds no reader up.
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

    /// Each later revision, with its workspace unless it is of the tokens alone.
    pub async fn changes_since(&self, revision: i64) -> Result<Vec<(i64, Option<Name>)>, StoreError> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let query = "SELECT revision, workspace FROM revisions WHERE revision > $1 ORDER BY revision";
        let rows: Vec<(i64, String)> = sqlx::query_as(query).bind(revision).fetch_all(&self.database).await?;
        Ok(rows.into_iter().map(|(revision, workspace)| (revision, workspace.parse().ok())).collect())
    }
}
