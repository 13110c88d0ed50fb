//! What outlives the service: records in SQLite, and outputs and uploads on disk.

mod audit;
mod backup;
mod builds;
mod calls;
mod definitions;
mod files;
mod goals;
mod homes;
mod pack;
mod runs;
mod secrets;
mod sessions;
mod tokens;
mod usage;

use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqlitePoolOptions, SqliteSynchronous};
use sqlx::types::Json;

pub use homes::StoredHome;
pub use pack::{PackWriter, Slice};
pub use runs::Retry;
pub use usage::Allowance;

use crate::model::{Code, HandlerId, Name, Problem};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database could not be brought up to date")]
    Migrate(#[from] MigrateError),
    #[error("the database could not be read or written")]
    Query(#[from] sqlx::Error),
    #[error("a file in the state folder could not be read or written")]
    File(#[from] std::io::Error),
    #[error("the key file for secrets does not hold 64 hexadecimal digits")]
    Key,
    #[error("the secret `{0}` cannot be decrypted")]
    Unseal(String),
    #[error("the backup cannot be used: {0}")]
    Backup(String),
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let hint = match error {
            StoreError::Migrate(MigrateError::VersionMissing(_)) => "A newer hotbed wrote this state folder. Upgrade.",
            StoreError::Key | StoreError::Unseal(_) => "Restore the key file (secrets.key), or set the secrets again.",
            StoreError::Backup(_) => "Nothing has been restored.",
            _ => "Check the state folder's permissions and free space. `hotbed runs delete` frees a run's outputs.",
        };
        Problem::caused_by(Code::StoreFailed, &error, hint)
    }
}

static MIGRATIONS: sqlx::migrate::Migrator = sqlx::migrate!("src/store/migrations");

type Database = SqlitePool;
type Transaction = sqlx::Transaction<'static, sqlx::Sqlite>;
type Query = sqlx::QueryBuilder<sqlx::Sqlite>;

pub struct Store {
    database: Database,
    tallies: usage::Tallies,
    packs: PathBuf,
    key_file: PathBuf,
}

impl Store {
    pub async fn open(folder: &Path, key_file: Option<PathBuf>) -> Result<Self, StoreError> {
        let (file, packs) = (folder.join("hotbed.db"), folder.join("outputs"));
        // Private even in a state folder that is not. SQLite gives its side files the same mode.
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&packs)?;
        std::fs::OpenOptions::new().create(true).append(true).mode(0o600).open(&file)?;
        let options = SqliteConnectOptions::new()
            .filename(file)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "on");
        // SQLite has one writer, and waiting for a connection is quicker than its sleeping on a lock.
        let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
        let database = pool.connect_with(options).await?;
        MIGRATIONS.run(&database).await?;
        Ok(Self {
            database,
            tallies: Default::default(),
            packs,
            key_file: key_file.unwrap_or_else(|| folder.join("secrets.key")),
        })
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
        self.database.close().await;
    }

    /// For a query of one JSON column.
    async fn fetch_json<T: DeserializeOwned + Send + Unpin + 'static>(
        &self,
        mut query: Query,
    ) -> Result<Vec<T>, StoreError> {
        let found: Vec<Json<T>> = query.build_query_scalar().fetch_all(&self.database).await?;
        Ok(found.into_iter().map(|Json(item)| item).collect())
    }
}

/// Ends a query's conditions. Ids sort by time, so this gives the newest first.
fn push_page(query: &mut Query, before: Option<&str>, count: usize) {
    if let Some(before) = before {
        query.push(" AND id < ").push_bind(before);
    }
    query.push(" ORDER BY id DESC LIMIT ").push_bind(count as i64);
}

fn push_handler(query: &mut Query, handler: &HandlerId) {
    query.push(" WHERE workspace = ").push_bind(&*handler.workspace);
    query.push(" AND kind = ").push_bind(handler.kind.to_string()).push(" AND name = ").push_bind(&*handler.name);
}

/// A key's column cannot be null.
fn or_empty(name: &Option<Name>) -> &str {
    name.as_deref().unwrap_or_default()
}
