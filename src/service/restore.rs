//! Filling a new state folder from a backup, while no service runs in it.

use std::io::Read;

use crate::config::{Config, Home};
use crate::model::Problem;
use crate::store::Store;

pub enum SecretsKey {
    /// The key file is in its place already, or there are no secrets.
    InPlace,
    Given(String),
    /// The secrets are left out.
    Lost,
}

/// The caller holds the state folder's lock.
pub async fn restore(home: &Home, archive: impl Read, key: SecretsKey) -> Result<(), Problem> {
    let store = Store::open(home.path(), Config::load(home)?.secret_key_file).await?;
    let had_key = store.key_file().exists();
    if let SecretsKey::Given(digits) = &key {
        store.keep_key(digits.trim()).map_err(|error| home.unusable(&error))?;
    }
    let restored = store.restore(archive, !matches!(key, SecretsKey::Lost)).await;
    if restored.is_err() && !had_key {
        // It may be the wrong one, and would stand in the way of the right one.
        let _ = std::fs::remove_file(store.key_file());
    }
    store.close().await;
    Ok(restored?)
}
