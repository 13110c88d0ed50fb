//! Filling a new store from a backup.

use std::io::Read;

use crate::config::{Config, Home};
use crate::model::Problem;
pub use crate::store::SecretsKey;
use crate::store::Store;

/// Unless the database is Postgres, the caller holds the state folder's lock.
pub async fn restore(home: &Home, config: &Config, archive: impl Read, key: SecretsKey) -> Result<(), Problem> {
    let store = Store::open(home.path(), config).await?;
    let restored = store.restore(archive, &key).await;
    store.close().await;
    Ok(restored?)
}
