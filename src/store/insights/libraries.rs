//! Counts the libraries that runs have lacked or installed.

use crate::model::{LibraryKind, Name, Time, WantedLibrary};
use crate::store::{Json, Store, StoreError, id_at};

const MAX_LISTED: i64 = 200;

impl Store {
    /// The most wanted come first. None has its `package` yet.
    pub async fn wanted_libraries(&self, workspace: &Name, since: Time) -> Result<Vec<WantedLibrary>, StoreError> {
        let query = "SELECT kind, name, environment, count(*), max(run) FROM wanted_libraries
                     WHERE workspace = $1 AND run >= $2 GROUP BY 1, 2, 3 ORDER BY 4 DESC, 5 DESC, 2 LIMIT $3";
        let query = sqlx::query_as(query).bind(&**workspace).bind(id_at(since)).bind(MAX_LISTED);
        let reader = self.readers.for_workspace(workspace).await;
        let rows: Vec<(Json<LibraryKind>, String, String, i64, String)> = query.fetch_all(reader.database).await?;
        let libraries = rows.into_iter().filter_map(|(Json(kind), name, environment, runs, latest)| {
            let (environment, latest_run) = (environment.parse().ok()?, latest.parse().ok()?);
            Some(WantedLibrary { kind, name, environment, runs: runs as u64, latest_run, package: None })
        });
        Ok(libraries.collect())
    }
}
