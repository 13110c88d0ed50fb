//! Connections for reads whose cost grows with the amount that a workspace has stored. These reads never use SQLite's
//! writing connection, and each workspace may run only a few at once, so that it cannot starve the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use sqlx::Row;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Database, Query, Store, StoreError};

const READS_PER_WORKSPACE: usize = 2;
/// Larger results are parsed on a blocking thread, so that they do not stall other async tasks.
const MAX_BYTES_PARSED_IN_PLACE: usize = 256 << 10;

pub struct Readers {
    database: Database,
    turns: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// A permit for one read, with the pool to run it on.
pub struct Reader<'a> {
    pub database: &'a Database,
    _turn: OwnedSemaphorePermit,
}

impl Readers {
    pub fn new(database: Database) -> Self {
        Self { database, turns: Mutex::default() }
    }

    /// Waits until the workspace may start another read. Pass the empty name for a read across all workspaces.
    pub async fn for_workspace(&self, workspace: &str) -> Reader<'_> {
        let new = || Arc::new(Semaphore::new(READS_PER_WORKSPACE));
        let turns = self.turns.lock().unwrap().entry(workspace.to_owned()).or_insert_with(new).clone();
        let _turn = turns.acquire_owned().await.expect("it is never closed");
        Reader { database: &self.database, _turn }
    }

    pub async fn close(&self) {
        self.database.close().await;
    }
}

impl Store {
    /// Runs a query that selects one JSON column, and parses each row.
    pub(super) async fn fetch_json<T>(&self, workspace: &str, query: Query) -> Result<Vec<T>, StoreError>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let reader = self.readers.for_workspace(workspace).await;
        let rows = query.build().fetch_all(reader.database).await?;
        let texts: Vec<String> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
        let is_small = texts.iter().map(String::len).sum::<usize>() <= MAX_BYTES_PARSED_IN_PLACE;
        let parse = move || texts.iter().map(|text| serde_json::from_str(text)).collect::<Result<Vec<T>, _>>();
        let parsed =
            if is_small { parse() } else { tokio::task::spawn_blocking(parse).await.map_err(std::io::Error::from)? };
        parsed.map_err(|error| StoreError::Query(error.into()))
    }
}
