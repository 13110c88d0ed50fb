//! Connects to SQLite or Postgres, and provides the helpers that let the same queries run on both.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyPoolOptions, AnyTypeInfo, AnyValueRef};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::migrate::Migrator;
use sqlx::{Any, Arguments, AssertSqlSafe, Decode, Encode, Executor, Type};

use super::StoreError;

pub type Database = sqlx::AnyPool;
pub type Transaction = sqlx::Transaction<'static, Any>;

pub static SQLITE_MIGRATIONS: Migrator = sqlx::migrate!("src/store/migrations/sqlite");
static POSTGRES_MIGRATIONS: Migrator = sqlx::migrate!("src/store/migrations/postgres");

const SQLITE_READERS: u32 = 8;
const POSTGRES_ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been idle for longer than this may have been dropped, so it is pinged before use.
const TRUSTED_WHILE_IDLE: Duration = Duration::from_secs(2);

pub async fn sqlite(file: &Path) -> Result<Database, StoreError> {
    sqlx::any::install_default_drivers();
    // Keep the file private even if the state folder is not.
    // SQLite gives its WAL and shared-memory files the same mode.
    std::fs::OpenOptions::new().create(true).append(true).mode(0o600).open(file)?;
    // SQLite allows one writer at a time.
    // Queueing for one connection is faster than SQLite's sleep-and-retry on a lock.
    let pool = AnyPoolOptions::new().max_connections(1).test_before_acquire(false).after_connect(|connection, _| {
        let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = on;
                        PRAGMA secure_delete = on";
        Box::pin(async move { connection.execute(settings).await.map(drop) })
    });
    let database = pool.connect(&sqlite_url(file)).await?;
    SQLITE_MIGRATIONS.run(&database).await?;
    Ok(database)
}

/// Opens a pool of read-only connections, which work alongside the single writing connection.
pub fn sqlite_readers(file: &Path) -> Result<Database, StoreError> {
    let pool = AnyPoolOptions::new().max_connections(SQLITE_READERS).test_before_acquire(false);
    Ok(pool.connect_lazy(&format!("{}?mode=ro", sqlite_url(file)))?)
}

fn sqlite_url(file: &Path) -> String {
    format!("sqlite:{}", percent_encode(file.as_os_str().as_bytes(), NON_ALPHANUMERIC))
}

pub async fn postgres(url: &str, connections: u32) -> Result<Database, StoreError> {
    if !cfg!(feature = "postgres") {
        return Err(StoreError::NotBuiltIn("postgres"));
    }
    sqlx::any::install_default_drivers();
    let pool = AnyPoolOptions::new().max_connections(connections).acquire_timeout(POSTGRES_ACQUIRE_TIMEOUT);
    let pool = pool.test_before_acquire(false).before_acquire(|connection, age| {
        Box::pin(
            async move { Ok(age.idle_for < TRUSTED_WHILE_IDLE || sqlx::Connection::ping(connection).await.is_ok()) },
        )
    });
    let database = pool.connect(url).await.map_err(cause_of).map_err(StoreError::Connect)?;
    POSTGRES_MIGRATIONS.run(&database).await?;
    Ok(database)
}

/// Keeps only the message of a database error. sqlx would add a line number from Postgres's source code, which a user
/// could mistake for a line in their own file.
pub fn cause_of(error: sqlx::Error) -> super::Cause {
    match error {
        sqlx::Error::Database(refusal) => refusal.message().into(),
        other => other.into(),
    }
}

/// Replaces NUL characters, which Postgres rejects in text. JSON escapes them, so only raw text needs this.
pub fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{2400}").into() } else { text.into() }
}

/// A value that is stored as JSON in a text column.
pub struct Json<T>(pub T);

impl<T> Type<Any> for Json<T> {
    fn type_info() -> AnyTypeInfo {
        <String as Type<Any>>::type_info()
    }
}

impl<T: Serialize> Encode<'_, Any> for Json<T> {
    fn encode_by_ref(&self, buffer: &mut <Any as sqlx::Database>::ArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Encode::<Any>::encode(serde_json::to_string(&self.0)?, buffer)
    }
}

impl<'row, T: DeserializeOwned> Decode<'row, Any> for Json<T> {
    fn decode(value: AnyValueRef<'row>) -> Result<Self, BoxDynError> {
        Ok(Self(serde_json::from_str(&<String as Decode<Any>>::decode(value)?)?))
    }
}

/// A query builder that writes `$1`-style placeholders. sqlx's own builder would write `?`, which Postgres rejects.
pub struct Query {
    text: String,
    values: AnyArguments,
}

impl Query {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: AnyArguments::default() }
    }

    pub fn push(&mut self, sql: impl Display) -> &mut Self {
        write!(self.text, "{sql}").expect("a string takes any text");
        self
    }

    pub fn push_bind<'value>(&mut self, value: impl Encode<'value, Any> + Type<Any>) -> &mut Self {
        self.values.add(value).expect("texts and numbers can be bound");
        let number = self.values.len();
        self.push(format_args!("${number}"))
    }

    pub fn build(self) -> sqlx::query::Query<'static, Any, AnyArguments> {
        sqlx::query_with(AssertSqlSafe(self.text), self.values)
    }
}
