//! What outlives the service: records in SQLite or Postgres, and outputs and uploads on disk or in S3.

mod audit;
mod backup;
mod builds;
mod calls;
mod database;
mod definitions;
mod files;
mod goals;
mod homes;
mod leases;
mod pack;
mod rates;
mod replicas;
mod restore;
mod runs;
mod secrets;
mod sessions;
mod sign_ins;
mod tokens;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::migrate::MigrateError;

use database::{Database, Json, Query, Transaction, without_nul};
pub use homes::StoredHome;
pub use leases::Lease;
pub use pack::{PackWriter, Slice};
pub use rates::Refused;
pub use replicas::Replica;
pub use restore::SecretsKey;
pub use runs::Retry;
pub use usage::Allowance;

use crate::config::Config;
use crate::model::{Code, HandlerId, Name, Problem};

const POSTGRES_CONNECTIONS: u32 = 16;
const INSIST_FOR: Duration = Duration::from_secs(15);
const INSIST_EVERY: Duration = Duration::from_millis(50);

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database could not be brought up to date")]
    Migrate(#[from] MigrateError),
    #[error("the database could not be read or written")]
    Query(#[source] Cause),
    #[error("the database cannot be reached")]
    Connect(#[source] Cause),
    #[error("this hotbed was built without the feature `{0}`")]
    NotBuiltIn(&'static str),
    #[error("another replica on this database {0}")]
    Mismatch(String),
    #[error("the bucket could not be read or written")]
    Bucket(#[source] Cause),
    #[error("a stored file could not be read or written")]
    File(#[from] std::io::Error),
    #[error("the key file for secrets does not hold 64 hexadecimal digits")]
    Key,
    #[error("the secret `{0}` cannot be decrypted")]
    Unseal(String),
    #[error("the backup cannot be used: {0}")]
    Backup(String),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Query(database::cause_of(error))
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let hint = match error {
            StoreError::Migrate(MigrateError::VersionMissing(_)) => "A newer hotbed wrote this state folder. Upgrade.",
            StoreError::Key | StoreError::Unseal(_) => "Restore the key file (secrets.key), or set the secrets again.",
            StoreError::Backup(_) => "Nothing has been restored.",
            StoreError::Connect(_) => {
                "Check `database` in config.yaml, or HOTBED_DATABASE_URL. A password in it is percent-encoded."
            }
            StoreError::NotBuiltIn(_) => "Build it with `--features cluster`.",
            StoreError::Mismatch(_) => "Give all replicas the same `files` and the same `secret_key_file`.",
            StoreError::Bucket(_) => "Check `files` in config.yaml, and the AWS_* variables.",
            _ => "Check the store's permissions and free space. `hotbed runs delete` frees a run's outputs.",
        };
        Problem::caused_by(Code::StoreFailed, &error, hint)
    }
}

pub struct Store {
    database: Database,
    /// Set on Postgres. A connection of its own, so that no load delays the renewal of this replica's lease.
    pulse: Option<Database>,
    /// This process, as the owner of what it has begun.
    replica: Name,
    tallies: usage::Tallies,
    packs: Arc<pack::Packs>,
    key_file: PathBuf,
}

impl Store {
    pub async fn open(folder: &Path, config: &Config) -> Result<Self, StoreError> {
        let packs = pack::Packs::open(folder, config.files.as_ref())?.into();
        let (database, pulse) = match config.database.as_ref().map(ExposeSecret::expose_secret) {
            Some(url) => {
                (database::postgres(url, POSTGRES_CONNECTIONS).await?, Some(database::postgres(url, 1).await?))
            }
            None => (database::sqlite(&folder.join("hotbed.db")).await?, None),
        };
        let key_file = config.secret_key_file.clone().unwrap_or_else(|| folder.join("secrets.key"));
        Ok(Self { database, pulse, replica: Name::generate(), tallies: Default::default(), packs, key_file })
    }

    /// Whether other processes may be using it too.
    pub fn is_shared(&self) -> bool {
        self.pulse.is_some()
    }

    pub fn replica(&self) -> &Name {
        &self.replica
    }

    /// Made up once, when the store is new.
    pub async fn id(&self) -> Result<String, StoreError> {
        let query = "INSERT INTO settings VALUES ('id', $1)
                     ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        Ok(sqlx::query_scalar(query).bind(&*Name::generate()).fetch_one(&self.database).await?)
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        sqlx::query("SELECT count(*) FROM settings").execute(&self.database).await?;
        Ok(())
    }

    pub async fn close(&self) {
        for pool in self.pulse.iter().chain([&self.database]) {
            pool.close().await;
        }
    }

    /// For a write that can be repeated, of work that cannot. It outlasts a cut connection or a short failover.
    async fn insist<T, Write>(&self, write: impl Fn() -> Write) -> Result<T, StoreError>
    where
        Write: Future<Output = Result<T, sqlx::Error>>,
    {
        let began = Instant::now();
        loop {
            match write().await {
                Err(_) if self.is_shared() && began.elapsed() < INSIST_FOR => tokio::time::sleep(INSIST_EVERY).await,
                written => return Ok(written?),
            }
        }
    }

    /// For a query of one JSON column.
    async fn fetch_json<T: DeserializeOwned>(&self, query: Query) -> Result<Vec<T>, StoreError> {
        let rows = query.build().fetch_all(&self.database).await?;
        rows.iter().map(|row| Ok(row.try_get::<Json<T>, _>(0)?.0)).collect()
    }
}

/// Ends a query's conditions. Ids sort by time, so this gives the newest first.
fn push_page(query: &mut Query, before: Option<&str>, count: usize) {
    if let Some(before) = before {
        query.push(" AND id < ").push_bind(&*without_nul(before));
    }
    query.push(" ORDER BY id DESC LIMIT ").push_bind(count as i64);
}

fn push_handler(query: &mut Query, handler: &HandlerId) {
    query.push(" WHERE workspace = ").push_bind(&*handler.workspace);
    query.push(" AND kind = ").push_bind(handler.kind.to_string()).push(" AND name = ").push_bind(&*handler.name);
}

/// Of an unfinished row whose process has gone. `$1` is this one.
macro_rules! is_abandoned {
    () => {
        "owner <> $1 AND owner NOT IN (SELECT id FROM replicas)"
    };
}
use is_abandoned;

/// A key's column cannot be null.
fn or_empty(name: &Option<Name>) -> &str {
    name.as_deref().unwrap_or_default()
}
