//! Persistent storage: records in SQLite or Postgres, and outputs and uploads on disk or in S3.

mod audit;
mod backup;
mod builds;
mod calls;
mod database;
mod definitions;
mod deletion;
mod erasure;
mod files;
mod goals;
mod homes;
mod insights;
mod leases;
mod output_index;
mod pack;
mod rates;
mod readers;
mod replicas;
mod restore;
mod runs;
mod secrets;
mod sessions;
mod sign_ins;
mod tokens;
mod upgrade;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use secrecy::ExposeSecret;
use sqlx::migrate::MigrateError;

use database::{Database, Json, Query, Transaction, without_nul};
pub use homes::StoredHome;
pub use leases::Lease;
pub use output_index::OutputIndex;
pub use pack::{PackWriter, SealedPack, SealedWriter, Slice};
pub use rates::Refused;
pub use replicas::Replica;
pub use restore::SecretsKey;
pub use runs::Retry;
pub use sessions::Save;
pub use usage::{Allowance, free_bytes};

use crate::config::Config;
use crate::model::{Code, HandlerId, Name, Problem, Time};

const POSTGRES_CONNECTIONS: u32 = 16;
const RETRY_WRITE_FOR: Duration = Duration::from_secs(15);
const RETRY_WRITE_EVERY: Duration = Duration::from_millis(50);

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
    #[error("the session has been deleted, or another replica has taken it over")]
    SessionGone,
    #[error("the backup cannot be used: {0}")]
    Backup(String),
    #[error("the disk of the state folder is full")]
    DiskFull,
}

impl StoreError {
    /// Whether stored bytes are missing or wrong, so that trying again cannot help.
    pub fn is_damage(&self) -> bool {
        use std::io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
        matches!(self, Self::File(error) if matches!(error.kind(), NotFound | InvalidData | UnexpectedEof))
    }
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
    /// The pool for writes, and for the small reads that a run waits for.
    database: Database,
    readers: readers::Readers,
    /// Set only on Postgres. A dedicated connection, so that load cannot delay the renewal of this replica's lease.
    lease_connection: Option<Database>,
    /// The id of this process. It is stored as the `owner` of the runs, calls and uploads that the process begins.
    replica: Name,
    tallies: usage::Tallies,
    disk: Arc<usage::Disk>,
    /// Set only on SQLite.
    eraser: Option<erasure::Eraser>,
    output_indexes: output_index::Cache,
    packs: Arc<pack::Packs>,
    key_file: PathBuf,
    /// Held while runs are indexed or refusals are written, so that a reader can wait for that.
    indexing: tokio::sync::Mutex<()>,
    unwritten_refusals: insights::UnwrittenRefusals,
}

impl Store {
    pub async fn open(folder: &Path, config: &Config) -> Result<Self, StoreError> {
        let eraser = config.database.is_none().then(|| erasure::Eraser::new(folder));
        if let Some(eraser) = &eraser {
            // The service must be able to start on a full disk, or nobody could delete anything to free space.
            eraser.release_ballast_if_disk_low();
        }
        let packs = pack::Packs::open(folder, config.files.as_ref())?.into();
        let (database, readers, lease_connection) = match config.database.as_ref().map(ExposeSecret::expose_secret) {
            Some(url) => {
                let database = database::postgres(url, POSTGRES_CONNECTIONS).await?;
                (database.clone(), database, Some(database::postgres(url, 1).await?))
            }
            None => {
                let file = folder.join("hotbed.db");
                (database::sqlite(&file).await?, database::sqlite_readers(&file)?, None)
            }
        };
        let store = Self {
            database,
            readers: readers::Readers::new(readers),
            lease_connection,
            replica: Name::generate(),
            tallies: Default::default(),
            disk: usage::Disk::new(folder, config).into(),
            eraser,
            output_indexes: output_index::new_cache(),
            packs,
            indexing: Default::default(),
            unwritten_refusals: Default::default(),
            key_file: config.secret_key_file.clone().unwrap_or_else(|| folder.join("secrets.key")),
        };
        store.finish_upgrade().await?;
        store.enable_shrinking().await?;
        store.restore_ballast();
        Ok(store)
    }

    /// Whether other replicas may be using the store too, which is the case on Postgres.
    pub fn is_shared(&self) -> bool {
        self.lease_connection.is_some()
    }

    pub fn replica(&self) -> &Name {
        &self.replica
    }

    /// Returns the store's id, which is generated on first use and never changes.
    pub async fn id(&self) -> Result<String, StoreError> {
        let query = "INSERT INTO settings (name, value) VALUES ('id', $1)
                     ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        Ok(sqlx::query_scalar(query).bind(&*Name::generate()).fetch_one(&self.database).await?)
    }

    /// Fails if a run's record could not be stored now.
    pub async fn check_writable(&self) -> Result<(), StoreError> {
        if self.disk.is_full() {
            return Err(StoreError::DiskFull);
        }
        sqlx::query("UPDATE settings SET value = value WHERE name = 'id'").execute(&self.database).await?;
        Ok(())
    }

    pub async fn close(&self) {
        self.readers.close().await;
        for pool in self.lease_connection.iter().chain([&self.database]) {
            pool.close().await;
        }
    }

    /// Retries an idempotent write, because the work that it records cannot be repeated. This outlasts a dropped
    /// connection or a short failover. On SQLite there is only one attempt.
    async fn retry_write<T, Write>(&self, write: impl Fn() -> Write) -> Result<T, StoreError>
    where
        Write: Future<Output = Result<T, sqlx::Error>>,
    {
        let began = Instant::now();
        loop {
            match write().await {
                Err(_) if self.is_shared() && began.elapsed() < RETRY_WRITE_FOR => {
                    tokio::time::sleep(RETRY_WRITE_EVERY).await
                }
                written => return Ok(written?),
            }
        }
    }
}

/// Appends the cursor, order and limit to a query's conditions. Ids sort by time, so the newest rows come first.
fn push_page(query: &mut Query, before: Option<&str>, count: usize) {
    if let Some(before) = before {
        query.push(" AND id < ").push_bind(&*without_nul(before));
    }
    query.push(" ORDER BY id DESC LIMIT ").push_bind(count as i64);
}

/// Returns a string that sorts before every id generated at this time or later.
fn id_at(time: Time) -> String {
    format!("{:012x}", time.0.as_millisecond().max(0))
}

fn push_handler(query: &mut Query, handler: &HandlerId) {
    query.push(" WHERE workspace = ").push_bind(&*handler.workspace);
    query.push(" AND kind = ").push_bind(handler.kind.to_string()).push(" AND name = ").push_bind(&*handler.name);
}

/// The SQL condition that a row's owner is a process that no longer exists. Bind `$1` to this replica's id.
macro_rules! is_abandoned {
    () => {
        "owner <> $1 AND owner NOT IN (SELECT id FROM replicas)"
    };
}
use is_abandoned;

/// Maps `None` to the empty string, because a column that is part of a key cannot be null.
fn or_empty(name: &Option<Name>) -> &str {
    name.as_deref().unwrap_or_default()
}
